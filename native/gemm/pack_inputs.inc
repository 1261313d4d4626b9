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

INLINE void copy_row(const float *values, int64_t depth, input_tile *tile, int row) {
    for (int64_t k = 0; k < round_up(depth, RUN_WORDS); k += LANES) {
        float *run = (float *)tile->runs[k / RUN_WORDS][row];
        store(run + k % RUN_WORDS, k < depth ? load_some(values + k, depth - k, 0) : splat(0));
    }
}

INLINE void quantise_run(const float *values, int64_t count, float factor, float zero,
                         const int is_int8, uint8_t *target) {
    const int width = is_int8 ? RUN_BYTES : RUN_BYTES / 2;
    ints levels[4];
    UNROLLED for (int k = 0, v = 0; k < width; k += LANES, v = (v + 1) % 4) {
        floats x = k < count ? load_some(values + k, count - k, 0) * factor : splat(0);
        if (is_int8) {
            floats level = minimum(x + (zero + 0.5f), splat(INT8_INPUT_MAX));
            levels[v] = __builtin_convertvector(level, ints) ^ INT8_INPUT_SHIFT;
            if (v == 3) store_four_as_bytes(target + k - 3 * LANES, levels);
        } else {
            store_shorts(target + 2 * k, (ints)(x + ROUNDER) - (ints)splat(ROUNDER));
        }
    }
}

/* The range of a row's values with 0 among them, which is NaN unless all are finite. */
typedef struct {
    float below, width;
} range;

INLINE void include(floats x, floats *low, floats *high, floats *nan_if_not_finite) {
    *low = minimum(*low, x), *high = maximum(*high, x), *nan_if_not_finite += x * 0;
}

INLINE range range_of(const float *values, int64_t depth) {
    enum { WAYS = 2 }; /* to hide the latency */
    floats low[WAYS] = {0}, high[WAYS] = {0}, nan_if_not_finite[WAYS] = {0};
    int64_t at = 0;
    for (; at + WAYS * LANES <= depth; at += WAYS * LANES) {
        UNROLLED for (int way = 0; way < WAYS; way++)
            include(load(values + at + way * LANES), low + way, high + way, nan_if_not_finite + way);
    }
    for (; at < depth; at += LANES)
        include(load_some(values + at, depth - at, 0), low, high, nan_if_not_finite);
    float below = lane_max(-minimum(low[0], low[1])), above = lane_max(maximum(high[0], high[1]));
    return (range){below, below + above + lane_sum(nan_if_not_finite[0] + nan_if_not_finite[1])};
}

/* `later` is fetched meanwhile. */
INLINE void quantise_row(const float *values, const float *later, int64_t depth, range r,
                         const int is_int8, input_tile *tile, int row) {
    floats squares = {0};
    /* Divided by the range first, because large values' squares overflow. */
    for (int64_t k = 0; !is_int8 && k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0) * (1 / (r.width + 1e-30f));
        squares += x * x;
    }
    float step = is_int8 ? 1.f / INT8_INPUT_MAX : sqrtf(lane_sum(squares)) / INT16_LENGTH;
    float scale = r.width * step;
    int is_usable = scale > 1e-30f && isfinite(scale);
    float factor = is_usable ? 1 / scale : 0;
    float zero = is_usable && is_int8 ? r.below * factor + ROUNDER - ROUNDER : 0;
    tile->rows[row].scale = scale, tile->rows[row].zero = (int32_t)zero - INT8_INPUT_SHIFT;
    const int width = is_int8 ? RUN_BYTES : RUN_BYTES / 2;
    for (int64_t k = 0; k < depth; k += width) {
        uint8_t *target = tile->runs[k / width][row];
        UNROLLED for (int at = 0; at < width; at += LINE) __builtin_prefetch(later + k + at);
        if (!is_usable) memset(target, 0, RUN_BYTES);
        else if (k + width <= depth) quantise_run(values + k, width, factor, zero, is_int8, target);
        else quantise_run(values + k, depth - k, factor, zero, is_int8, target);
    }
}

/* Puts `height` rows into each tile, at most TILE_ROWS. The input's column stride is 1. */
static void pack_inputs(const sb_matrix *matrix, const sb_view *input, int64_t count, int height,
                        void *tiles) {
    if (count % height) /* The last tile may compute rows that nobody stores. */
        memset(tile_at(matrix, tiles, count / height), 0, input_tile_bytes(matrix));
    const int64_t depth = matrix->rows, stride = input->row_stride;
    const int precision = matrix->precision;
    for (int64_t top = 0, index = 0; top < count; top += height, index++) {
        const float *first = input->data + top * stride;
        const int rows = min(height, count - top);
        input_tile *tile = tile_at(matrix, tiles, index);
        range ranges[TILE_ROWS]; /* Found together, so that their latencies overlap. */
        for (int row = 0; precision != SB_FLOAT32 && row < rows; row++)
            ranges[row] = range_of(first + row * stride, depth);
        for (int row = 0; row < rows; row++) {
            const float *values = first + row * stride, *later = values + rows * stride;
            if (precision == SB_FLOAT32) copy_row(values, depth, tile, row);
            else if (precision == SB_INT8) quantise_row(values, later, depth, ranges[row], 1, tile, row);
            else quantise_row(values, later, depth, ranges[row], 0, tile, row);
        }
    }
}
