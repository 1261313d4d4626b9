/* Trains a stack of LSTMs: its passes as phases of tasks. Each value comes from one task, so
 * results do not depend on which thread takes which. */
#pragma once
#include "ops/lstm_recurrence.inc"
#include "scheduler.h"

#define TASK_ROWS 384 /* whole tiles and whole panels, on every instruction set */
#define TASK_COLUMNS 128
#define LEAST_ROWS_A_RECURRENCE 4

typedef struct {
    const sb_stack *stack;
    int64_t frames;
    const float *given; /* the caller's arrays, by place */
    float *result;
    char *kernels;   /* one level's, packed */
    float *d_inputs; /* [frames, inputs] of one level */
} pass;

/* A level's tape holds its inputs, and then an lstm_tape for each LSTM. */
INLINE int64_t lstm_tape_floats(const sb_level *level, int64_t frames) {
    return panel_floats(frames, 4 * level->units) + 2 * panel_floats(frames, level->units);
}

static int64_t tape_floats(const sb_level *level, int64_t frames) {
    return panel_floats(frames, level->inputs) + level->count * lstm_tape_floats(level, frames);
}

INLINE panels inputs_of(const pass *p, int64_t level) {
    return in_panels(p->stack->levels[level].tape, p->frames);
}

INLINE lstm_tape tape_of(const pass *p, const sb_level *level, int64_t lstm) {
    float *gates = level->tape + panel_floats(p->frames, level->inputs) +
                   lstm * lstm_tape_floats(level, p->frames);
    float *earlier = gates + panel_floats(p->frames, 4 * level->units);
    return (lstm_tape){in_panels(gates, p->frames), in_panels(earlier, p->frames),
                       earlier + panel_floats(p->frames, level->units)};
}

INLINE sb_matrix kernel_of(const pass *p, const sb_level *level, int64_t lstm, int is_transposed) {
    int64_t inputs = level->inputs, width = 4 * level->units;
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
    return (block){top, least(top + TASK_ROWS, rows), left, least(left + TASK_COLUMNS, columns)};
}

static int gather_inputs(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    int64_t width = p->stack->levels[level].inputs;
    block b = block_at(task, p->frames, 1);
    for (int64_t frame = b.top; frame < b.bottom; frame++)
        put_row(inputs_of(p, level), frame, 0, width, p->given + p->stack->places[frame] * width);
    return 0;
}

static int scatter_input_gradient(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    int64_t width = p->stack->levels[level].inputs;
    block b = block_at(task, p->frames, 1);
    for (int64_t frame = b.top; frame < b.bottom; frame++)
        get_row(row_major(p->d_inputs, width), frame, width,
                p->result + p->stack->places[frame] * width);
    return 0;
}

static int pack_kernel(const void *context, int64_t level, int64_t lstm) {
    const sb_level *l = ((const pass *)context)->stack->levels + level;
    sb_matrix matrix = kernel_of(context, l, lstm, 0);
    pack_float32(&matrix, &(sb_view){l->lstms[lstm].kernel, 4 * l->units, 1});
    return 0;
}

static int pack_transposed_kernel(const void *context, int64_t level, int64_t lstm) {
    const sb_level *l = ((const pass *)context)->stack->levels + level;
    sb_matrix matrix = kernel_of(context, l, lstm, 1);
    pack_float32(&matrix, &(sb_view){l->lstms[lstm].kernel, 1, 4 * l->units});
    return 0;
}

static int project(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    const sb_level *l = p->stack->levels + level;
    int64_t blocks = block_count(p->frames, 4 * l->units), lstm = task / blocks;
    sb_matrix kernel = kernel_of(p, l, lstm, 0);
    panel_product sums = {inputs_of(p, level), of_weights(&kernel),
                          row_major(l->lstms[lstm].bias, 0), tape_of(p, l, lstm).gates, l->inputs};
    multiply_block(&sums, block_at(task % blocks, p->frames, 4 * l->units));
    return 0;
}

static int project_back(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    const sb_level *l = p->stack->levels + level;
    panels out = row_major(p->d_inputs, l->inputs);
    for (int64_t lstm = 0; lstm < l->count; lstm++) {
        sb_matrix kernel = kernel_of(p, l, lstm, 1);
        panel_product sums = {tape_of(p, l, lstm).gates, of_weights(&kernel),
                              lstm ? out : (panels){0}, out, 4 * l->units};
        multiply_block(&sums, block_at(task, p->frames, l->inputs));
    }
    return 0;
}

INLINE int64_t weight_blocks(const sb_level *l) {
    return block_count(l->inputs, 4 * l->units) + block_count(l->units, 4 * l->units);
}

static int sum_weight_gradient(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    const sb_level *l = p->stack->levels + level;
    const int64_t lstm = task / weight_blocks(l), index = task % weight_blocks(l);
    const int64_t width = 4 * l->units, of_kernel = block_count(l->inputs, width);
    const lstm_tape t = tape_of(p, l, lstm);
    panel_product sums = {inputs_of(p, level), t.gates, .depth = p->frames, .is_transposed = 1,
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
INLINE int64_t recurrence_count(const sb_stack *s, const sb_level *l) {
    int64_t shares = least(s->threads / l->count, batch_rows(s) / LEAST_ROWS_A_RECURRENCE);
    return l->count * greatest(shares, 1);
}

INLINE recurrence recurrence_of(const pass *p, int64_t level, int64_t task) {
    const sb_stack *s = p->stack;
    const sb_level *l = s->levels + level;
    int64_t shares = recurrence_count(s, l) / l->count;
    int64_t lstm = task % l->count, share = task / l->count;
    return (recurrence){s, l->lstms + lstm, tape_of(p, l, lstm), l->units,
                        batch_rows(s) * share / shares, batch_rows(s) * (share + 1) / shares,
                        .column = lstm * l->units,
                        .places = level == s->depth - 1 ? s->places : NULL};
}

static int recur(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    const sb_level *l = p->stack->levels + level;
    recurrence s = recurrence_of(p, level, task);
    s.hidden = s.places ? row_major(p->result, l->count * l->units) : inputs_of(p, level + 1);
    return recurrence_forward(&s);
}

static int recur_back(const void *context, int64_t level, int64_t task) {
    const pass *p = context;
    const sb_level *l = p->stack->levels + level;
    recurrence s = recurrence_of(p, level, task);
    s.hidden = row_major(s.places ? p->given : p->d_inputs, l->count * l->units);
    return recurrence_backward(&s);
}

/* Gives the pass its working memory for as long as it runs. */
static int run_pass(pass *p, sb_phase *phases, sb_phase *end, int is_backward) {
    int64_t kernel_bytes = 0, inputs = 0;
    for (const sb_level *l = p->stack->levels; l < p->stack->levels + p->stack->depth; l++) {
        sb_matrix kernel = kernel_of(p, l, 0, is_backward);
        kernel_bytes = greatest(kernel_bytes, l->count * packed_bytes(&kernel));
        inputs = greatest(inputs, is_backward ? l->inputs : 0);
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
    for (int64_t level = 0; level < s->depth; level++) {
        const sb_level *l = s->levels + level;
        *next++ = (sb_phase){pack_kernel, level, l->count, SB_BESIDE_LAST};
        *next++ = (sb_phase){project, level, l->count * block_count(p.frames, 4 * l->units)};
        *next++ = (sb_phase){recur, level, recurrence_count(s, l)};
    }
    return run_pass(&p, phases, next, 0);
}

static int stack_backward(const sb_stack *s, const float *d_outputs) {
    pass p = {s, s->starts[s->steps], d_outputs};
    sb_phase phases[4 * s->depth], *next = phases;
    for (int64_t level = s->depth - 1; level >= 0; level--) {
        const sb_level *l = s->levels + level;
        *next++ = (sb_phase){recur_back, level, recurrence_count(s, l), SB_BESIDE_LAST};
        if (level) {
            *next++ = (sb_phase){pack_transposed_kernel, level, l->count, SB_BESIDE_LAST};
            *next++ = (sb_phase){project_back, level, block_count(p.frames, l->inputs)};
        }
        *next++ = (sb_phase){sum_weight_gradient, level, l->count * weight_blocks(l),
                             level ? SB_BESIDE_LAST : SB_AFTER_LAST};
    }
    return run_pass(&p, phases, next, 1);
}

static int stack_input_gradient(const sb_stack *s, float *d_inputs) {
    pass p = {s, s->starts[s->steps], NULL, d_inputs};
    sb_phase phases[] = {
        {pack_transposed_kernel, 0, s->levels->count},
        {project_back, 0, block_count(p.frames, s->levels->inputs)},
        {scatter_input_gradient, 0, block_count(p.frames, 1)},
    };
    return run_pass(&p, phases, phases + sizeof phases / sizeof *phases, 1);
}
