/* A gated linear unit, with any two activations. */
#pragma once
#include "ops/epilogue.inc"

typedef struct {
    const float *input;
    int64_t columns;
    sb_epilogue of_content, of_gate;
    float *out;
} gating;

static void gate_rows(const void *context, int64_t first, int64_t end, void *scratch) {
    const gating g = *(const gating *)context;
    float *content = scratch, *gate = content + g.columns;
    for (int64_t row = first; row < end; row++) {
        memcpy(content, g.input + 2 * row * g.columns, 2 * g.columns * sizeof(float));
        finish(&g.of_content, content, 0, (block){0, 1, 0, g.columns});
        finish(&g.of_gate, gate, 0, (block){0, 1, 0, g.columns});
        for (int64_t at = 0, left = g.columns; left > 0; at += LANES, left -= LANES)
            store_some(g.out + row * g.columns + at, left,
                       load_some(content + at, left, 0) * load_some(gate + at, left, 0));
    }
}

static int gate(sb_pool *pool, const float *input, int64_t count, int64_t columns,
                int32_t activation, int32_t gate_activation, float *out) {
    gating g = {input, columns, {NULL, activation, 1}, {NULL, gate_activation, 1}, out};
    return sb_parallel_for(pool, gate_rows, &g, count, rows_a_task(columns),
                           2 * columns * sizeof(float));
}
