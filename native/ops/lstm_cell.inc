/* The LSTM cell and its gradient; kernels.h has the formulas. */
#pragma once
#include "isa/vector.inc"

INLINE void activate(float *values, int64_t count, const int is_tangent) {
    for (int64_t at = 0; at < count; at += LANES) {
        floats x = load_some(values + at, count - at, 0);
        store_some(values + at, count - at, is_tangent ? hyperbolic_tangent(x) : sigmoid(x));
    }
}

/* Advances one row, and leaves its gates activated. Several short loops keep more of the
 * processor busy than one long chain of exponentials does. */
static void cell_forward(float *gates, int64_t units, float *h, float *c) {
    const float *i = gates, *f = i + units, *g = f + units, *o = g + units;
    activate(gates, 2 * units, 0);
    activate(gates + 2 * units, units, 1);
    activate(gates + 3 * units, units, 0);
    for (int64_t at = 0; at < units; at += LANES) {
        int64_t left = units - at;
        floats cell = load_some(f + at, left, 0) * load_some(c + at, left, 0) +
                      load_some(i + at, left, 0) * load_some(g + at, left, 0);
        store_some(c + at, left, cell);
        store_some(h + at, left, load_some(o + at, left, 0) * hyperbolic_tangent(cell));
    }
}

/* Replaces one frame's gates by their gradient. `d_h` and `d_c` are what the later step passed
 * back, and `d_c` is passed on. `earlier_cell` is NULL at a row's start. */
INLINE void cell_backward(float *gates, int64_t units, const float *cell, const float *earlier_cell,
                          const float *d_hidden, const float *d_h, float *d_c) {
    for (int64_t at = 0; at < units; at += LANES) {
        int64_t left = units - at;
        float *own = gates + at;
        floats i = load_some(own, left, 0), f = load_some(own + units, left, 0);
        floats g = load_some(own + 2 * units, left, 0), o = load_some(own + 3 * units, left, 0);
        floats squashed = hyperbolic_tangent(load_some(cell + at, left, 0));
        floats earlier = earlier_cell ? load_some(earlier_cell + at, left, 0) : splat(0);
        floats d_output = load_some(d_hidden + at, left, 0) + load_some(d_h + at, left, 0);
        floats d_cell = load_some(d_c + at, left, 0) + d_output * o * (1 - squashed * squashed);
        store_some(d_c + at, left, d_cell * f);
        store_some(own, left, d_cell * g * i * (1 - i));
        store_some(own + units, left, d_cell * earlier * f * (1 - f));
        store_some(own + 2 * units, left, d_cell * i * (1 - g * g));
        store_some(own + 3 * units, left, d_output * squashed * o * (1 - o));
    }
}
