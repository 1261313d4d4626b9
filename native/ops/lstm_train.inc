/* Trains a stack of LSTMs: its passes as phases of tasks. Each value comes from one task, so
 * results do not depend on which thread takes which. */
#pragma once
#include "ops/lstm_recurrence.inc"
#include "scheduler.h"

#define TASK_ROWS 384 /* whole tiles and whole panels, on every instruction set */
#define TASK_COLUMNS 128
#define MIN_ROWS_PER_RECURRENCE 4

typedef struct {
    const sb_stack *stack;
    int64_t frames;
    const float *given; /* the caller's arrays, by place */
    float *result;
    char *kernels;   /* one layer's, packed */
    float *d_inputs; /* [frames, inputs] of one layer */
} pass;

/* A layer's tape holds its inputs, and then an lstm_tape for each LSTM. */
INLINE int64_t lstm_tape_floats(const sb_layer *layer, int64_t frames) {
    return panel_floats(frames, 4 * layer->units) + 2 * panel_floats(frames, layer->units);
}

static int64_t tape_floats(const sb_layer *layer, int64_t frames) {
    return panel_floats(frames, layer->inputs) + layer->count * lstm_tape_floats(layer, frames);
}

INLINE panels inputs_of(const pass *p, int64_t layer) {
    return in_panels(p->stack->layers[layer].tape, p->frames);
}

INLINE lstm_tape tape_of(const pass *p, const sb_layer *layer, int64_t lstm) {
    float *gates = layer->tape + panel_floats(p->frames, layer->inputs) +
                   lstm * lstm_tape_floats(layer, p->frames);
    float *earlier = gates + panel_floats(p->frames, 4 * layer->units);
    return (lstm_tape){in_panels(gates, p->frames), in_panels(earlier, p->frames),
                       earlier + panel_floats(p->frames, layer->units)};
}

INLINE sb_matrix kernel_of(const pass *p, const sb_layer *layer, int64_t lstm, int is_transposed) {
    int64_t inputs = layer->inputs, width = 4 * layer->units;
    sb_matrix matrix = {.precision = SB_FLOAT32, .rows = inputs, .columns = width};
    if (is_transposed) matrix.rows = width, matrix.columns = inputs;
    if (p->kernels) matrix.data = p->kernels + lstm * packed_bytes(&matrix);
    return matrix;
}

INLINE int64_t block_count(int64_t rows, int64_t columns) {
    return round_up(rows, TASK_ROWS) / TASK_ROWS * (round_up(columns, TASK_COLUMNS) / TASK_COLUMNS);
}

INLINE block block_at(int64_t index, int64_t rows, int64_t columns) {
    int64_t across = block_count(1, columns);
    int64_t top = index / across * TASK_ROWS, left = index % across * TASK_COLUMNS;
    return (block){top, min(top + TASK_ROWS, rows), left, min(left + TASK_COLUMNS, columns)};
}

static int gather_inputs(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    int64_t width = p->stack->layers[layer].inputs;
    block b = block_at(task, p->frames, 1);
    for (int64_t frame = b.top; frame < b.bottom; frame++)
        put_row(inputs_of(p, layer), frame, 0, width, p->given + p->stack->places[frame] * width);
    return 0;
}

static int scatter_input_gradient(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    int64_t width = p->stack->layers[layer].inputs;
    block b = block_at(task, p->frames, 1);
    for (int64_t frame = b.top; frame < b.bottom; frame++)
        get_row(row_major(p->d_inputs, width), frame, width,
                p->result + p->stack->places[frame] * width);
    return 0;
}

static int pack_kernel(const void *context, int64_t layer, int64_t lstm) {
    const sb_layer *l = ((const pass *)context)->stack->layers + layer;
    sb_matrix matrix = kernel_of(context, l, lstm, 0);
    pack_float32(&matrix, &(sb_view){l->lstms[lstm].kernel, 4 * l->units, 1});
    return 0;
}

static int pack_transposed_kernel(const void *context, int64_t layer, int64_t lstm) {
    const sb_layer *l = ((const pass *)context)->stack->layers + layer;
    sb_matrix matrix = kernel_of(context, l, lstm, 1);
    pack_float32(&matrix, &(sb_view){l->lstms[lstm].kernel, 1, 4 * l->units});
    return 0;
}

static int project(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    const sb_layer *l = p->stack->layers + layer;
    int64_t blocks = block_count(p->frames, 4 * l->units), lstm = task / blocks;
    sb_matrix kernel = kernel_of(p, l, lstm, 0);
    panel_product sums = {inputs_of(p, layer), of_weights(&kernel),
                          row_major(l->lstms[lstm].bias, 0), tape_of(p, l, lstm).gates, l->inputs};
    multiply_block(&sums, block_at(task % blocks, p->frames, 4 * l->units));
    return 0;
}

static int project_back(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    const sb_layer *l = p->stack->layers + layer;
    panels out = row_major(p->d_inputs, l->inputs);
    for (int64_t lstm = 0; lstm < l->count; lstm++) {
        sb_matrix kernel = kernel_of(p, l, lstm, 1);
        panel_product sums = {tape_of(p, l, lstm).gates, of_weights(&kernel),
                              lstm ? out : (panels){0}, out, 4 * l->units};
        multiply_block(&sums, block_at(task, p->frames, l->inputs));
    }
    return 0;
}

INLINE int64_t weight_blocks(const sb_layer *l) {
    return block_count(l->inputs, 4 * l->units) + block_count(l->units, 4 * l->units);
}

static int sum_weight_gradient(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    const sb_layer *l = p->stack->layers + layer;
    const int64_t lstm = task / weight_blocks(l), index = task % weight_blocks(l);
    const int64_t width = 4 * l->units, of_kernel = block_count(l->inputs, width);
    const lstm_tape t = tape_of(p, l, lstm);
    panel_product sums = {inputs_of(p, layer), t.gates, .depth = p->frames, .is_transposed = 1,
                          .out = row_major(l->lstms[lstm].d_kernel, width)};
    block b = block_at(index, l->inputs, width);
    if (index >= of_kernel) {
        sums.left = t.earlier, sums.out.data = l->lstms[lstm].d_recurrent;
        b = block_at(index - of_kernel, l->units, width);
        if (b.top == 0) sums.column_sums = l->lstms[lstm].d_bias;
    }
    multiply_block(&sums, b);
    return 0;
}

INLINE int64_t batch_rows(const sb_stack *s) { return s->steps ? s->starts[1] : 0; }

/* Rows are divided only if the LSTMs leave threads over, as each share reads all weights. */
INLINE int64_t recurrence_count(const sb_stack *s, const sb_layer *l) {
    int64_t shares = min(s->threads / l->count, batch_rows(s) / MIN_ROWS_PER_RECURRENCE);
    return l->count * max(shares, 1);
}

INLINE recurrence recurrence_of(const pass *p, int64_t layer, int64_t task) {
    const sb_stack *s = p->stack;
    const sb_layer *l = s->layers + layer;
    int64_t shares = recurrence_count(s, l) / l->count;
    int64_t lstm = task % l->count, share = task / l->count;
    return (recurrence){s, l->lstms + lstm, tape_of(p, l, lstm), l->units,
                        batch_rows(s) * share / shares, batch_rows(s) * (share + 1) / shares,
                        .column = lstm * l->units,
                        .places = layer == s->depth - 1 ? s->places : NULL};
}

static int recur(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    const sb_layer *l = p->stack->layers + layer;
    recurrence s = recurrence_of(p, layer, task);
    s.hidden = s.places ? row_major(p->result, l->count * l->units) : inputs_of(p, layer + 1);
    return recurrence_forward(&s);
}

static int recur_back(const void *context, int64_t layer, int64_t task) {
    const pass *p = context;
    const sb_layer *l = p->stack->layers + layer;
    recurrence s = recurrence_of(p, layer, task);
    s.hidden = row_major(s.places ? p->given : p->d_inputs, l->count * l->units);
    return recurrence_backward(&s);
}

/* Gives the pass its working memory for as long as it runs. */
static int run_pass(pass *p, sb_phase *phases, sb_phase *end, int is_backward) {
    int64_t kernel_bytes = 0, inputs = 0;
    for (const sb_layer *l = p->stack->layers; l < p->stack->layers + p->stack->depth; l++) {
        sb_matrix kernel = kernel_of(p, l, 0, is_backward);
        kernel_bytes = max(kernel_bytes, l->count * packed_bytes(&kernel));
        inputs = max(inputs, is_backward ? l->inputs : 0);
    }
    p->kernels = aligned_alloc(64, kernel_bytes);
    p->d_inputs = allocate_floats(p->frames * inputs);
    int status = -1;
    if (p->kernels && p->d_inputs)
        status = sb_run_phases(phases, end - phases, p, p->stack->threads);
    free(p->kernels);
    free(p->d_inputs);
    return status;
}

static int stack_forward(const sb_stack *s, const float *inputs, float *outputs) {
    pass p = {s, s->starts[s->steps], inputs, outputs};
    sb_phase phases[3 * s->depth + 1], *next = phases;
    *next++ = (sb_phase){gather_inputs, 0, block_count(p.frames, 1)};
    for (int64_t layer = 0; layer < s->depth; layer++) {
        const sb_layer *l = s->layers + layer;
        *next++ = (sb_phase){pack_kernel, layer, l->count, SB_BESIDE_LAST};
        *next++ = (sb_phase){project, layer, l->count * block_count(p.frames, 4 * l->units)};
        *next++ = (sb_phase){recur, layer, recurrence_count(s, l)};
    }
    return run_pass(&p, phases, next, 0);
}

static int stack_backward(const sb_stack *s, const float *d_outputs) {
    pass p = {s, s->starts[s->steps], d_outputs};
    sb_phase phases[4 * s->depth], *next = phases;
    for (int64_t layer = s->depth - 1; layer >= 0; layer--) {
        const sb_layer *l = s->layers + layer;
        *next++ = (sb_phase){recur_back, layer, recurrence_count(s, l), SB_BESIDE_LAST};
        if (layer) {
            *next++ = (sb_phase){pack_transposed_kernel, layer, l->count, SB_BESIDE_LAST};
            *next++ = (sb_phase){project_back, layer, block_count(p.frames, l->inputs)};
        }
        *next++ = (sb_phase){sum_weight_gradient, layer, l->count * weight_blocks(l),
                             layer ? SB_BESIDE_LAST : SB_AFTER_LAST};
    }
    return run_pass(&p, phases, next, 1);
}

static int stack_input_gradient(const sb_stack *s, float *d_inputs) {
    pass p = {s, s->starts[s->steps], NULL, d_inputs};
    sb_phase phases[] = {
        {pack_transposed_kernel, 0, s->layers->count},
        {project_back, 0, block_count(p.frames, s->layers->inputs)},
        {scatter_input_gradient, 0, block_count(p.frames, 1)},
    };
    return run_pass(&p, phases, phases + sizeof phases / sizeof *phases, 1);
}
