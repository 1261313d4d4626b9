/* SB_INT8_ROTATED. A few features of a transformer are far larger than the rest, and would take all
 * of a row's levels. So input rows and weight columns both get random signs and a Walsh-Hadamard
 * transform, which keeps their dot product and spreads the outliers (Ashkboos and others, 2024). */
#pragma once
#include "gemm/pack_inputs.inc"

#define RUN_VECTORS (RUN_BYTES / LANES)
#define MAX_ROTATED_RUNS 4
/* Without VNNI, these bound the Euclidean length of each half of a run. With sqrt(32) / 2 more for
 * rounding, their product fits a 16-bit sum. The sum starts at minus what ROTATED_ZERO adds to it,
 * and may wrap around on its way. */
#define INPUT_HALF_RUN_LENGTH 145.f
#define WEIGHT_HALF_RUN_LENGTH 218.f
#define MIN_DAMPING 1e-3f

INLINE int64_t padded_depth(const sb_matrix *matrix) { return round_up(matrix->rows, RUN_BYTES); }

INLINE float *input_factors(const sb_matrix *matrix) {
    return (float *)panel_at(matrix, panel_count(matrix));
}

/* The size of the transform that holds position `at`. */
INLINE int64_t rotated_size(int64_t at, int64_t depth) {
    int64_t size = MAX_ROTATED_RUNS * RUN_BYTES;
    while (at / size * size + size > depth) size /= 2;
    return size;
}

INLINE void butterflies(floats *x, const int count) {
    UNROLLED for (int distance = 1; distance < count; distance *= 2) {
        UNROLLED for (int i = 0; i < count; i++) {
            if (i & distance) continue;
            floats sum = x[i] + x[i + distance];
            x[i + distance] = x[i] - x[i + distance];
            x[i] = sum;
        }
    }
}

INLINE void rotate_run(const float *values, const float *factors, int64_t count, float *out) {
    floats x[RUN_VECTORS];
    UNROLLED for (int v = 0; v < RUN_VECTORS; v++) {
        int at = v * LANES;
        x[v] = at < count ? load_some(values + at, count - at, 0) * load(factors + at) : splat(0);
        UNROLLED for (int distance = 1; distance < LANES; distance *= 2) {
            floats signs = choose((lane_numbers() & distance) != 0, splat(-1), splat(1));
            x[v] = x[v] * signs + swapped(x[v], distance);
        }
    }
    butterflies(x, RUN_VECTORS);
    UNROLLED for (int v = 0; v < RUN_VECTORS; v++) store(out + v * LANES, x[v]);
}

/* Ends a transform over `runs` runs. Returns the largest magnitudes. */
INLINE floats mix_runs(float *values, const int runs) {
    floats largest = {0};
    for (int at = 0; at < RUN_BYTES; at += LANES) {
        floats x[MAX_ROTATED_RUNS];
        UNROLLED for (int i = 0; i < runs; i++) x[i] = load(values + i * RUN_BYTES + at);
        butterflies(x, runs);
        floats own = magnitude(x[0]);
        UNROLLED for (int i = 0; i < runs; i++) {
            store(values + i * RUN_BYTES + at, x[i]);
            if (i) own = maximum(own, magnitude(x[i]));
        }
        largest = maximum(largest, own);
    }
    return largest;
}

/* Writes the transform of values * factors, padded to whole runs, and returns its largest
 * magnitude. `later` is fetched meanwhile. */
static float rotate(const float *values, const float *later, const float *factors, int64_t count,
                    float *out) {
    const int64_t depth = round_up(count, RUN_BYTES);
    for (int64_t at = 0; at < depth; at += RUN_BYTES) {
        UNROLLED for (int line = 0; line < RUN_BYTES; line += LINE)
            __builtin_prefetch(later + at + line);
        if (at + RUN_BYTES <= count) rotate_run(values + at, factors + at, RUN_BYTES, out + at);
        else rotate_run(values + at, factors + at, count - at, out + at);
    }
    floats largest = {0};
    int64_t at = 0;
    UNROLLED for (int runs = MAX_ROTATED_RUNS; runs > 0; runs /= 2) {
        for (; at + runs * RUN_BYTES <= depth; at += runs * RUN_BYTES)
            largest = maximum(largest, mix_runs(out + at, runs));
    }
    return lane_max(largest);
}

/* Returns the least step at which the values keep both limits; NaN unless all are finite. */
static float level_step(const float *values, int64_t depth, float largest, float max_level,
                        float half_run_length) {
    const float factor = 1 / (largest + 1e-30f); /* Large values' squares would overflow. */
    float nan_if_not_finite = 0; /* The transform has spread such a value over whole runs. */
    for (int64_t run = 0; run < depth; run += RUN_BYTES) nan_if_not_finite += values[run] * 0;
    if (!BYTES_SUM_IN_SHORTS) return largest * (1 / max_level) + nan_if_not_finite;
    floats longest = {0};
    for (int64_t run = 0; run < depth; run += RUN_BYTES) {
        floats squares = {0};
        UNROLLED for (int at = 0; at < RUN_BYTES; at += LANES) {
            floats x = load(values + run + at) * factor;
            squares += x * x;
        }
        /* A half has the first two bytes of each word, or the last two. */
        UNROLLED for (int distance = 1; distance < LANES; distance *= 2) {
            if (distance != 2) squares += swapped(squares, distance);
        }
        longest = maximum(longest, squares);
    }
    float by_length = sqrtf(lane_max(longest)) / half_run_length;
    return largest * fmaxf(1 / max_level, by_length) + nan_if_not_finite;
}

INLINE float inverse_step(float step) { return step > 1e-30f && isfinite(step) ? 1 / step : 0; }

/* Packs up to TILE_ROWS rows. `scratch` takes padded_depth() floats. */
static void pack_rotated_inputs(const sb_matrix *matrix, const float *rows, int64_t count,
                                input_tile *tile, float *scratch) {
    const int64_t width = matrix->rows, depth = padded_depth(matrix);
    if (count < TILE_ROWS) memset(tile, 0, input_tile_bytes(matrix));
    for (int64_t row = 0; row < count; row++, rows += width) {
        float largest = rotate(rows, rows + width, input_factors(matrix), width, scratch);
        float step = level_step(scratch, depth, largest, ROTATED_ZERO - 1, INPUT_HALF_RUN_LENGTH);
        const float factor = inverse_step(step);
        tile->rows[row].scale = step;
        for (int64_t run = 0; run < depth / RUN_BYTES; run++) {
            ints levels[RUN_VECTORS];
            UNROLLED for (int v = 0; v < RUN_VECTORS; v++) {
                floats x = load(scratch + run * RUN_BYTES + v * LANES);
                levels[v] = __builtin_convertvector(x * factor + (ROTATED_ZERO + 0.5f), ints);
                levels[v] ^= INT8_INPUT_SHIFT;
            }
            UNROLLED for (int v = 0; v < RUN_VECTORS; v += 4)
                store_four_as_bytes(tile->runs[run][row] + v * LANES, levels + v);
        }
    }
}

/* Training answers a large input with small weights. So an input whose weights are smaller than
 * the average is damped, and its weights grow by as much. */
static void choose_factors(const sb_matrix *matrix, const sb_view *weights, float *of_weights) {
    float *of_inputs = input_factors(matrix), mean = 0;
    memset(of_inputs, 0, padded_depth(matrix) * sizeof(float));
    for (int64_t row = 0; row < matrix->rows; row++) {
        floats squares = {0};
        for (int64_t first = 0; first < matrix->columns; first += PANEL) {
            float values[PANEL];
            read_panel_row(weights, row, first, min(PANEL, matrix->columns - first), values);
            for (int at = 0; at < PANEL; at += LANES) squares += load(values + at) * load(values + at);
        }
        of_inputs[row] = sqrtf(lane_sum(squares));
        mean += of_inputs[row] / matrix->rows;
    }
    uint32_t random = 1;
    for (int64_t row = 0; row < padded_depth(matrix); row++) {
        random = random * 1664525 + 1013904223;
        float unit = (random >> 31 ? -1 : 1) / sqrtf(rotated_size(row, padded_depth(matrix)));
        float damping = of_inputs[row] < mean ? fmaxf(of_inputs[row] / mean, MIN_DAMPING) : 1;
        of_inputs[row] = unit * damping;
        of_weights[row] = unit / damping;
    }
}

/* Quantises a rotated column into place `j` of a panel. */
static void put_rotated_column(const sb_matrix *matrix, const float *column, float largest,
                               char *panel, int j) {
    float *scales = (float *)(panel + panel_weight_bytes(matrix));
    int32_t *sums = (int32_t *)(scales + PANEL);
    scales[j] = level_step(column, padded_depth(matrix), largest, 127, WEIGHT_HALF_RUN_LENGTH);
    const float factor = inverse_step(scales[j]);
    for (int64_t run = 0; factor && run < run_count(matrix); run++, column += RUN_BYTES) {
        int8_t levels[RUN_BYTES];
        int32_t halves[2] = {0};
        for (int at = 0; at < RUN_BYTES; at++)
            levels[at] = (int32_t)(column[at] * factor + ROUNDER - ROUNDER);
        for (int word = 0; word < RUN_WORDS; word++) {
            const int8_t *bytes = levels + 4 * word;
            memcpy(panel + ((run * RUN_WORDS + word) * PANEL + j) * 4, bytes, 4);
            halves[0] += bytes[0] + bytes[1];
            halves[1] += bytes[2] + bytes[3];
        }
        sums[j] += halves[0] + halves[1];
        for (int half = 0; BYTES_SUM_IN_SHORTS && half < 2; half++)
            ((uint16_t *)run_starts(matrix, panel))[(run * PANEL + j) * 2 + half] =
                -ROTATED_ZERO * halves[half];
    }
}

static int pack_rotated_weights(const sb_matrix *matrix, const sb_view *weights) {
    const int64_t stride = padded_depth(matrix) + LINE; /* so that columns share no cache sets */
    float *columns = malloc((PANEL + 2) * stride * sizeof(float));
    if (!columns) return -1;
    float *factors = columns + PANEL * stride, *rotated = factors + stride;
    choose_factors(matrix, weights, factors);
    for (int64_t panel = 0; panel < panel_count(matrix); panel++) {
        const int64_t first = panel * PANEL, count = min(PANEL, matrix->columns - first);
        for (int64_t row = 0; row < matrix->rows; row++) {
            float values[PANEL];
            read_panel_row(weights, row, first, count, values);
            for (int j = 0; j < PANEL; j++) columns[j * stride + row] = values[j];
        }
        memset(panel_at(matrix, panel), 0, panel_bytes(matrix));
        for (int j = 0; j < count; j++) {
            float largest = rotate(columns + j * stride, columns, factors, matrix->rows, rotated);
            put_rotated_column(matrix, rotated, largest, panel_at(matrix, panel), j);
        }
    }
    free(columns);
    return 0;
}

static int pack(const sb_matrix *matrix, const sb_view *weights) {
    if (matrix->precision == SB_INT8_ROTATED) return pack_rotated_weights(matrix, weights);
    pack_weights(matrix, weights);
    return 0;
}
