/* Log-softmax, fused with the sign and the prior that turn it into RASR's costs. */
#pragma once
#include "ops/epilogue.inc"

typedef struct {
    float *values;
    int64_t classes;
    float sign;
    const float *offset;
    atomic_int_fast64_t *first_bad_row;
} softmax_rows;

/* Returns whether the row is finite. */
INLINE int log_softmax_row(float *x, int64_t classes, float sign, const float *offset) {
    floats high = splat(x[0]), sum = {0}, nan_if_not_finite = {0};
    for (int64_t j = 0; j < classes; j += LANES) {
        floats some = load_some(x + j, classes - j, x[0]);
        high = maximum(high, some), nan_if_not_finite += some * 0;
    }
    if (isnan(lane_sum(nan_if_not_finite))) return 0;
    float largest = lane_max(high);
    for (int64_t j = 0; j < classes; j += LANES) {
        __builtin_prefetch(x + classes + j); /* The next row arrives while this one is computed. */
        sum += exponential(load_some(x + j, classes - j, -INFINITY) - largest);
    }
    float log_sum = logf(lane_sum(sum));
    for (int64_t j = 0; j < classes; j += LANES) {
        floats normalised = load_some(x + j, classes - j, 0) - largest - log_sum;
        store_some(x + j, classes - j, sign * normalised + load_some(offset + j, classes - j, 0));
    }
    return 1;
}

static void log_softmax_rows(const void *context, int64_t first, int64_t end, void *scratch) {
    const softmax_rows *s = context;
    for (int64_t row = first; row < end; row++) {
        if (log_softmax_row(s->values + row * s->classes, s->classes, s->sign, s->offset)) continue;
        int_fast64_t known = *s->first_bad_row;
        while (row < known && !atomic_compare_exchange_weak(s->first_bad_row, &known, row)) {}
    }
}

static int64_t log_softmax(sb_pool *pool, float *values, int64_t count, int64_t classes, float sign,
                           const float *offset) {
    atomic_int_fast64_t first_bad_row = count;
    softmax_rows s = {values, classes, sign, offset, &first_bad_row};
    sb_parallel_for(pool, log_softmax_rows, &s, count, 4 * rows_a_task(classes), 0);
    return first_bad_row < count ? first_bad_row : -1;
}
