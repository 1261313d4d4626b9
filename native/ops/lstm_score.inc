/* Scores one segment with an LSTM. A recurrent step reads a whole matrix for a single row, and
 * waits for the cache; the product of the inputs waits for the multipliers. So the two are woven
 * into one loop: while one block of frames steps, the next block's inputs are multiplied. */
#pragma once
#include "gemm/tile.inc"
#include "ops/lstm_cell.inc"

#define BLOCK_FRAMES 60 /* Larger blocks read the weights less often, but weave later. */

/* A product that is worked off tile by tile, panel after panel. */
typedef struct {
    product p;
    void *tiles;
    int64_t count, top, index;
} pending_inputs;

/* The product of one row. With `backwards` set on every other step, the panels that the last step
 * left in the cache are used first. */
typedef struct {
    product p;
    const input_tile *input;
    int64_t panels_left, backwards;
} pending_step;

INLINE int64_t take_panel(pending_step *step) {
    int64_t left = --step->panels_left;
    return step->backwards ? left : panel_count(step->p.matrix) - 1 - left;
}

/* The weights that the step reads after those of `run`. */
INLINE const char *after_run(const pending_step *step, const char *panel, int64_t run) {
    const sb_matrix *matrix = step->p.matrix;
    if (run + 1 < run_count(matrix)) return (const char *)run_at(panel, run + 1);
    if (step->panels_left == 0) return panel;
    return step->backwards ? panel - panel_bytes(matrix) : panel + panel_bytes(matrix);
}

/* Fetches the lines that start within a word of a run; with `lines` of 2, only every other. */
INLINE void fetch_word(const char *run, int word, const int lines) {
    UNROLLED for (int at = 4 * PANEL * word; at < 4 * PANEL * (word + 1); at += 32) {
        if (at % (64 * lines) == 0) __builtin_prefetch(run + at);
    }
}

/* One run of the inputs' tile, and two of the step's row. */
INLINE void woven_run(tile_sums *t, const uint8_t (*rows)[RUN_BYTES], const ints *weights,
                      tile_sums *lone, const pending_step *step, const char *panel, int64_t first,
                      const int precision) {
    const input_tile *row = step->input;
    UNROLLED for (int half = 0; half < 2; half++) {
        const char *later = after_run(step, panel, first + half);
        const ints *recurrent = run_at(panel, first + half);
        UNROLLED for (int word = 0; word < RUN_WORDS; word += 2) {
            fetch_word(later, word, 2);
            add_word(lone, row->runs[first + half], recurrent, word, 1, precision);
            add_word(t, rows, weights, (half * RUN_WORDS + word) / 2, WOVEN_ROWS, precision);
            fetch_word(later, word + 1, 2);
            add_word(lone, row->runs[first + half], recurrent, word + 1, 1, precision);
        }
        end_run(lone, 1, precision);
    }
    end_run(t, WOVEN_ROWS, precision);
}

INLINE void woven_tile(const pending_inputs *inputs, pending_step *step, const int precision) {
    const sb_matrix *kernel = inputs->p.matrix, *recurrent = step->p.matrix;
    const input_tile *rows = tile_at(kernel, inputs->tiles, inputs->top / WOVEN_ROWS);
    const char *panel = panel_at(kernel, inputs->index);
    int64_t run = 0, runs = run_count(kernel), step_runs = run_count(recurrent);
    tile_sums t = {0};
    prefetch_output(&inputs->p, inputs->top, inputs->index, WOVEN_ROWS);
    while (step->panels_left && run + step_runs / 2 <= runs) {
        int64_t index = take_panel(step), step_run = 0;
        const char *step_panel = panel_at(recurrent, index);
        tile_sums lone = {0};
        prefetch_output(&step->p, 0, index, 1);
        for (; step_run + 2 <= step_runs; step_run += 2, run++)
            woven_run(&t, rows->runs[run], run_at(panel, run), &lone, step, step_panel,
                      step_run, precision);
        add_runs(&lone, step->input, step_panel, step_run, step_runs, NULL, 1, precision);
        store_tile(&lone, &step->p, step->input, 0, 1, index, 1, precision);
    }
    add_runs(&t, rows, panel, run, runs, NULL, WOVEN_ROWS, precision);
    store_tile(&t, &inputs->p, rows, inputs->top, inputs->count - inputs->top, inputs->index,
               WOVEN_ROWS, precision);
}

INLINE int has_tiles(const pending_inputs *inputs) {
    return inputs->count > 0 && inputs->index < panel_count(inputs->p.matrix);
}

/* Computes the inputs' next tile, and as much of the step as fits beside it. */
static __attribute__((noinline)) void next_tile(pending_inputs *inputs, pending_step *step) {
    WITH_PRECISION(inputs->p.matrix, woven_tile, inputs, step);
    inputs->top += WOVEN_ROWS;
    if (inputs->top >= inputs->count) inputs->top = 0, inputs->index++;
}

INLINE void lone_panel(pending_step *step, const int precision) {
    const int64_t index = take_panel(step);
    const char *panel = panel_at(step->p.matrix, index);
    tile_sums lone = {0};
    prefetch_output(&step->p, 0, index, 1);
    for (int64_t run = 0; run < run_count(step->p.matrix); run++) {
        const char *later = after_run(step, panel, run);
        UNROLLED for (int word = 0; word < RUN_WORDS; word++) {
            fetch_word(later, word, 1);
            add_word(&lone, step->input->runs[run], run_at(panel, run), word, 1, precision);
        }
        end_run(&lone, 1, precision);
    }
    store_tile(&lone, &step->p, step->input, 0, 1, index, 1, precision);
}

static __attribute__((noinline)) void end_step(pending_step *step) {
    while (step->panels_left) WITH_PRECISION(step->p.matrix, lone_panel, step);
}

/* Adds the product of the earlier frame's `h` to `gates`, and works off inputs meanwhile. */
static void woven_step(const sb_matrix *recurrent, const float *h, void *tiles, float *gates,
                       int backwards, pending_inputs *inputs) {
    pending_step step = {{recurrent, gates, gates, 0, 0}, tiles, panel_count(recurrent), backwards};
    pack_inputs(recurrent, &(sb_view){h, 0, 1}, 1, 1, tiles);
    while (step.panels_left && has_tiles(inputs)) next_tile(inputs, &step);
    end_step(&step);
}

static int lstm_segment(const sb_matrix *kernel, const sb_matrix *recurrent, const float *bias,
                        const sb_view *input, int64_t frames, float *hidden,
                        int64_t hidden_stride) {
    if (frames == 0) return 0;
    int64_t units = recurrent->rows, width = 4 * units, block = min(frames, BLOCK_FRAMES);
    void *input_tiles = allocate_input_tiles(kernel, block, WOVEN_ROWS);
    void *step_tile = allocate_input_tiles(recurrent, 1, TILE_ROWS);
    float *gates = aligned_alloc(64, round_up(2 * block * width * sizeof(float), 64)); /* a ring */
    float *cell = calloc(units, sizeof(float));
    int status = input_tiles && step_tile && gates && cell ? 0 : -1;
    const float *earlier = cell; /* The first h is zero, as the first c is. */
    /* The first round only multiplies, and the last only steps. */
    for (int64_t frame = 0, ahead = 0; status == 0 && frame < frames; ahead += block) {
        product p = {kernel, bias, gates + ahead % (2 * block) * width, 0, width};
        pending_inputs inputs = {p, input_tiles, min(block, frames - ahead), 0, 0};
        if (has_tiles(&inputs)) {
            sb_view rows = {input->data + ahead * input->row_stride, input->row_stride, 1};
            pack_inputs(kernel, &rows, inputs.count, WOVEN_ROWS, input_tiles);
        }
        for (; frame < min(ahead, frames); frame++) {
            float *own_gates = gates + frame % (2 * block) * width;
            float *h = hidden + frame * hidden_stride;
            woven_step(recurrent, earlier, step_tile, own_gates, frame & 1, &inputs);
            cell_forward(own_gates, units, h, cell);
            earlier = h;
        }
        while (has_tiles(&inputs)) next_tile(&inputs, &(pending_step){.p.matrix = recurrent});
    }
    free(input_tiles);
    free(step_tile);
    free(gates);
    free(cell);
    return status;
}

/* The recurrence alone, for callers that share the product of the inputs among threads. */
static int lstm_steps(const sb_matrix *recurrent, float *gates, int64_t frames, float *state,
                      float *hidden, int64_t hidden_stride) {
    int64_t units = recurrent->rows;
    void *tiles = allocate_input_tiles(recurrent, 1, TILE_ROWS);
    if (!tiles) return -1;
    for (int64_t frame = 0; frame < frames; frame++, gates += 4 * units) {
        woven_step(recurrent, state, tiles, gates, frame & 1, &(pending_inputs){0});
        cell_forward(gates, units, state, state + units);
        memcpy(hidden + frame * hidden_stride, state, units * sizeof(float));
    }
    free(tiles);
    return 0;
}
