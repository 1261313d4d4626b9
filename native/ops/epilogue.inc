/* What follows an operation while its results are still in the cache; see sb_epilogue. */
#pragma once
#include "isa/vector.inc"

/* Fewer values than this do not pay for handing them to another thread. */
#define VALUES_A_TASK 16384
#define FINISHED_AT_ONCE 4 /* vectors, to hide the latency */

INLINE int64_t rows_a_task(int64_t values_a_row) { return VALUES_A_TASK / (values_a_row + 1) + 1; }

/* x P(X < x), by formula 7.1.26 of Abramowitz and Stegun; the error of P is below 1e-7. */
INLINE floats gelu(floats x) {
    floats t = 1 / (1 + 0.231641888f * maximum(x, -x));
    floats series = (t * 0.530702714f - 0.726576013f) * t + 0.710706871f;
    series = ((series * t - 0.142248368f) * t + 0.127414796f) * t;
    floats tail = series * exponential(-0.5f * x * x);
    return x * choose(x < 0, tail, 1 - tail);
}

/* P(X < x) by a minimax polynomial, which reaches 0 and 1 at -4 and 4. */
INLINE floats rough_gelu(floats x) {
    floats above = maximum(x, splat(-4)), within = minimum(above, splat(4)), s = within * within;
    floats low = (s * 8.865528449e-3f - 6.484662104e-2f) * s + 3.981721404e-1f;
    floats high = (s * 2.368062021e-8f - 1.652626371e-6f) * s + 4.923722204e-5f;
    floats series = (high * s - 8.291998536e-4f) * (s * s * s) + low;
    return above * (within * series + 0.5f);
}

INLINE floats activated(floats x, const int activation) {
    switch (activation) {
    case SB_RELU: return maximum(x, splat(0));
    case SB_SIGMOID: return sigmoid(x);
    case SB_TANH: return hyperbolic_tangent(x);
    case SB_SWISH: return x / (1 + power_of_two(x * -LOG2_E));
    case SB_GELU: return gelu(x);
    case SB_ROUGH_GELU: return rough_gelu(x);
    default: return x;
    }
}

INLINE void finish_as(const sb_epilogue e, float *out, int64_t stride, block b,
                      const int activation) {
    for (int64_t row = b.top; row < b.bottom; row++) {
        int64_t at = row * stride + b.left, end = row * stride + b.right;
        for (; at + FINISHED_AT_ONCE * LANES <= end; at += FINISHED_AT_ONCE * LANES) {
            floats x[FINISHED_AT_ONCE];
            UNROLLED for (int v = 0; v < FINISHED_AT_ONCE; v++)
                x[v] = activated(load(out + at + v * LANES), activation) * e.scale;
            UNROLLED for (int v = 0; v < FINISHED_AT_ONCE; v++)
                store(out + at + v * LANES, e.residual ? x[v] + load(e.residual + at + v * LANES) : x[v]);
        }
        for (; at < end; at += LANES) {
            floats x = activated(load_some(out + at, end - at, 0), activation) * e.scale;
            store_some(out + at, end - at, e.residual ? x + load_some(e.residual + at, end - at, 0) : x);
        }
    }
}

/* Applies all but the bias, which each operation adds itself, to a block of `out`. */
static __attribute__((noinline)) void finish(const sb_epilogue *e, float *out, int64_t stride,
                                             block b) {
    if (e->activation == SB_IDENTITY && e->scale == 1 && !e->residual) return;
    UNROLLED for (int activation = SB_IDENTITY; activation <= SB_ROUGH_GELU; activation++) {
        if (e->activation == activation) finish_as(*e, out, stride, b, activation);
    }
}

INLINE floats bias_at(const sb_epilogue *e, int64_t column, int64_t left) {
    return e->bias ? load_some(e->bias + column, left, 0) : splat(0);
}
