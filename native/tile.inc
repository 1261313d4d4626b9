/* Tiles of a matrix product: a few input rows by one panel, in registers over the whole depth. */
#define PREFETCH_BYTES 2048

typedef struct {
    const sb_matrix *matrix;
    const float *addend; /* added to the product; may be NULL, or the output itself */
    float *out;
    int64_t addend_stride, out_stride;
} product;

INLINE void finish(const product *p, int64_t row, int64_t column, floats value) {
    int64_t count = p->matrix->columns - column;
    if (count <= 0) return;
    if (p->addend) value += load_some(p->addend + row * p->addend_stride + column, count, 0);
    store_some(p->out + row * p->out_stride + column, count, value);
}

INLINE void prefetch_weights(const void *weights, const int bytes) {
    UNROLLED for (int line = 0; line < bytes; line += 64)
        __builtin_prefetch((const char *)weights + PREFETCH_BYTES + line);
}

INLINE void prefetch_output(const product *p, int64_t top, int64_t index, const int rows) {
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int column = 0; column <= PANEL; column += 16)
            __builtin_prefetch(p->out + (top + i) * p->out_stride + index * PANEL + column, 1);
    }
}

/* Computes `rows` rows, and stores the first `count`. */
INLINE void float_tile(const product *p, const float *stage, int64_t top, int64_t count,
                       int64_t index, const int rows) {
    int64_t depth = p->matrix->rows;
    const float *panel = (const float *)panel_at(p->matrix, index), *input = stage + top * depth;
    floats sums[TILE_ROWS][PANEL_VECTORS] = {0};
    prefetch_output(p, top, index, rows);
    PRAGMA(GCC unroll 4) for (int64_t k = 0; k < depth; k++) {
        floats weights[PANEL_VECTORS];
        prefetch_weights(panel + k * PANEL, 4 * PANEL);
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            weights[v] = load(panel + k * PANEL + v * LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            floats x = splat(input[k * TILE_ROWS + i]);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[i][v] += x * weights[v];
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            if (i < count) finish(p, top + i, index * PANEL + v * LANES, sums[i][v]);
    }
}

/* One row is bound by the weights' bandwidth; four partial sums hide the adder's latency. */
INLINE void float_row(const product *p, const float *input, int64_t index) {
    const float *panel = (const float *)panel_at(p->matrix, index);
    floats sums[4][PANEL_VECTORS] = {0};
    int64_t k = 0, depth = p->matrix->rows;
    for (; k + 4 <= depth; k += 4) {
        prefetch_weights(panel + k * PANEL, 16 * PANEL);
        UNROLLED for (int i = 0; i < 4; i++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                sums[i][v] += splat(input[k + i]) * load(panel + (k + i) * PANEL + v * LANES);
        }
    }
    for (; k < depth; k++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            sums[0][v] += splat(input[k]) * load(panel + k * PANEL + v * LANES);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
        finish(p, 0, index * PANEL + v * LANES, sums[0][v] + sums[1][v] + (sums[2][v] + sums[3][v]));
}

INLINE void integer_tile(const product *p, const char *stage, int64_t top, int64_t index,
                         const int rows, const int is_int8) {
    const char *panel = panel_at(p->matrix, index);
    const integer_row *inputs[TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        inputs[i] = (const integer_row *)(stage + (top + i) * staged_row_bytes(p->matrix));
    ints sums[TILE_ROWS][PANEL_VECTORS] = {0};
    int64_t row_bytes = panel_weight_bytes(p->matrix) / PANEL;
    const int in_shorts = is_int8 && BYTES_SUM_IN_SHORTS;
    prefetch_output(p, top, index, rows);
    for (int64_t run = 0; run < row_bytes; run += INTEGER_DEPTH) {
        ints pairs[TILE_ROWS][PANEL_VECTORS] = {0};
        UNROLLED for (int64_t at = run; at < run + INTEGER_DEPTH; at += 4) {
            ints weights[PANEL_VECTORS];
            prefetch_weights(panel + at * PANEL, 4 * PANEL);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
                weights[v] = ((const loose_ints *)(panel + at * PANEL))[v];
            UNROLLED for (int i = 0; i < rows; i++) {
                ints x = splat_word(inputs[i]->bytes + at);
                UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                    if (in_shorts) pairs[i][v] = dot_bytes(pairs[i][v], x, weights[v]);
                    else if (is_int8) sums[i][v] = dot_bytes(sums[i][v], x, weights[v]);
                    else sums[i][v] = dot_shorts(sums[i][v], x, weights[v]);
                }
            }
        }
        UNROLLED for (int i = 0; i < rows * in_shorts; i++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[i][v] += widen(pairs[i][v]);
        }
    }
    const float *scales = (const float *)(panel + row_bytes * PANEL);
    const loose_ints *column_sums = (const loose_ints *)(scales + PANEL);
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            ints exact = sums[i][v] - inputs[i]->zero * column_sums[v];
            floats sum = __builtin_convertvector(exact, floats) * load(scales + v * LANES);
            finish(p, top + i, index * PANEL + v * LANES, sum * inputs[i]->scale);
        }
    }
}
