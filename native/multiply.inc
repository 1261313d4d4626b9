/* Matrix products. A tile of a few input rows by one panel stays in registers over the whole
 * depth, while a block of panels that fits the second-level cache meets all rows. */
#define BLOCK_BYTES (192 * 1024)
#define STAGED_BYTES (4 * 1024 * 1024)
#define PREFETCH_BYTES 1024

typedef struct {
    const sb_matrix *matrix;
    const float *addend; /* added to the product; may be NULL, or the output itself */
    float *out;
    int64_t addend_stride, out_stride;
} product;

/* Input rows as the tiles read them. Floats are interleaved [depth][TILE_ROWS]; each int8 row
 * is this header and its bytes. */
typedef struct {
    float scale;
    int32_t zero;
    uint8_t padding[56], bytes[];
} int8_row;

INLINE int64_t staged_row_bytes(const sb_matrix *matrix) {
    if (matrix->precision != SB_INT8) return matrix->rows * (int64_t)sizeof(float);
    return (int64_t)sizeof(int8_row) + round_up(matrix->rows, 64);
}

static void *allocate_stage(const sb_matrix *matrix, int64_t count) {
    return aligned_alloc(64, round_up(round_up(count, TILE_ROWS) * staged_row_bytes(matrix) + 1, 64));
}

static void stage_floats(const sb_view *input, int64_t count, int64_t depth, float *stage) {
    /* For a transposed input, short runs of depth keep the reads within a few pages. */
    int64_t run = input->column_stride == 1 ? depth : 16;
    for (int64_t start = 0; start < depth; start += run)
        for (int64_t top = 0; top < count; top += TILE_ROWS) {
            const float *rows[TILE_ROWS];
            for (int i = 0; i < TILE_ROWS; i++)
                rows[i] = input->data + least(top + i, count - 1) * input->row_stride;
            float *target = stage + top * depth;
            for (int64_t k = start, end = least(start + run, depth); k < end; k++) {
                UNROLLED for (int i = 0; i < TILE_ROWS; i++)
                    target[k * TILE_ROWS + i] = rows[i][k * input->column_stride];
            }
        }
}

static void stage_int8(const float *values, int64_t depth, int8_row *row) {
    floats low = {0}, high = {0}, nan_if_not_finite = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0);
        low = at_most(low, x), high = at_least(high, x), nan_if_not_finite += x * 0;
    }
    float bottom = -lane_max(-low), range = lane_max(high) - bottom;
    row->scale = range / INT8_INPUT_MAX + lane_sum(nan_if_not_finite);
    memset(row->bytes, 0, round_up(depth, 64));
    row->zero = 0;
    if (!(row->scale > 1e-30f && isfinite(row->scale))) return;
    float factor = 1 / row->scale, zero = -bottom * factor + ROUNDER - ROUNDER;
    row->zero = (int32_t)zero;
    uint8_t *restrict bytes = row->bytes;
    for (int64_t k = 0; k < depth; k++) {
        int32_t level = (int32_t)(values[k] * factor + (zero + 0.5f));
        bytes[k] = (uint8_t)(level < 0 ? 0 : level > INT8_INPUT_MAX ? INT8_INPUT_MAX : level);
    }
}

INLINE void finish(const product *p, int64_t row, int64_t column, floats value) {
    int64_t count = p->matrix->columns - column;
    if (count <= 0) return;
    if (p->addend) value += load_some(p->addend + row * p->addend_stride + column, count, 0);
    store_some(p->out + row * p->out_stride + column, count, value);
}

INLINE floats load_weights(const char *panel, int64_t k, int vector, const int half) {
    int64_t at = k * PANEL + vector * LANES;
    return half ? load_halves((const uint16_t *)panel + at) : load((const float *)panel + at);
}

INLINE floats column_scales(const product *p, const char *panel, int vector) {
    return load((const float *)(panel + panel_weight_bytes(p->matrix)) + vector * LANES);
}

INLINE void prefetch(const char *weights, const int bytes) {
    UNROLLED for (int line = 0; line < bytes; line += 64)
        __builtin_prefetch(weights + PREFETCH_BYTES + line);
}

INLINE void float_tile(const product *p, const float *input, int64_t top, int64_t count,
                       int64_t index, const int rows, const int half) {
    const char *panel = panel_at(p->matrix, index);
    floats sums[TILE_ROWS][PANEL_VECTORS] = {0};
    PRAGMA(GCC unroll 4) for (int64_t k = 0, depth = p->matrix->rows; k < depth; k++) {
        floats weights[PANEL_VECTORS];
        prefetch(panel + k * PANEL * (half ? 2 : 4), PANEL * (half ? 2 : 4));
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) weights[v] = load_weights(panel, k, v, half);
        UNROLLED for (int i = 0; i < rows; i++) {
            floats x = splat(input[k * TILE_ROWS + i]);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[i][v] += x * weights[v];
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            if (i < count)
                finish(p, top + i, index * PANEL + v * LANES,
                       half ? sums[i][v] * column_scales(p, panel, v) : sums[i][v]);
    }
}

/* One row is bound by the weights' bandwidth; four partial sums hide the adder's latency. */
INLINE void float_row(const product *p, const float *input, int64_t index, const int half) {
    const char *panel = panel_at(p->matrix, index);
    floats sums[4][PANEL_VECTORS] = {0};
    int64_t k = 0, depth = p->matrix->rows;
    for (; k + 4 <= depth; k += 4) {
        prefetch(panel + k * PANEL * (half ? 2 : 4), 4 * PANEL * (half ? 2 : 4));
        UNROLLED for (int i = 0; i < 4; i++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                sums[i][v] += splat(input[k + i]) * load_weights(panel, k + i, v, half);
        }
    }
    for (; k < depth; k++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            sums[0][v] += splat(input[k]) * load_weights(panel, k, v, half);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
        floats sum = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
        finish(p, 0, index * PANEL + v * LANES, half ? sum * column_scales(p, panel, v) : sum);
    }
}

INLINE ints splat_bytes(const uint8_t *four) {
    int32_t word;
    memcpy(&word, four, sizeof word);
    return word + (ints){0};
}

INLINE void int8_tile(const product *p, const char *stage, int64_t top, int64_t index,
                      const int rows) {
    const char *panel = panel_at(p->matrix, index);
    const int8_row *inputs[INT8_TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        inputs[i] = (const int8_row *)(stage + (top + i) * staged_row_bytes(p->matrix));
    ints sums[INT8_TILE_ROWS][PANEL_VECTORS] = {0};
    for (int64_t k = 0, depth = round_up(p->matrix->rows, INT8_DEPTH); k < depth; k += 8) {
        const loose_ints *weights = (const loose_ints *)(panel + k * PANEL);
        prefetch(panel + k * PANEL, 8 * PANEL);
        UNROLLED for (int i = 0; i < rows; i++) {
            ints first = splat_bytes(inputs[i]->bytes + k);
            ints second = splat_bytes(inputs[i]->bytes + k + 4);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                sums[i][v] = dot8(sums[i][v], first, weights[v], second, weights[PANEL_VECTORS + v]);
        }
    }
    const loose_ints *column_sums =
        (const loose_ints *)(panel + panel_weight_bytes(p->matrix) + PANEL * sizeof(float));
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            floats sum = __builtin_convertvector(sums[i][v] - inputs[i]->zero * column_sums[v], floats);
            finish(p, top + i, index * PANEL + v * LANES,
                   sum * column_scales(p, panel, v) * inputs[i]->scale);
        }
    }
}

/* Kept out of line, so that each variant gets all the registers. */
static __attribute__((noinline)) void multiply_tile(const product *p, const void *stage,
                                                    int64_t top, int64_t count, int64_t index) {
    const float *input = (const float *)stage + top * p->matrix->rows;
    if (p->matrix->precision == SB_INT8) {
        if (count >= INT8_TILE_ROWS) int8_tile(p, stage, top, index, INT8_TILE_ROWS);
        else for (int i = 0; i < count; i++) int8_tile(p, stage, top + i, index, 1);
    } else if (p->matrix->precision == SB_FLOAT16) {
        float_tile(p, input, top, count, index, TILE_ROWS, 1);
    } else if (count <= 4) {
        float_tile(p, input, top, count, index, 4, 0);
    } else {
        float_tile(p, input, top, count, index, TILE_ROWS, 0);
    }
}

/* With `backwards` set on every other call, the panels that the last call left in the cache
 * are used first. */
static void multiply_staged(const product *p, const sb_view *input, int64_t count, void *stage,
                            int backwards) {
    const sb_matrix *matrix = p->matrix;
    int64_t panels = panel_count(matrix), is_int8 = matrix->precision == SB_INT8;
    if (count == 1 && !is_int8 && input->column_stride == 1) {
        for (int64_t step = 0; step < panels; step++) {
            int64_t index = backwards ? panels - 1 - step : step;
            if (matrix->precision == SB_FLOAT16) float_row(p, input->data, index, 1);
            else float_row(p, input->data, index, 0);
        }
        return;
    }
    if (!is_int8) stage_floats(input, count, matrix->rows, stage);
    for (int64_t row = 0; is_int8 && row < count; row++)
        stage_int8(input->data + row * input->row_stride, matrix->rows,
                   (int8_row *)((char *)stage + row * staged_row_bytes(matrix)));
    int64_t block = BLOCK_BYTES / panel_bytes(matrix) + 1;
    for (int64_t first = 0; first < panels; first += block)
        for (int64_t top = 0; top < count; top += is_int8 ? INT8_TILE_ROWS : TILE_ROWS)
            for (int64_t step = first; step < least(first + block, panels); step++)
                multiply_tile(p, stage, top, count - top, backwards ? panels - 1 - step : step);
}

static int multiply(const sb_matrix *matrix, const sb_view *input, int64_t count,
                    const float *bias, float *out) {
    int64_t most = round_up(STAGED_BYTES / (staged_row_bytes(matrix) + 1) + 1, 60);
    void *stage = allocate_stage(matrix, least(count, most));
    if (!stage) return -1;
    for (int64_t top = 0; top < count; top += most) {
        sb_view rows = *input;
        rows.data += top * input->row_stride;
        product p = {matrix, bias, out + top * matrix->columns, 0, matrix->columns};
        multiply_staged(&p, &rows, least(most, count - top), stage, 0);
    }
    free(stage);
    return 0;
}
