/* Layer norm, and a scale for each column, which is what batch norm does in scoring. */
#pragma once
#include "ops/epilogue.inc"

typedef struct {
    const float *input, *gain;
    int64_t columns;
    int normalises;
    float epsilon;
    const sb_epilogue *epilogue;
    float *out;
} scaling;

INLINE float row_mean(const float *x, int64_t columns) {
    floats sum = {0};
    for (int64_t at = 0; at < columns; at += LANES) sum += load_some(x + at, columns - at, 0);
    return lane_sum(sum) / columns;
}

INLINE float row_variance(const float *x, int64_t columns, float mean) {
    floats sum = {0};
    for (int64_t at = 0; at < columns; at += LANES) {
        floats centred = load_some(x + at, columns - at, mean) - mean;
        sum += centred * centred;
    }
    return lane_sum(sum) / columns;
}

static void scale_rows(const void *context, int64_t first, int64_t end, void *scratch) {
    const scaling s = *(const scaling *)context;
    for (int64_t row = first; row < end; row++) {
        const float *x = s.input + row * s.columns;
        float mean = s.normalises ? row_mean(x, s.columns) : 0;
        float factor = s.normalises ? 1 / sqrtf(row_variance(x, s.columns, mean) + s.epsilon) : 1;
        for (int64_t at = 0; at < s.columns; at += LANES) {
            int64_t left = s.columns - at;
            __builtin_prefetch(x + s.columns + at);
            __builtin_prefetch(s.out + (row + 1) * s.columns + at, 1);
            floats value = (load_some(x + at, left, 0) - mean) * factor;
            if (s.gain) value *= load_some(s.gain + at, left, 0);
            store_some(s.out + row * s.columns + at, left, value + bias_at(s.epilogue, at, left));
        }
        finish(s.epilogue, s.out, s.columns, (block){row, row + 1, 0, s.columns});
    }
}

static int scale(sb_pool *pool, const float *input, int64_t count, int64_t columns,
                 const float *gain, const sb_epilogue *epilogue, float *out) {
    scaling s = {input, gain, columns, 0, 0, epilogue, out};
    return sb_parallel_for(pool, scale_rows, &s, count, rows_a_task(columns), 0);
}

static int layer_norm(sb_pool *pool, const float *input, int64_t count, int64_t columns,
                      float epsilon, const float *gain, const sb_epilogue *epilogue, float *out) {
    scaling s = {input, gain, columns, 1, epsilon, epilogue, out};
    return sb_parallel_for(pool, scale_rows, &s, count, rows_a_task(columns), 0);
}
