/* Copies input rows into the form that the tiles read: for each tile, its rows' scales and then
 * [runs][TILE_ROWS][RUN_BYTES]. For an integer matrix each row is quantised on its own. */
#pragma once
#include "gemm/pack_weights.inc"

typedef struct {
    struct {
        float scale;
        int32_t zero; /* the level that stands for 0 */
    } rows[TILE_ROWS];
    _Alignas(64) uint8_t runs[][TILE_ROWS][RUN_BYTES];
} input_tile;

INLINE int64_t input_tile_bytes(const sb_matrix *matrix) {
    return (int64_t)sizeof(input_tile) + run_count(matrix) * TILE_ROWS * RUN_BYTES;
}

INLINE input_tile *tile_at(const sb_matrix *matrix, void *tiles, int64_t tile) {
    return (input_tile *)((char *)tiles + tile * input_tile_bytes(matrix));
}

static void *allocate_input_tiles(const sb_matrix *matrix, int64_t count, int height) {
    return aligned_alloc(64, (count / height + 1) * input_tile_bytes(matrix));
}

INLINE void copy_float_run(const float *source, int64_t stride, int64_t count, float *target) {
    if (count < RUN_WORDS)
        for (int k = 0; k < RUN_WORDS; k++) target[k] = k < count ? source[k * stride] : 0;
    else if (stride == 1) memcpy(target, source, RUN_BYTES);
    else for (int k = 0; k < RUN_WORDS; k++) target[k] = source[k * stride];
}

static void copy_rows(const sb_matrix *matrix, const sb_view *input, int64_t count, int height,
                      void *tiles) {
    int64_t stride = input->column_stride;
    for (int64_t row = 0, runs = run_count(matrix); row < count; row++) {
        const float *source = input->data + row * input->row_stride;
        input_tile *tile = tile_at(matrix, tiles, row / height);
        for (int64_t run = 0; run < runs; run++)
            copy_float_run(source + run * RUN_WORDS * stride, stride,
                           matrix->rows - run * RUN_WORDS, (float *)tile->runs[run][row % height]);
    }
}

INLINE void quantise_run(const float *restrict values, float factor, float zero, const int is_int8,
                         uint8_t *restrict target) {
    for (int k = 0; !is_int8 && k < RUN_BYTES / 2; k++)
        ((int16_t *)target)[k] = (int16_t)(int32_t)(values[k] * factor + ROUNDER - ROUNDER);
    for (int k = 0; is_int8 && k < RUN_BYTES; k++) {
        int32_t level = (int32_t)(values[k] * factor + (zero + 0.5f));
        target[k] = (uint8_t)(level < 0 ? 0 : level > INT8_INPUT_MAX ? INT8_INPUT_MAX : level);
    }
}

INLINE void quantise_row(const float *values, int64_t depth, const int is_int8,
                         input_tile *tile, int row) {
    floats low = {0}, high = {0}, nan_if_not_finite = {0}, squares = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0);
        low = at_most(low, x), high = at_least(high, x), nan_if_not_finite += x * 0;
    }
    float below = lane_max(-low), range = lane_max(high) + below;
    /* Divided by the range first, because large values' squares overflow. */
    for (int64_t k = 0; !is_int8 && k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0) * (1 / (range + 1e-30f));
        squares += x * x;
    }
    float step = is_int8 ? 1.f / INT8_INPUT_MAX : sqrtf(lane_sum(squares)) / INT16_LENGTH;
    float scale = range * step + lane_sum(nan_if_not_finite);
    int is_usable = scale > 1e-30f && isfinite(scale);
    float factor = is_usable ? 1 / scale : 0;
    float zero = is_usable && is_int8 ? below * factor + ROUNDER - ROUNDER : 0;
    tile->rows[row].scale = scale, tile->rows[row].zero = (int32_t)zero;
    const int width = is_int8 ? RUN_BYTES : RUN_BYTES / 2;
    for (int64_t k = 0; k < depth; k += width) {
        uint8_t *target = tile->runs[k / width][row];
        if (!is_usable) {
            memset(target, 0, RUN_BYTES);
        } else if (k + width <= depth) {
            quantise_run(values + k, factor, zero, is_int8, target);
        } else {
            float padded[RUN_BYTES] = {0};
            memcpy(padded, values + k, (depth - k) * sizeof(float));
            quantise_run(padded, factor, zero, is_int8, target);
        }
    }
}

/* Puts `height` rows into each tile, at most TILE_ROWS. */
static void pack_inputs(const sb_matrix *matrix, const sb_view *input, int64_t count, int height,
                        void *tiles) {
    if (count % height) /* The last tile may compute rows that nobody stores. */
        memset(tile_at(matrix, tiles, count / height), 0, input_tile_bytes(matrix));
    if (matrix->precision == SB_FLOAT32) {
        copy_rows(matrix, input, count, height, tiles);
        return;
    }
    for (int64_t row = 0; row < count; row++) {
        const float *values = input->data + row * input->row_stride;
        input_tile *tile = tile_at(matrix, tiles, row / height);
        int slot = row % height;
        if (matrix->precision == SB_INT8) quantise_row(values, matrix->rows, 1, tile, slot);
        else quantise_row(values, matrix->rows, 0, tile, slot);
    }
}
