/* Operations on a window that slides over an image: convolution and pooling. */
#pragma once
#include "gemm/multiply.inc"

#define DEPTHWISE_VECTORS 8 /* summed at once, to hide the latency */

typedef struct {
    const sb_window *window;
    const float *input, *filter;
    int32_t pooling;
    const sb_epilogue *epilogue;
    float *out;
} sliding;

INLINE int64_t position_count(const sb_window *w) { return w->rows.count * w->columns.count; }
INLINE int64_t tap_count(const sb_window *w) { return w->rows.size * w->columns.size; }

INLINE int64_t first_tap(sb_axis axis, int64_t at) { return at * axis.stride - axis.before; }

/* Returns NULL in the padding. */
INLINE const float *pixel_at(const sliding *s, int64_t row, int64_t column) {
    const sb_window *w = s->window;
    if (row < 0 || row >= w->rows.length || column < 0 || column >= w->columns.length) return NULL;
    return s->input + (row * w->columns.length + column) * w->channels;
}

/* Lists the pixel under each tap of the window at one position. */
INLINE void find_pixels(const sliding *s, int64_t position, const float **pixels) {
    const sb_axis down = s->window->rows, across = s->window->columns;
    int64_t top = first_tap(down, position / across.count);
    int64_t left = first_tap(across, position % across.count);
    for (int64_t i = 0; i < down.size; i++)
        for (int64_t j = 0; j < across.size; j++)
            *pixels++ = pixel_at(s, top + i * down.dilation, left + j * across.dilation);
}

/* `source` is NULL for zeros. */
INLINE void copy_floats(float *target, const float *source, int64_t count) {
    for (int64_t at = 0, left = count; left > 0; at += LANES, left -= LANES)
        store_some(target + at, left, source ? load_some(source + at, left, 0) : splat(0));
}

/* A row of the product is the patch under the window, so the unfolded image never exists. */
static void read_patch(const void *context, int64_t position, float *patch) {
    const sliding *s = context;
    const sb_axis down = s->window->rows, across = s->window->columns;
    const int64_t channels = s->window->channels, left = first_tap(across, position % across.count);
    /* Neighbouring pixels are copied in one piece. */
    const int is_whole = across.dilation == 1 && left >= 0 && left + across.size <= across.length;
    const int64_t piece = is_whole ? across.size : 1;
    int64_t row = first_tap(down, position / across.count);
    for (int64_t i = 0; i < down.size; i++, row += down.dilation)
        for (int64_t j = 0; j < across.size; j += piece, patch += piece * channels)
            copy_floats(patch, pixel_at(s, row, left + j * across.dilation), piece * channels);
}

static int convolve(sb_pool *pool, const sb_matrix *filter, const sb_window *window,
                    const float *input, const sb_epilogue *epilogue, float *out) {
    sliding s = {window, input};
    row_source patches = {.read = read_patch, .context = &s};
    return multiply_rows(pool, filter, patches, position_count(window), epilogue, out);
}

/* `left` channels remain from `at` on. */
INLINE void convolve_vectors(const sliding *s, const float **pixels, int64_t taps, int64_t channels,
                             int64_t at, int64_t left, float *out, const int vectors) {
    floats sums[DEPTHWISE_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) sums[v] = bias_at(s->epilogue, at + v * LANES, left);
    for (int64_t tap = 0; tap < taps; tap++) {
        if (!pixels[tap]) continue;
        const float *x = pixels[tap] + at, *weights = s->filter + tap * channels + at;
        UNROLLED for (int v = 0; v < vectors; v++)
            sums[v] += load_some(x + v * LANES, left, 0) * load_some(weights + v * LANES, left, 0);
    }
    UNROLLED for (int v = 0; v < vectors; v++) store_some(out + at + v * LANES, left, sums[v]);
}

static void convolve_channels(const void *context, int64_t first, int64_t end, void *pixel_list) {
    const sliding s = *(const sliding *)context;
    const int64_t taps = tap_count(s.window), channels = s.window->channels;
    const float **pixels = pixel_list;
    for (int64_t position = first; position < end; position++) {
        find_pixels(&s, position, pixels);
        float *out = s.out + position * channels;
        int64_t at = 0;
        for (; at + DEPTHWISE_VECTORS * LANES <= channels; at += DEPTHWISE_VECTORS * LANES)
            convolve_vectors(&s, pixels, taps, channels, at, LANES, out, DEPTHWISE_VECTORS);
        for (; at < channels; at += LANES)
            convolve_vectors(&s, pixels, taps, channels, at, channels - at, out, 1);
    }
    finish(s.epilogue, s.out, channels, (block){first, end, 0, channels});
}

static void pool_channels(const void *context, int64_t first, int64_t end, void *pixel_list) {
    const sliding s = *(const sliding *)context;
    const int64_t taps = tap_count(s.window), channels = s.window->channels;
    const float **pixels = pixel_list;
    for (int64_t position = first; position < end; position++) {
        find_pixels(&s, position, pixels);
        for (int64_t at = 0, left = channels; left > 0; at += LANES, left -= LANES) {
            floats sum = {0}, high = splat(-INFINITY);
            float inside = 0;
            for (int64_t tap = 0; tap < taps; tap++) {
                if (!pixels[tap]) continue;
                floats x = load_some(pixels[tap] + at, left, 0);
                sum += x, high = choose(x != x, x, maximum(high, x)), inside++;
            }
            floats result = s.pooling == SB_MAX ? high : sum / inside;
            store_some(s.out + position * channels + at, left, result);
        }
    }
}

static int slide(sb_pool *pool, sb_task *task, const sliding *s) {
    int64_t taps = tap_count(s->window);
    return sb_parallel_for(pool, task, s, position_count(s->window),
                           rows_a_task(s->window->channels), taps * sizeof(float *));
}

static int convolve_depthwise(sb_pool *pool, const float *filter, const sb_window *window,
                              const float *input, const sb_epilogue *epilogue, float *out) {
    return slide(pool, convolve_channels, &(sliding){window, input, filter, 0, epilogue, out});
}

static int pool_window(sb_pool *pool, int32_t pooling, const sb_window *window, const float *input,
                       float *out) {
    return slide(pool, pool_channels, &(sliding){window, input, NULL, pooling, NULL, out});
}
