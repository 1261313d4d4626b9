/* The LSTM recurrence and its gradient; kernels.h has the formulas and layouts. */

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

static int lstm_forward(const sb_matrix *recurrent, const sb_sequences *s, float *state,
                        float *hidden) {
    int64_t units = recurrent->rows, stride = s->frames * 4 * units;
    size_t row_bytes = units * sizeof(float);
    void *stage = allocate_stage(recurrent, s->batch, TILE_ROWS);
    if (!stage) return -1;
    for (int64_t step = 0; step < s->frames; step++) {
        int64_t frame = s->reverse ? s->frames - 1 - step : step;
        float *frame_gates = s->gates + frame * 4 * units;
        product p = {recurrent, frame_gates, frame_gates, stride, stride};
        multiply_staged(&p, &(sb_view){state, units, 1}, s->batch, stage, step & 1);
        for (int64_t row = 0; row < s->batch; row++) {
            float *gates = frame_gates + row * stride;
            float *h = state + row * units, *c = h + s->batch * units;
            int64_t at = (row * s->frames + frame) * units;
            if (frame < s->lengths[row]) cell_forward(gates, units, h, c);
            else memset(h, 0, row_bytes), memset(c, 0, row_bytes);
            memcpy(hidden + at, h, row_bytes);
            if (s->cells) memcpy(s->cells + at, c, row_bytes);
        }
    }
    free(stage);
    return 0;
}

/* One row at one frame. `d_h` and `d_c` are what the later frame passed back. */
typedef struct {
    const float *gates, *cell, *earlier_cell, *d_hidden, *d_h;
    float *d_c, *d_gates, *d_bias;
    int64_t row_stride; /* of `cell` */
} cell_gradient;

/* A frame's rows lie far apart, so the hardware does not foresee them. */
INLINE void prefetch_later_row(const cell_gradient *x, int64_t unit) {
    int64_t at = 2 * x->row_stride + unit;
    __builtin_prefetch(x->earlier_cell + at);
    __builtin_prefetch(x->d_hidden + at);
    for (int part = 0; part < 4 * LANES; part += 16) {
        __builtin_prefetch(x->gates + 4 * at + part);
        __builtin_prefetch(x->d_gates + 4 * at + part, 1);
    }
}

INLINE void cell_backward(const cell_gradient *x, int64_t units, int64_t unit, int64_t count) {
    prefetch_later_row(x, unit);
    floats i = load_some(x->gates + unit, count, 0);
    floats f = load_some(x->gates + units + unit, count, 0);
    floats g = load_some(x->gates + 2 * units + unit, count, 0);
    floats o = load_some(x->gates + 3 * units + unit, count, 0);
    floats squashed = hyperbolic_tangent(load_some(x->cell + unit, count, 0));
    floats d_h = load_some(x->d_hidden + unit, count, 0) + load_some(x->d_h + unit, count, 0);
    floats d_c = load_some(x->d_c + unit, count, 0) + d_h * o * (1 - squashed * squashed);
    floats d_gates[4] = {
        d_c * g * i * (1 - i),
        d_c * load_some(x->earlier_cell + unit, count, 0) * f * (1 - f),
        d_c * i * (1 - g * g),
        d_h * squashed * o * (1 - o),
    };
    store_some(x->d_c + unit, count, d_c * f);
    UNROLLED for (int gate = 0; gate < 4; gate++) {
        int64_t at = gate * units + unit;
        store_some(x->d_gates + at, count, d_gates[gate]);
        store_some(x->d_bias + at, count, load_some(x->d_bias + at, count, 0) + d_gates[gate]);
    }
}

static int lstm_backward(const sb_matrix *transposed, const sb_sequences *s, const float *d_hidden,
                         float *d_gates, float *d_bias) {
    int64_t units = transposed->columns;
    void *stage = allocate_stage(transposed, s->batch, TILE_ROWS);
    float *d_h = calloc((2 * s->batch + 1) * units, sizeof(float));
    int status = stage && d_h ? 0 : -1;
    for (int64_t step = s->frames - 1; status == 0 && step >= 0; step--) {
        float *d_c = d_h + s->batch * units, *zeros = d_c + s->batch * units;
        int64_t frame = s->reverse ? s->frames - 1 - step : step;
        for (int64_t row = 0; row < s->batch; row++) {
            int64_t unit = 0, at = (row * s->frames + frame) * units;
            const float *earlier = step ? s->cells + at + (s->reverse ? units : -units) : zeros;
            cell_gradient x = {s->gates + 4 * at, s->cells + at,     earlier,
                               d_hidden + at,     d_h + row * units, d_c + row * units,
                               d_gates + 4 * at,  d_bias,            s->frames * units};
            if (frame >= s->lengths[row]) {
                memset(x.d_gates, 0, 4 * units * sizeof(float));
                continue;
            }
            for (; unit + LANES <= units; unit += LANES) cell_backward(&x, units, unit, LANES);
            if (unit < units) cell_backward(&x, units, unit, units - unit);
        }
        product p = {transposed, NULL, d_h, 0, units};
        sb_view input = {d_gates + frame * 4 * units, s->frames * 4 * units, 1};
        if (step) multiply_staged(&p, &input, s->batch, stage, step & 1);
    }
    free(stage);
    free(d_h);
    return status;
}
