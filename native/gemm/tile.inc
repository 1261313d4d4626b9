/* Tiles of a matrix product: a few input rows by one panel, in registers over the whole depth.
 * `rows` and `precision` are constants wherever these are inlined. `ints` also carry floats. */
#pragma once
#include "gemm/pack_inputs.inc"

typedef struct {
    const sb_matrix *matrix;
    const float *addend; /* added to the product; may be NULL, or the output itself */
    float *out;
    int64_t addend_stride, out_stride;
} product;

typedef struct {
    ints sums[TILE_ROWS][PANEL_VECTORS];
    ints pairs[TILE_ROWS][PANEL_VECTORS]; /* the present run's, with BYTES_SUM_IN_SHORTS */
} tile_sums;

/* A lone row of floats spreads its words over several rows of sums, to hide the adder's latency. */
#define LONE_WAYS (4 / PANEL_VECTORS)

/* Adds the products of one word of each input row. `weights` is where the run starts. */
INLINE void add_word(tile_sums *t, const uint8_t (*run)[RUN_BYTES], const ints *weights, int word,
                     const int rows, const int precision) {
    ints w[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) w[v] = weights[word * PANEL_VECTORS + v];
    UNROLLED for (int i = 0; i < rows; i++) {
        ints x = splat_word(run[i] + 4 * word);
        int way = rows == 1 ? word % LONE_WAYS : i;
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            if (precision == SB_FLOAT32) t->sums[way][v] = dot_floats(t->sums[way][v], x, w[v]);
            else if (precision == SB_FLOAT16) t->sums[i][v] = dot_shorts(t->sums[i][v], x, w[v]);
            else if (BYTES_SUM_IN_SHORTS) t->pairs[i][v] = dot_bytes(t->pairs[i][v], x, w[v]);
            else t->sums[i][v] = dot_bytes(t->sums[i][v], x, w[v]);
        }
    }
}

INLINE void end_run(tile_sums *t, const int rows, const int precision) {
    if (precision < SB_INT8 || !BYTES_SUM_IN_SHORTS) return;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            t->sums[i][v] += widen(t->pairs[i][v]), t->pairs[i][v] = (ints){0};
    }
}

INLINE void start_run(tile_sums *t, const loose_ints *starts, const int rows) {
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) t->pairs[i][v] = starts[v];
    }
}

/* Starts at minus what ROTATED_ZERO will add. With BYTES_SUM_IN_SHORTS, each run does that. */
INLINE void start_rotated_tile(tile_sums *t, const loose_ints *column_sums) {
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        const ints start = column_sums[v] * (INT8_INPUT_SHIFT - ROTATED_ZERO);
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) t->sums[i][v] = start;
    }
}

INLINE const ints *run_at(const char *panel, int64_t run) {
    return (const ints *)(panel + run * RUN_BYTES * PANEL);
}

#define FETCHED_BYTES_A_RUN (3 * PANEL) /* so that 22 tiles fetch a panel */

/* What a tile fetches as it goes, because a burst would hold up its own loads. Run r takes row r of
 * `out` and `residual`, and the r-th FETCHED_BYTES_A_RUN of `weights`. */
typedef struct {
    const char *weights;
    const float *out, *residual;
    int64_t stride;
} wanted_lines;

INLINE void fetch_with_word(const wanted_lines *w, int64_t run, int word) {
    const int turn = word / 3, column = min(turn * LINE, PANEL - 1);
    const int64_t row = min(run, TILE_ROWS - 1) * w->stride;
    if (word % 3 == 0 && turn * LINE <= PANEL) __builtin_prefetch(w->out + row + column, 1);
    if (word % 3 == 1 && turn * LINE <= PANEL) __builtin_prefetch(w->residual + row + column);
    if (word % 3 == 2 && turn * 64 < FETCHED_BYTES_A_RUN)
        __builtin_prefetch(w->weights + run * FETCHED_BYTES_A_RUN + turn * 64, 0, 2);
}

/* `wanted` may be NULL. */
INLINE void add_runs(tile_sums *t, const input_tile *input, const char *panel, int64_t first,
                     int64_t end, const wanted_lines *wanted, const int rows, const int precision) {
    for (int64_t run = first; run < end; run++) {
        UNROLLED for (int word = 0; word < RUN_WORDS; word++) {
            if (wanted) fetch_with_word(wanted, run, word);
            add_word(t, input->runs[run], run_at(panel, run), word, rows, precision);
        }
        end_run(t, rows, precision);
    }
}

/* The hardware follows the tile's own weights better without help. */
INLINE void prefetch_output(const product *p, int64_t top, int64_t index, const int rows) {
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int column = 0; column <= PANEL; column += LINE)
            __builtin_prefetch(p->out + (top + i) * p->out_stride + index * PANEL + column, 1);
    }
}

INLINE void store_part(const tile_sums *t, const product *given, const input_tile *input,
                       int64_t top, int64_t count, int64_t index, int64_t columns, const int rows,
                       const int precision) {
    const product p = *given; /* A copy, which the stores cannot touch. */
    const char *panel = panel_at(p.matrix, index);
    floats scales[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
        scales[v] = load(column_scales(p.matrix, panel) + v * LANES);
    const loose_ints *column_sums = sums_of_columns(p.matrix, panel);
    UNROLLED for (int i = 0; i < rows; i++) {
        const float row_scale = precision == SB_FLOAT32 ? 1 : input->rows[i].scale;
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            int64_t column = index * PANEL + v * LANES, left = columns - v * LANES;
            if (i >= count || left <= 0) continue;
            floats value = (floats)t->sums[i][v];
            if (precision != SB_FLOAT32) {
                ints exact = t->sums[i][v];
                if (precision == SB_INT8) exact -= input->rows[i].zero * column_sums[v];
                value = __builtin_convertvector(exact, floats) * scales[v] * row_scale;
            } else if (rows == 1) {
                UNROLLED for (int way = 1; way < LONE_WAYS; way++) value += (floats)t->sums[way][v];
            }
            int64_t row = top + i;
            if (p.addend) value += load_some(p.addend + row * p.addend_stride + column, left, 0);
            store_some(p.out + row * p.out_stride + column, left, value);
        }
    }
}

/* Stores the first `count` of the rows. A whole tile's stores need no tests. */
INLINE void store_tile(const tile_sums *t, const product *p, const input_tile *input, int64_t top,
                       int64_t count, int64_t index, const int rows, const int precision) {
    const int64_t columns = p->matrix->columns - index * PANEL;
    if (precision == SB_INT8_ROTATED && count >= rows && columns >= PANEL)
        store_part(t, p, input, top, rows, index, PANEL, rows, precision);
    else store_part(t, p, input, top, count, index, columns, rows, precision);
}

INLINE void plain_tile(const product *p, const input_tile *input, int64_t top, int64_t count,
                       int64_t index, const wanted_lines *wanted, const int rows,
                       const int precision) {
    const char *panel = panel_at(p->matrix, index);
    tile_sums t = {0};
    if (!wanted) prefetch_output(p, top, index, rows);
    add_runs(&t, input, panel, 0, run_count(p->matrix), wanted, rows, precision);
    store_tile(&t, p, input, top, count, index, rows, precision);
}

/* Calls an inlined function with the matrix's precision as a constant last argument. */
#define WITH_PRECISION(matrix, function, ...)                                   \
    ((matrix)->precision == SB_FLOAT32   ? function(__VA_ARGS__, SB_FLOAT32)    \
     : (matrix)->precision == SB_FLOAT16 ? function(__VA_ARGS__, SB_FLOAT16)    \
                                         : function(__VA_ARGS__, SB_INT8))

/* These are kept out of line, so that each variant gets all the registers. */
static __attribute__((noinline)) void multiply_row(const product *p, const input_tile *input,
                                                   int64_t top, int64_t index) {
    WITH_PRECISION(p->matrix, plain_tile, p, input, top, 1, index, NULL, 1);
}

static __attribute__((noinline)) void multiply_tile(const product *p, const input_tile *input,
                                                    int64_t top, int64_t count, int64_t index,
                                                    const wanted_lines wanted) {
    if (count == 1) multiply_row(p, input, top, index);
    else WITH_PRECISION(p->matrix, plain_tile, p, input, top, count, index, &wanted, TILE_ROWS);
}
