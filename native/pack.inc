/* Packs weights into panels of PANEL columns:
 *   float32, float16  [rows][PANEL]
 *   int8              [rows / 4][PANEL][4], with rows padded to a multiple of INT8_DEPTH
 * followed by float scales [PANEL] and int32 sums [PANEL] of the stored weights. */
#define PANEL (PANEL_VECTORS * LANES)
#define INT8_DEPTH 16
#define FLOAT16_WEIGHT_MAX 1024.f /* Scaled to this, no weight overflows and few underflow. */

INLINE int64_t panel_weight_bytes(const sb_matrix *matrix) {
    if (matrix->precision == SB_INT8) return round_up(matrix->rows, INT8_DEPTH) * PANEL;
    return matrix->rows * PANEL * (matrix->precision == SB_FLOAT16 ? 2 : 4);
}

INLINE int64_t panel_bytes(const sb_matrix *matrix) {
    return round_up(panel_weight_bytes(matrix) + 8 * PANEL, 64);
}

INLINE int64_t panel_count(const sb_matrix *matrix) {
    return round_up(matrix->columns, PANEL) / PANEL;
}

INLINE char *panel_at(const sb_matrix *matrix, int64_t panel) {
    return (char *)matrix->data + panel * panel_bytes(matrix);
}

static int64_t packed_bytes(const sb_matrix *matrix) {
    return panel_count(matrix) * panel_bytes(matrix);
}

INLINE void read_panel_row(const sb_view *weights, int64_t row, int64_t first, int64_t count,
                           float *values) {
    const float *source = weights->data + row * weights->row_stride + first * weights->column_stride;
    if (weights->column_stride == 1 && count == PANEL) {
        memcpy(values, source, PANEL * sizeof(float));
        return;
    }
    for (int j = 0; j < PANEL; j++) values[j] = j < count ? source[j * weights->column_stride] : 0;
}

INLINE uint16_t to_half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t magnitude = (int32_t)(((bits & 0x7fffffff) + 0x1000) >> 13) - (112 << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | (magnitude < 1 << 10 ? 0 : magnitude));
}

static void pack_float32(const sb_matrix *matrix, const sb_view *weights) {
    /* A few rows at a time, so that the source is read about in order. */
    for (int64_t top = 0; top < matrix->rows; top += 16)
        for (int64_t panel = 0; panel < panel_count(matrix); panel++) {
            int64_t first = panel * PANEL, count = least(PANEL, matrix->columns - first);
            float *target = (float *)panel_at(matrix, panel);
            for (int64_t row = top; row < least(top + 16, matrix->rows); row++)
                read_panel_row(weights, row, first, count, target + row * PANEL);
        }
}

static void pack_scaled_panel(const sb_matrix *matrix, const sb_view *weights, int64_t panel) {
    int64_t first = panel * PANEL, count = least(PANEL, matrix->columns - first);
    char *target = panel_at(matrix, panel);
    memset(target, 0, panel_bytes(matrix));
    float *scales = (float *)(target + panel_weight_bytes(matrix));
    int32_t *sums = (int32_t *)(scales + PANEL);
    float values[PANEL], largest[PANEL] = {0}, nan_if_not_finite[PANEL] = {0}, factors[PANEL];
    for (int64_t row = 0; row < matrix->rows; row++) {
        read_panel_row(weights, row, first, count, values);
        for (int j = 0; j < PANEL; j++) {
            largest[j] = fabsf(values[j]) > largest[j] ? fabsf(values[j]) : largest[j];
            nan_if_not_finite[j] += values[j] * 0;
        }
    }
    float range = matrix->precision == SB_INT8 ? INT8_WEIGHT_MAX : FLOAT16_WEIGHT_MAX;
    for (int j = 0; j < PANEL; j++) {
        scales[j] = largest[j] / range + nan_if_not_finite[j];
        factors[j] = largest[j] > 1e-30f ? range / largest[j] : 0;
    }
    for (int64_t row = 0; row < matrix->rows; row++) {
        read_panel_row(weights, row, first, count, values);
        for (int j = 0; j < PANEL; j++) values[j] = isnan(scales[j]) ? 0 : values[j] * factors[j];
        if (matrix->precision == SB_FLOAT16) {
            for (int j = 0; j < PANEL; j++) ((uint16_t *)target)[row * PANEL + j] = to_half(values[j]);
            continue;
        }
        for (int j = 0; j < PANEL; j++) {
            int8_t stored = (int8_t)(values[j] + ROUNDER - ROUNDER);
            ((int8_t *)target)[(row / 4 * PANEL + j) * 4 + row % 4] = stored;
            sums[j] += stored;
        }
    }
}

static void pack(const sb_matrix *matrix, const sb_view *weights) {
    if (matrix->precision == SB_FLOAT32) {
        pack_float32(matrix, weights);
        return;
    }
    for (int64_t panel = 0; panel < panel_count(matrix); panel++)
        pack_scaled_panel(matrix, weights, panel);
}
