/* The LSTM cell, and its recurrence over one segment; kernels.h has the formulas. */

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

static int lstm_steps(const sb_matrix *recurrent, float *gates, int64_t frames, float *state,
                      float *hidden, int64_t hidden_stride) {
    int64_t units = recurrent->rows;
    void *stage = allocate_stage(recurrent, 1, TILE_ROWS);
    if (!stage) return -1;
    for (int64_t frame = 0; frame < frames; frame++, gates += 4 * units) {
        product p = {recurrent, gates, gates, 0, 0};
        multiply_staged(&p, &(sb_view){state, units, 1}, 1, stage, frame & 1);
        cell_forward(gates, units, state, state + units);
        memcpy(hidden + frame * hidden_stride, state, units * sizeof(float));
    }
    free(stage);
    return 0;
}
