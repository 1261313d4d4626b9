/* Copies input rows into the form that the tiles read. Floats are interleaved as
 * [depth][TILE_ROWS]. For an integer matrix each row is quantised with a scale of its own. */
typedef struct {
    float scale;
    int32_t zero; /* the level that stands for 0 */
    uint8_t padding[56], bytes[];
} integer_row;

INLINE int64_t staged_row_bytes(const sb_matrix *matrix) {
    if (matrix->precision == SB_FLOAT32) return matrix->rows * (int64_t)sizeof(float);
    int64_t bytes = round_up(matrix->rows, 64) * (matrix->precision == SB_INT8 ? 1 : 2);
    return (int64_t)sizeof(integer_row) + bytes;
}

static void *allocate_stage(const sb_matrix *matrix, int64_t count) {
    int64_t bytes = round_up(count, TILE_ROWS) * staged_row_bytes(matrix);
    return aligned_alloc(64, round_up(bytes + 1, 64));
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

static void stage_integers(const float *values, int64_t depth, int is_int8, integer_row *row) {
    floats low = {0}, high = {0}, nan_if_not_finite = {0}, squares = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0);
        low = at_most(low, x), high = at_least(high, x), nan_if_not_finite += x * 0;
    }
    float below = lane_max(-low), range = lane_max(high) + below;
    /* Divided by the range first, because large values' squares overflow. */
    for (int64_t k = 0; !is_int8 && k < depth; k += LANES) {
        floats x = load_some(values + k, depth - k, 0) * (1 / (range + 1e-30f));
        squares += x * x;
    }
    row->scale = range * (is_int8 ? 1.f / INT8_INPUT_MAX : sqrtf(lane_sum(squares)) / INT16_LENGTH);
    row->scale += lane_sum(nan_if_not_finite);
    row->zero = 0;
    memset(row->bytes, 0, round_up(depth, 64) * (is_int8 ? 1 : 2));
    if (!(row->scale > 1e-30f && isfinite(row->scale))) return;
    float factor = 1 / row->scale;
    if (!is_int8) {
        int16_t *restrict shorts = (int16_t *)row->bytes;
        for (int64_t k = 0; k < depth; k++)
            shorts[k] = (int16_t)(int32_t)(values[k] * factor + ROUNDER - ROUNDER);
        return;
    }
    float zero = below * factor + ROUNDER - ROUNDER;
    row->zero = (int32_t)zero;
    uint8_t *restrict bytes = row->bytes;
    for (int64_t k = 0; k < depth; k++) {
        int32_t level = (int32_t)(values[k] * factor + (zero + 0.5f));
        bytes[k] = (uint8_t)(level < 0 ? 0 : level > INT8_INPUT_MAX ? INT8_INPUT_MAX : level);
    }
}
