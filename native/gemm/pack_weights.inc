/* Packs weights into panels of PANEL columns:
 *   float32  [rows][PANEL]
 *   16 bits  [rows / 2][PANEL][2]
 *   8 bits   [rows / 4][PANEL][4]
 * so that each column has a word of four bytes after the other. Zeros pad a column to whole runs
 * of RUN_WORDS. Integers are followed by float scales [PANEL] and int32 sums [PANEL].
 * SB_INT8_ROTATED adds `run_starts` to each panel, and the inputs' factors after the last. */
#pragma once
#include "isa/vector.inc"

#define PANEL (PANEL_VECTORS * LANES)
#define RUN_WORDS 16
#define RUN_BYTES (4 * RUN_WORDS)
/* Without VNNI, a 16-bit sum takes half of a run of RUN_BYTES products before it is widened.
 * Inputs of seven bits, and a bound on the weights of either sign in that half (less room for
 * their rounding), rule out overflow. */
#define INT8_INPUT_MAX (BYTES_SUM_IN_SHORTS ? 127 : 255)
/* NEON multiplies signed bytes, so its input levels are stored lower by this: the top bit flips. */
#define INT8_INPUT_SHIFT (IS_NEON ? 128 : 0)
#define ROTATED_ZERO ((INT8_INPUT_MAX + 1) / 2) /* the level of 0 in all rotated rows */
#define INT8_RUN_MAX (32767 / 127 - RUN_BYTES / 4)
/* 16-bit columns and inputs are scaled to this Euclidean length, so no dot product overflows. */
#define INT16_LENGTH 32000.f

INLINE int64_t run_count(const sb_matrix *matrix) {
    int bytes = matrix->precision == SB_FLOAT32 ? 4 : matrix->precision == SB_FLOAT16 ? 2 : 1;
    return round_up(matrix->rows * bytes, RUN_BYTES) / RUN_BYTES;
}

INLINE int64_t panel_weight_bytes(const sb_matrix *matrix) {
    return run_count(matrix) * RUN_BYTES * PANEL;
}

INLINE const float *column_scales(const sb_matrix *matrix, const char *panel) {
    return (const float *)(panel + panel_weight_bytes(matrix));
}

INLINE const loose_ints *sums_of_columns(const sb_matrix *matrix, const char *panel) {
    return (const loose_ints *)(column_scales(matrix, panel) + PANEL);
}

INLINE int has_run_starts(int precision) { return BYTES_SUM_IN_SHORTS && precision == SB_INT8_ROTATED; }

/* What the 16-bit sums of each run start from, [runs][PANEL][2]. */
INLINE const loose_ints *run_starts(const sb_matrix *matrix, const char *panel) {
    return (const loose_ints *)(panel + panel_weight_bytes(matrix) + 8 * PANEL);
}

INLINE int64_t panel_bytes(const sb_matrix *matrix) {
    int64_t words = 2 + (has_run_starts(matrix->precision) ? run_count(matrix) : 0);
    return round_up(panel_weight_bytes(matrix) + 4 * words * PANEL, 64);
}

INLINE int64_t panel_count(const sb_matrix *matrix) {
    return round_up(matrix->columns, PANEL) / PANEL;
}

INLINE char *panel_at(const sb_matrix *matrix, int64_t panel) {
    return (char *)matrix->data + panel * panel_bytes(matrix);
}

static int64_t packed_bytes(const sb_matrix *matrix) {
    int64_t factors = matrix->precision == SB_INT8_ROTATED ? round_up(matrix->rows, RUN_BYTES) : 0;
    return panel_count(matrix) * panel_bytes(matrix) + factors * sizeof(float);
}

INLINE void read_panel_row(const sb_view *weights, int64_t row, int64_t first, int64_t count,
                           float *values) {
    const float *source = weights->data + row * weights->row_stride + first * weights->column_stride;
    if (weights->column_stride == 1 && count == PANEL) {
        memcpy(values, source, PANEL * sizeof(float));
        return;
    }
    for (int j = 0; j < PANEL; j++) values[j] = j < count ? source[j * weights->column_stride] : 0;
}

/* Reads RUN_WORDS lines of as many floats, `stride` apart, and writes them transposed. Four
 * perfect shuffles do that, and compilers make vector code of them. */
INLINE void transpose_square(const float *source, int64_t stride, float *restrict square) {
    enum { HALF = RUN_WORDS * RUN_WORDS / 2 };
    float other[2 * HALF];
    for (int i = 0; i < RUN_WORDS; i++)
        memcpy(square + i * RUN_WORDS, source + i * stride, RUN_BYTES);
    UNROLLED for (int round = 0; round < 4; round++) {
        float *from = round % 2 ? other : square, *to = round % 2 ? square : other;
        for (int j = 0; j < HALF; j++) to[2 * j] = from[j], to[2 * j + 1] = from[HALF + j];
    }
}

/* Packs `rows` rows from `top` on, and `count` columns from `first` on, as one run of a panel. */
INLINE void pack_float_run(const sb_view *weights, int64_t top, int64_t rows, int64_t first,
                           int64_t count, float *run) {
    if (weights->row_stride == 1 && rows >= RUN_WORDS && count == PANEL && PANEL >= RUN_WORDS) {
        for (int j = 0; j < PANEL; j += RUN_WORDS) {
            float square[RUN_WORDS * RUN_WORDS];
            int64_t stride = weights->column_stride;
            transpose_square(weights->data + top + (first + j) * stride, stride, square);
            for (int i = 0; i < RUN_WORDS; i++)
                memcpy(run + i * PANEL + j, square + i * RUN_WORDS, RUN_BYTES);
        }
        return;
    }
    for (int i = 0; i < RUN_WORDS; i++) {
        if (i < rows) read_panel_row(weights, top + i, first, count, run + i * PANEL);
        else memset(run + i * PANEL, 0, PANEL * sizeof(float));
    }
}

static void pack_float32(const sb_matrix *given, const sb_view *given_weights) {
    const sb_matrix matrix = *given; /* Copies, which the stores cannot touch. */
    const sb_view weights = *given_weights;
    /* A few rows at a time, so that the source is read about in order. */
    for (int64_t top = 0; top < matrix.rows; top += RUN_WORDS)
        for (int64_t panel = 0; panel < panel_count(&matrix); panel++) {
            int64_t first = panel * PANEL, count = min(PANEL, matrix.columns - first);
            float *run = (float *)panel_at(&matrix, panel) + top * PANEL;
            pack_float_run(&weights, top, matrix.rows - top, first, count, run);
        }
}

static void pack_scaled_panel(const sb_matrix *matrix, const sb_view *weights, int64_t panel) {
    int64_t first = panel * PANEL, count = min(PANEL, matrix->columns - first);
    char *target = panel_at(matrix, panel);
    memset(target, 0, panel_bytes(matrix));
    float *scales = (float *)(target + panel_weight_bytes(matrix));
    int32_t *sums = (int32_t *)(scales + PANEL);
    float values[PANEL], largest[PANEL] = {0}, factors[PANEL], runs[2][2][PANEL];
    double squares[PANEL] = {0};
    for (int64_t row = 0; row < matrix->rows; row++) {
        read_panel_row(weights, row, first, count, values);
        for (int j = 0; j < PANEL; j++) {
            largest[j] = fabsf(values[j]) > largest[j] ? fabsf(values[j]) : largest[j];
            squares[j] += (double)values[j] * values[j];
        }
        if (row % RUN_BYTES == 0) memset(runs, 0, sizeof runs);
        for (int sign = 0; BYTES_SUM_IN_SHORTS && sign < 2; sign++)
            for (int j = 0; j < PANEL; j++) {
                float *run = &runs[row / 2 % 2][sign][j], signed_value = sign ? -values[j] : values[j];
                *run += signed_value > 0 ? signed_value * (127.f / INT8_RUN_MAX) : 0;
                largest[j] = *run > largest[j] ? *run : largest[j];
            }
    }
    int is_int8 = matrix->precision == SB_INT8;
    for (int j = 0; j < PANEL; j++) {
        scales[j] = is_int8 ? largest[j] / 127 : (float)(sqrt(squares[j]) / INT16_LENGTH);
        scales[j] = isfinite(squares[j]) ? scales[j] : NAN;
        factors[j] = scales[j] > 1e-30f ? 1 / scales[j] : 0;
    }
    for (int64_t row = 0; row < matrix->rows; row++) {
        read_panel_row(weights, row, first, count, values);
        for (int j = 0; j < PANEL; j++) {
            int32_t stored = factors[j] ? (int32_t)(values[j] * factors[j] + ROUNDER - ROUNDER) : 0;
            if (is_int8) ((int8_t *)target)[(row / 4 * PANEL + j) * 4 + row % 4] = (int8_t)stored;
            else ((int16_t *)target)[(row / 2 * PANEL + j) * 2 + row % 2] = (int16_t)stored;
            sums[j] += stored;
        }
    }
}

static void pack_weights(const sb_matrix *matrix, const sb_view *weights) {
    if (matrix->precision == SB_FLOAT32) {
        pack_float32(matrix, weights);
        return;
    }
    for (int64_t panel = 0; panel < panel_count(matrix); panel++)
        pack_scaled_panel(matrix, weights, panel);
}
