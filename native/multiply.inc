/* Matrix products: a block of panels that fits the second-level cache meets all input rows. */
#define BLOCK_BYTES (192 * 1024)
#define STAGED_BYTES (4 * 1024 * 1024)
#define WHOLE_TILES 60 /* a multiple of every tile's rows */

/* Kept out of line, so that each variant gets all the registers. */
static __attribute__((noinline)) void multiply_tile(const product *p, const void *stage,
                                                    int64_t top, int64_t count, int64_t index) {
    int precision = p->matrix->precision, is_whole = count >= INTEGER_TILE_ROWS;
    if (precision == SB_FLOAT32) {
        if (count <= 4) float_tile(p, stage, top, count, index, 4);
        else float_tile(p, stage, top, count, index, TILE_ROWS);
    } else if (precision == SB_INT8) {
        if (is_whole) integer_tile(p, stage, top, index, INTEGER_TILE_ROWS, 1);
        else for (int i = 0; i < count; i++) integer_tile(p, stage, top + i, index, 1, 1);
    } else {
        if (is_whole) integer_tile(p, stage, top, index, INTEGER_TILE_ROWS, 0);
        else for (int i = 0; i < count; i++) integer_tile(p, stage, top + i, index, 1, 0);
    }
}

/* With `backwards` set on every other call, the panels that the last call left in the cache
 * are used first. */
static void multiply_staged(const product *p, const sb_view *input, int64_t count, void *stage,
                            int backwards) {
    const sb_matrix *matrix = p->matrix;
    int64_t panels = panel_count(matrix), is_float = matrix->precision == SB_FLOAT32;
    if (is_float && count == 1 && input->column_stride == 1) {
        for (int64_t step = 0; step < panels; step++)
            float_row(p, input->data, backwards ? panels - 1 - step : step);
        return;
    }
    if (is_float) stage_floats(input, count, matrix->rows, stage);
    for (int64_t row = 0; !is_float && row < count; row++)
        stage_integers(input->data + row * input->row_stride, matrix->rows,
                       matrix->precision == SB_INT8,
                       (integer_row *)((char *)stage + row * staged_row_bytes(matrix)));
    int64_t block = BLOCK_BYTES / panel_bytes(matrix) + 1;
    for (int64_t first = 0; first < panels; first += block)
        for (int64_t top = 0; top < count; top += is_float ? TILE_ROWS : INTEGER_TILE_ROWS)
            for (int64_t step = first; step < least(first + block, panels); step++)
                multiply_tile(p, stage, top, count - top, backwards ? panels - 1 - step : step);
}

static int multiply(const sb_matrix *matrix, const sb_view *input, int64_t count,
                    const float *bias, float *out) {
    int64_t most = round_up(STAGED_BYTES / (staged_row_bytes(matrix) + 1) + 1, WHOLE_TILES);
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
