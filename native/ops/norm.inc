/* Layer norm, and a scale for each column, which is what batch norm does in scoring. */
#pragma once
#include "gemm/multiply.inc"

typedef struct {
    const float *input, *gain;
    int64_t columns;
    int normalises;
    float epsilon;
    const sb_epilogue *epilogue;
    float *out;
} scaling;

/* The mean of x - centre, or of its square. */
INLINE float row_moment(const float *x, int64_t columns, float centre, const int is_square) {
    enum { WAYS = 4 }; /* to hide the latency */
    floats sums[WAYS] = {0};
    int64_t at = 0;
    for (; at + WAYS * LANES <= columns; at += WAYS * LANES) {
        UNROLLED for (int way = 0; way < WAYS; way++) {
            floats centred = load(x + at + way * LANES) - centre;
            sums[way] += is_square ? centred * centred : centred;
        }
    }
    for (; at < columns; at += LANES) {
        floats centred = load_some(x + at, columns - at, centre) - centre;
        sums[0] += is_square ? centred * centred : centred;
    }
    return lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3])) / columns;
}

static void write_scaled_row(const void *context, int64_t row, float *out) {
    const scaling s = *(const scaling *)context; /* Copies, which the stores cannot touch. */
    const sb_epilogue e = *s.epilogue;
    const float *x = s.input + row * s.columns;
    float mean = s.normalises ? row_moment(x, s.columns, 0, 0) : 0;
    float factor = s.normalises ? 1 / sqrtf(row_moment(x, s.columns, mean, 1) + s.epsilon) : 1;
    for (int64_t at = 0, left = s.columns; left > 0; at += LANES, left -= LANES) {
        __builtin_prefetch(x + s.columns + at);
        __builtin_prefetch(out + s.columns + at, 1);
        floats value = (load_some(x + at, left, 0) - mean) * factor;
        if (s.gain) value *= load_some(s.gain + at, left, 0);
        store_some(out + at, left, value + bias_at(&e, at, left));
    }
}

static void scale_rows(const void *context, int64_t first, int64_t end, void *scratch) {
    const scaling *s = context;
    for (int64_t row = first; row < end; row++) {
        write_scaled_row(s, row, s->out + row * s->columns);
        finish(s->epilogue, s->out, s->columns, (block){row, row + 1, 0, s->columns});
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

static int multiply_normalised(sb_pool *pool, const sb_matrix *matrix, const float *input,
                               int64_t count, const sb_norm *norm, const sb_epilogue *epilogue,
                               float *out) {
    scaling s = {input, norm->gain, matrix->rows, 1, norm->epsilon, &(sb_epilogue){norm->bias}};
    row_source rows = {.read = write_scaled_row, .context = &s};
    return multiply_rows(pool, matrix, rows, count, epilogue, out);
}
