/* What follows an operation while its results are still in the cache; see sb_epilogue. */
#pragma once
#include "isa/vector.inc"

/* Fewer values than this do not pay for handing them to another thread. */
#define VALUES_A_TASK 16384

INLINE int64_t rows_a_task(int64_t values_a_row) { return VALUES_A_TASK / (values_a_row + 1) + 1; }

/* x P(X < x), by formula 7.1.26 of Abramowitz and Stegun; the error of P is below 1e-7. */
INLINE floats gelu(floats x) {
    floats t = 1 / (1 + 0.231641888f * at_least(x, -x));
    floats series = (t * 0.530702714f - 0.726576013f) * t + 0.710706871f;
    series = ((series * t - 0.142248368f) * t + 0.127414796f) * t;
    floats tail = series * exponential(-0.5f * x * x);
    return x * choose(x < 0, tail, 1 - tail);
}

INLINE floats activated(floats x, const int activation) {
    switch (activation) {
    case SB_RELU: return at_least(x, splat(0));
    case SB_SIGMOID: return sigmoid(x);
    case SB_TANH: return hyperbolic_tangent(x);
    case SB_SWISH: return x / (1 + power_of_two(x * -LOG2_E));
    case SB_GELU: return gelu(x);
    default: return x;
    }
}

INLINE void finish_as(const sb_epilogue e, float *out, int64_t stride, block b,
                      const int activation) {
    for (int64_t row = b.top; row < b.bottom; row++)
        for (int64_t column = b.left; column < b.right; column += LANES) {
            int64_t at = row * stride + column, left = b.right - column;
            floats x = activated(load_some(out + at, left, 0), activation) * e.scale;
            store_some(out + at, left, e.residual ? x + load_some(e.residual + at, left, 0) : x);
        }
}

/* Applies all but the bias, which each operation adds itself, to a block of `out`. */
static __attribute__((noinline)) void finish(const sb_epilogue *e, float *out, int64_t stride,
                                             block b) {
    if (e->activation == SB_IDENTITY && e->scale == 1 && !e->residual) return;
    UNROLLED for (int activation = SB_IDENTITY; activation <= SB_GELU; activation++) {
        if (e->activation == activation) finish_as(*e, out, stride, b, activation);
    }
}

INLINE floats bias_at(const sb_epilogue *e, int64_t column, int64_t left) {
    return e->bias ? load_some(e->bias + column, left, 0) : splat(0);
}
