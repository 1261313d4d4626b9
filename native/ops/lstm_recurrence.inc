/* One LSTM's recurrence over some rows of a batch, and its gradient. */
#pragma once
#include "gemm/panel_product.inc"
#include "ops/lstm_cell.inc"

/* What the forward pass leaves for the backward pass, a row for each frame. */
typedef struct {
    panels gates;   /* activated; the backward pass replaces them by their gradient */
    panels earlier; /* the h that a frame started from */
    float *cells;   /* row-major */
} lstm_tape;

typedef struct {
    const sb_stack *stack;
    const sb_lstm *lstm;
    lstm_tape tape;
    int64_t units, first_row, end_row;
    /* h, or its gradient, starts at `column`. A frame's row is its number, or else its place. */
    panels hidden;
    int64_t column;
    const int64_t *places;
} recurrence;

/* The recurrence's rows that are real at one step. They are consecutive frames. */
typedef struct {
    int64_t top, rows;
} frames;

INLINE frames frames_at(const recurrence *s, int64_t turn) {
    if (turn < 0 || turn == s->stack->steps) return (frames){0, 0};
    int64_t step = s->lstm->reverse ? s->stack->steps - 1 - turn : turn;
    const int64_t *start = s->stack->starts + step;
    return (frames){start[0] + s->first_row, min(s->end_row, start[1] - start[0]) - s->first_row};
}

INLINE int64_t hidden_row(const recurrence *s, int64_t frame) {
    return s->places ? s->places[frame] : frame;
}

static float *allocate_floats(int64_t count) {
    return aligned_alloc(64, round_up((count + 1) * sizeof(float), 64));
}

/* Each recurrence packs for itself, as the weights then lie in its own core's cache. */
static sb_matrix packed_copy(sb_view weights, int64_t rows, int64_t columns) {
    sb_matrix matrix = {.precision = SB_FLOAT32, .rows = rows, .columns = columns};
    if ((matrix.data = aligned_alloc(64, packed_bytes(&matrix)))) pack_float32(&matrix, &weights);
    return matrix;
}

/* A row's results go to lines that no cache holds, and they can arrive while it is computed. */
INLINE void prefetch_results(const recurrence *s, int64_t frame, int64_t next_frame) {
    for (int64_t at = 0; at < s->units; at += LINE) {
        __builtin_prefetch(s->tape.cells + frame * s->units + at, 1);
        __builtin_prefetch(element(s->hidden, hidden_row(s, frame), s->column + at), 1);
        __builtin_prefetch(element(s->tape.earlier, next_frame, at), 1);
    }
}

static int recurrence_forward(const recurrence *s) {
    const lstm_tape t = s->tape;
    const int64_t units = s->units, width = 4 * units, rows = s->end_row - s->first_row;
    sb_matrix recurrent = packed_copy((sb_view){s->lstm->recurrent, width, 1}, units, width);
    float *sums = allocate_floats(rows * (width + 2 * units));
    int status = recurrent.data && sums ? 0 : -1;
    for (int64_t turn = 0; status == 0 && turn < s->stack->steps; turn++) {
        float *h = sums + rows * width, *c = h + rows * units;
        if (turn == 0) memset(h, 0, 2 * rows * units * sizeof(float));
        frames now = frames_at(s, turn), next = frames_at(s, turn + 1);
        for (int64_t row = 0; row < now.rows; row++)
            put_row(t.earlier, now.top + row, 0, units, h + row * units);
        panel_product p = {from_row(t.earlier, now.top), of_weights(&recurrent),
                           from_row(t.gates, now.top), row_major(sums, width),
                           .depth = turn ? units : 0, .backwards = turn & 1};
        multiply_block(&p, (block){0, now.rows, 0, width});
        for (int64_t row = 0; row < now.rows; row++, h += units, c += units) {
            int64_t frame = now.top + row;
            prefetch_results(s, frame, next.top + row);
            cell_forward(sums + row * width, units, h, c);
            put_row(t.gates, frame, 0, width, sums + row * width);
            put_row(row_major(t.cells, units), frame, 0, units, c);
            put_row(s->hidden, hidden_row(s, frame), s->column, units, h);
        }
    }
    free(recurrent.data);
    free(sums);
    return status;
}

/* The tape has left the caches, and the hardware does not foresee a jump to another step. */
INLINE void prefetch_frame(const recurrence *s, int64_t frame) {
    for (int64_t at = 0; at < 4 * s->units; at += LINE)
        __builtin_prefetch(element(s->tape.gates, frame, at), 1, 2);
    for (int64_t at = 0; at < s->units; at += LINE)
        __builtin_prefetch(element(s->hidden, hidden_row(s, frame), s->column + at), 0, 2);
}

/* `hidden` must be row-major. */
static int recurrence_backward(const recurrence *s) {
    const lstm_tape t = s->tape;
    const int64_t units = s->units, width = 4 * units, rows = s->end_row - s->first_row;
    sb_matrix transposed = packed_copy((sb_view){s->lstm->recurrent, 1, width}, width, units);
    float *gates = allocate_floats(width + 2 * rows * units);
    int status = transposed.data && gates ? 0 : -1;
    for (int64_t turn = s->stack->steps - 1; status == 0 && turn >= 0; turn--) {
        float *d_h = gates + width, *d_c = d_h + rows * units;
        if (turn == s->stack->steps - 1) memset(d_h, 0, 2 * rows * units * sizeof(float));
        frames now = frames_at(s, turn), before = frames_at(s, turn - 1);
        for (int64_t row = 0; row < now.rows; row++) {
            int64_t frame = now.top + row;
            const float *earlier = row < before.rows ? t.cells + (before.top + row) * units : NULL;
            if (earlier) prefetch_frame(s, before.top + row);
            get_row(t.gates, frame, width, gates);
            cell_backward(gates, units, t.cells + frame * units, earlier,
                          element(s->hidden, hidden_row(s, frame), s->column), d_h + row * units,
                          d_c + row * units);
            put_row(t.gates, frame, 0, width, gates);
        }
        panel_product p = {from_row(t.gates, now.top), of_weights(&transposed),
                           .out = row_major(d_h, units), .depth = width, .backwards = turn & 1};
        multiply_block(&p, (block){0, min(now.rows, before.rows), 0, units});
    }
    free(transposed.data);
    free(gates);
    return status;
}
