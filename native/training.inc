/* An LSTM over a batch, and its gradient; kernels.h has the formulas and the order of frames. */

/* What the forward pass leaves for the backward pass, a row for each frame. */
typedef struct {
    int64_t count, units; /* The units are padded. */
    panels inputs, earlier; /* `earlier` is the step before's h; the first step has none. */
    float *gates, *cells, *end;
} tape;

INLINE tape tape_of(const sb_batch *b) {
    int64_t count = b->starts[b->steps], units = round_up(b->units, SB_UNIT_MULTIPLE);
    float *earlier = b->tape + panel_floats(count, b->inputs);
    float *gates = earlier + panel_floats(count, units), *cells = gates + count * 4 * units;
    return (tape){count, units, in_panels(b->tape, count), in_panels(earlier, count),
                  gates, cells, cells + count * units};
}

static int64_t tape_floats(const sb_batch *b) { return tape_of(b).end - b->tape; }

INLINE int64_t rows_at(const sb_batch *b, int64_t step) {
    return step < b->steps ? b->starts[step + 1] - b->starts[step] : 0;
}

/* A step's frames lie far apart in the callers' arrays, so the hardware does not foresee them. */
INLINE const float *foreseen(const sb_batch *b, const float *array, int64_t width, int64_t frame) {
    frame = frame < 0 ? 0 : least(frame, b->starts[b->steps] - 1);
    return array + b->places[frame] * width;
}

static int lstm_project(const sb_batch *b, const sb_matrix *kernel, const float *bias,
                         const float *inputs, int64_t first, int64_t end) {
    const tape t = tape_of(b);
    const int64_t width = b->inputs;
    for (int64_t top = first; top < end; top += ROW_BLOCK) {
        int64_t rows = least(ROW_BLOCK, end - top);
        for (int64_t frame = top; frame < top + rows; frame++) {
            const float *source = inputs + b->places[frame] * width;
            const float *later = foreseen(b, inputs, width, frame + 2);
            for (int64_t at = 0; at < width; at += LANES) {
                __builtin_prefetch(later + at);
                store(element(t.inputs, frame, at), load_some(source + at, width - at, 0));
            }
        }
        multiply_panels(&(panel_product){
            part_from(t.inputs, top, 0), of_weights(kernel), row_major(bias, 0),
            row_major(t.gates + top * 4 * t.units, 4 * t.units), rows, 4 * t.units, width});
    }
    return 0;
}

static int lstm_forward(const sb_batch *b, const sb_matrix *recurrent, float *hidden,
                         int64_t first, int64_t end) {
    const tape t = tape_of(b);
    const int64_t units = t.units, width = b->units;
    for (int64_t step = 0; first < rows_at(b, step); step++) {
        int64_t top = b->starts[step] + first, bottom = least(end, rows_at(b, step));
        panels sums = row_major(t.gates + top * 4 * units, 4 * units);
        if (step)
            multiply_panels(&(panel_product){part_from(t.earlier, top, 0), of_weights(recurrent), sums,
                                             sums, bottom - first, 4 * units, width, 0, step & 1});
        for (int64_t row = first; row < bottom; row++) {
            int64_t frame = b->starts[step] + row, next = b->starts[step + 1] + row;
            float *i = t.gates + frame * 4 * units, *f = i + units, *g = f + units, *o = g + units;
            const float *earlier = step ? t.cells + (b->starts[step - 1] + row) * units : NULL;
            const float *later = foreseen(b, hidden, width, frame + 2);
            float *cells = t.cells + frame * units, *target = hidden + b->places[frame] * width;
            int goes_on = row < rows_at(b, step + 1);
            activate_gates(i, units);
            for (int64_t at = 0; at < units; at += LANES) {
                __builtin_prefetch(later + at, 1);
                floats cell = load(i + at) * load(g + at);
                if (earlier) cell += load(f + at) * load(earlier + at);
                floats h = load(o + at) * hyperbolic_tangent(cell);
                store(cells + at, cell);
                if (goes_on) store(element(t.earlier, next, at), h);
                if (at < width) store_some(target + at, width - at, h);
            }
        }
    }
    return 0;
}

/* One frame. `d_h` and `d_c` are what the later step passed back, and `d_c` is passed on. */
INLINE void cell_backward(const sb_batch *b, const tape *t, int64_t frame, const float *earlier,
                          const float *d_hidden, const float *d_h, float *d_c, panels d_gates) {
    const int64_t units = t->units, width = b->units;
    const float *gates = t->gates + frame * 4 * units, *cells = t->cells + frame * units;
    const float *given = d_hidden + b->places[frame] * width;
    const float *later = foreseen(b, d_hidden, width, frame - 2);
    for (int64_t at = 0; at < units; at += LANES) {
        __builtin_prefetch(later + at);
        __builtin_prefetch(earlier - 2 * units + at);
        UNROLLED for (int gate = 0; gate < 4; gate++) {
            __builtin_prefetch(gates + (gate - 8) * units + at);
        }
        floats i = load(gates + at), f = load(gates + units + at);
        floats g = load(gates + 2 * units + at), o = load(gates + 3 * units + at);
        floats squashed = hyperbolic_tangent(load(cells + at)), d_output = load(d_h + at);
        if (at < width) d_output += load_some(given + at, width - at, 0);
        floats d_cell = load(d_c + at) + d_output * o * (1 - squashed * squashed);
        store(d_c + at, d_cell * f);
        store(element(d_gates, frame, at), d_cell * g * i * (1 - i));
        store(element(d_gates, frame, units + at), d_cell * load(earlier + at) * f * (1 - f));
        store(element(d_gates, frame, 2 * units + at), d_cell * i * (1 - g * g));
        store(element(d_gates, frame, 3 * units + at), d_output * squashed * o * (1 - o));
    }
}

static int lstm_backward(const sb_batch *b, const sb_matrix *transposed, const float *d_hidden,
                         int64_t first, int64_t end) {
    const tape t = tape_of(b);
    const panels d_gates = in_panels(b->d_gates, t.count);
    const int64_t stride = round_up(t.units, PANEL), floats = (2 * (end - first) + 1) * stride;
    float *d_h = aligned_alloc(64, floats * sizeof(float));
    if (!d_h) return -1;
    memset(d_h, 0, floats * sizeof(float));
    float *d_c = d_h + (end - first) * stride, *zeros = d_c + (end - first) * stride;
    for (int64_t step = b->steps - 1; step >= 0; step--) {
        int64_t rows = least(end, rows_at(b, step)) - first, top = b->starts[step] + first;
        for (int64_t row = rows - 1; row >= 0; row--) {
            const float *earlier = step ? t.cells + (b->starts[step - 1] + first + row) * t.units : zeros;
            cell_backward(b, &t, top + row, earlier, d_hidden, d_h + row * stride,
                          d_c + row * stride, d_gates);
        }
        if (step && rows > 0)
            multiply_panels(&(panel_product){part_from(d_gates, top, 0), of_weights(transposed), {0},
                                             row_major(d_h, stride), rows, b->units, 4 * t.units, 0,
                                             step & 1});
    }
    free(d_h);
    return 0;
}

static int lstm_input_gradient(const sb_batch *b, const sb_matrix *transposed, float *d_inputs,
                               int64_t first, int64_t end) {
    const tape t = tape_of(b);
    const int64_t width = b->inputs, stride = round_up(width, PANEL);
    float *block = aligned_alloc(64, ROW_BLOCK * stride * sizeof(float));
    if (!block) return -1;
    for (int64_t top = first; top < end; top += ROW_BLOCK) {
        int64_t rows = least(ROW_BLOCK, end - top);
        multiply_panels(&(panel_product){part_from(in_panels(b->d_gates, t.count), top, 0),
                                         of_weights(transposed), {0}, row_major(block, stride), rows,
                                         width, 4 * t.units});
        for (int64_t row = 0; row < rows; row++)
            memcpy(d_inputs + b->places[top + row] * width, block + row * stride, width * sizeof(float));
    }
    free(block);
    return 0;
}

static int lstm_weight_gradients(const sb_batch *b, float *d_kernel, float *d_recurrent,
                                  float *d_bias, int64_t first, int64_t end) {
    const tape t = tape_of(b);
    const panels d_gates = part_from(in_panels(b->d_gates, t.count), 0, first);
    const int64_t second_step = rows_at(b, 0);
    multiply_panels(&(panel_product){t.inputs, d_gates, {0}, row_major(d_kernel + first, 4 * t.units),
                                     b->inputs, end - first, t.count, 1});
    multiply_panels(&(panel_product){part_from(t.earlier, second_step, 0),
                                     part_from(d_gates, second_step, 0), {0},
                                     row_major(d_recurrent + first, 4 * t.units), b->units,
                                     end - first, t.count - second_step, 1});
    for (int64_t column = 0; column < end - first; column += PANEL) {
        floats sums[PANEL_VECTORS] = {0};
        for (int64_t frame = 0; frame < t.count; frame++)
            for (int v = 0; v < PANEL_VECTORS; v++)
                sums[v] += load(element(d_gates, frame, column) + v * LANES);
        memcpy(d_bias + first + column, sums, sizeof sums);
    }
    return 0;
}
