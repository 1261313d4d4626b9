/* Self-attention on 16-bit integers, which multiply twice as fast as floats. Each lane holds one of
 * a panel of queries, so the running softmax never sums across lanes. Both factors of a product are
 * scaled to Euclidean lengths at which it cannot overflow. */
#pragma once
#include "ops/attention.inc"

#define SHORT_ROWS 4 /* keys, or dimensions of the values, in a tile */
#define SHORT_WORDS 4 /* multiplied in one turn of a tile; zeros pad to that */
#define SHORT_KEYS 128
/* The largest weight in a block of keys is 2^14, so their length is at most 2^17.5. */
#define MAX_WEIGHT 16384.f
#define VALUE_LENGTH 11500.f

/* Rows of integers, with a scale each. Keys are [rows][words], and values [words][rows]. */
typedef struct {
    int32_t *words;
    float *scales;
} short_rows;

typedef struct {
    sb_attention given;
    int64_t key_words, value_rows, blocks; /* a word holds two integers */
    int32_t *heads; /* each head's keys, and then its transposed values block by block */
    short_rows positions;
} short_attention;

/* One thread's memory for a panel of queries. Each array is [rows][PANEL]. */
typedef struct {
    float *queries, *energies, *out, *by_distance;
    int32_t *query_words, *weight_words;
    int vectors; /* that hold queries: all of a panel's, or half of them */
} query_panel;

INLINE int64_t words_for(int64_t shorts) { return round_up(shorts, 2 * SHORT_WORDS) / 2; }

INLINE int64_t short_rows_size(int64_t rows, int64_t words) {
    return round_up(rows, SHORT_ROWS) * (words + 1) + LANES;
}

INLINE short_rows short_rows_at(int32_t *data, int64_t rows, int64_t words) {
    return (short_rows){data, (float *)(data + round_up(rows, SHORT_ROWS) * words + LANES)};
}

INLINE int64_t short_head_size(const short_attention *job) {
    return short_rows_size(key_count(&job->given), job->key_words) +
           job->blocks * short_rows_size(job->value_rows, SHORT_KEYS / 2);
}

INLINE short_rows short_keys(const short_attention *job, int64_t head) {
    int32_t *data = job->heads + head * short_head_size(job);
    return short_rows_at(data, key_count(&job->given), job->key_words);
}

INLINE short_rows short_values(const short_attention *job, int64_t head, int64_t block) {
    int64_t before = short_rows_size(key_count(&job->given), job->key_words) +
                     block * short_rows_size(job->value_rows, SHORT_KEYS / 2);
    return short_rows_at(short_keys(job, head).words + before, job->value_rows, SHORT_KEYS / 2);
}

INLINE ints paired(floats low, floats high) {
    return ((ints)(low + ROUNDER) & 0xffff) | (ints)((unsigneds)(high + ROUNDER) << 16);
}

/* The step of vectors with these sums of squares. The least one keeps underflow harmless. */
INLINE floats short_steps(floats squares, float length) {
    return square_root(squares + 1e-30f) * (1 / length);
}

static void pack_short_keys(const float *keys, int64_t stride, int64_t count, int64_t dim,
                            short_rows out) {
    const int64_t words = words_for(dim);
    for (int64_t key = 0; key < round_up(count, SHORT_ROWS); key++) {
        const float *x = keys + min(key, count - 1) * stride;
        floats squares = {0};
        for (int64_t at = 0; at < dim; at += LANES) {
            floats some = load_some(x + at, dim - at, 0);
            __builtin_prefetch(x + 8 * stride + at);
            __builtin_prefetch(x + dim + at, 0, 2); /* The values come next. */
            squares += some * some;
        }
        out.scales[key] = short_steps(splat(lane_sum(squares)), INT16_LENGTH)[0];
        const float factor = 1 / out.scales[key];
        /* A row's last store may reach into the next row, or into the gap before the scales. */
        for (int64_t at = 0; at < 2 * words; at += LANES) {
            floats rounded = (at < dim ? load_some(x + at, dim - at, 0) : splat(0)) * factor + ROUNDER;
            store_shorts((uint8_t *)(out.words + key * words + at / 2),
                         (ints)rounded - (ints)splat(ROUNDER));
        }
    }
}

/* A word pairs two neighbouring keys. */
static void pack_short_values(const float *values, int64_t stride, int64_t count, int64_t dim,
                              short_rows out) {
    for (int64_t at = 0; at < dim; at += LANES) {
        floats column[SHORT_KEYS], squares = {0};
        for (int64_t key = 0; key < SHORT_KEYS; key++) {
            column[key] = key < count ? load_some(values + key * stride + at, dim - at, 0) : splat(0);
            squares += column[key] * column[key];
        }
        const floats steps = short_steps(squares, VALUE_LENGTH), factors = 1 / steps;
        const int64_t rows = round_up(dim, SHORT_ROWS);
        store_some(out.scales + at, rows - at, steps);
        for (int64_t word = 0; word < SHORT_KEYS / 2; word++) {
            ints pairs = paired(column[2 * word] * factors, column[2 * word + 1] * factors);
            store_some((float *)out.words + word * rows + at, rows - at, (floats)pairs);
        }
    }
}

static void pack_short_heads(const void *context, int64_t first, int64_t end, void *scratch) {
    const short_attention *job = context;
    const sb_attention *a = &job->given;
    for (int64_t head = first, stride = a->heads * head_width(a); head < end; head++) {
        const float *keys = a->input + head * head_width(a) + a->key_dim;
        pack_short_keys(keys, stride, key_count(a), a->key_dim, short_keys(job, head));
        for (int64_t top = 0; top < key_count(a); top += SHORT_KEYS)
            pack_short_values(keys + a->key_dim + top * stride, stride, key_count(a) - top,
                              a->value_dim, short_values(job, head, top / SHORT_KEYS));
    }
}

/* out [rows][PANEL] = kept * out + scales * (left * right), in the first `vectors` of each row.
 * Either `kept` is given, or `highest`, which takes the largest results. */
INLINE void multiply_shorts(short_rows left, int64_t rows, int64_t words, int64_t row_stride,
                            int64_t word_stride, const int32_t *right, const floats *scales,
                            const floats *kept, float *out, floats *highest, const int vectors) {
    for (int64_t top = 0; top < rows; top += SHORT_ROWS, out += SHORT_ROWS * PANEL) {
        ints sums[SHORT_ROWS][PANEL_VECTORS] = {0};
        const int32_t *x = left.words + top * row_stride, *w = right;
        int64_t turns = words / SHORT_WORDS;
        do {
            UNROLLED for (int word = 0; word < SHORT_WORDS; word++, x += word_stride, w += PANEL) {
                UNROLLED for (int i = 0; i < SHORT_ROWS; i++) {
                    ints pair = splat_word((const uint8_t *)(x + i * row_stride));
                    UNROLLED for (int v = 0; v < vectors; v++)
                        sums[i][v] = dot_shorts(sums[i][v], pair, ((const loose_ints *)w)[v]);
                }
            }
        } while (--turns);
        UNROLLED for (int i = 0; i < SHORT_ROWS; i++) {
            UNROLLED for (int v = 0; v < vectors; v++) {
                float *target = out + i * PANEL + v * LANES;
                floats y = __builtin_convertvector(sums[i][v], floats) * left.scales[top + i];
                y = highest ? y * scales[v] : y * scales[v] + load(target) * kept[v];
                store(target, y);
                if (highest) highest[v] = maximum(highest[v], y);
            }
        }
    }
}

#define WITH_VECTORS(q, function, ...)                                     \
    ((q)->vectors == PANEL_VECTORS ? function(__VA_ARGS__, PANEL_VECTORS) \
                                   : function(__VA_ARGS__, PANEL_VECTORS / 2))

/* Keys that pad the last tile repeat the last real one, so they leave `highest` as it is. */
static __attribute__((noinline)) void find_energies(short_rows keys, int64_t count, int64_t words,
                                                    const query_panel *q, const floats *scales,
                                                    float *out, floats *highest) {
    floats high[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++) high[v] = splat(-INFINITY);
    WITH_VECTORS(q, multiply_shorts, keys, count, words, words, 1, q->query_words, scales, NULL, out,
                 high);
    memcpy(highest, high, sizeof high);
}

static __attribute__((noinline)) void add_values(short_rows values, int64_t rows, int64_t keys,
                                                 const query_panel *q, const floats *scales,
                                                 const floats *kept) {
    WITH_VECTORS(q, multiply_shorts, values, rows, words_for(keys), 1, rows, q->weight_words, scales,
                 kept, q->out, NULL);
}

/* Writes the transpose of `from` [rows, columns]. */
static void transpose(const float *from, int64_t from_stride, int64_t rows, int64_t columns,
                      float *to, int64_t to_stride) {
    for (int64_t top = 0; top < rows; top += RUN_WORDS)
        for (int64_t left = 0; left < columns; left += RUN_WORDS) {
            const float *source = from + top * from_stride + left;
            float square[RUN_WORDS * RUN_WORDS], *target = to + left * to_stride + top;
            if (top + RUN_WORDS <= rows && left + RUN_WORDS <= columns) {
                transpose_square(source, from_stride, square);
                for (int i = 0; i < RUN_WORDS; i++)
                    memcpy(target + i * to_stride, square + i * RUN_WORDS, RUN_BYTES);
                continue;
            }
            for (int64_t i = 0; i < min(RUN_WORDS, rows - top); i++)
                for (int64_t j = 0; j < min(RUN_WORDS, columns - left); j++)
                    target[j * to_stride + i] = source[i * from_stride + j];
        }
}

/* Gives `scales` with which the energies are in units of log 2. */
static void pack_short_queries(const short_attention *job, const float *queries, int64_t count,
                               const query_panel *q, floats *scales) {
    const sb_attention *a = &job->given;
    memset(q->queries, 0, 2 * job->key_words * PANEL * sizeof(float));
    transpose(queries, a->heads * head_width(a), count, a->key_dim, q->queries, PANEL);
    for (int v = 0; v < q->vectors; v++) {
        const float *x = q->queries + v * LANES;
        floats squares = {0};
        for (int64_t at = 0; at < a->key_dim; at++)
            squares += load(x + at * PANEL) * load(x + at * PANEL);
        const floats steps = short_steps(squares, INT16_LENGTH), factors = 1 / steps;
        for (int64_t word = 0; word < job->key_words; word++, x += 2 * PANEL)
            ((loose_ints *)(q->query_words + word * PANEL))[v] =
                paired(load(x) * factors, load(x + PANEL) * factors);
        scales[v] = steps * (LOG2_E / sqrtf(a->key_dim));
    }
}

/* Moves each lane of `by_distance` down by its number, as its query lies that much later. One row
 * then holds what a key adds for a whole vector of queries. The first and last distance repeat. */
static void skew_positions(const query_panel *q, int64_t distances) {
    for (float *table = q->by_distance; table < q->by_distance + q->vectors * LANES; table += LANES) {
        for (int64_t row = distances; row < distances + LANES; row++)
            store(table + row * PANEL, load(table + (distances - 1) * PANEL));
        for (int shift = 1; shift < LANES; shift *= 2) {
            const ints moves = (lane_numbers() & shift) != 0;
            for (int64_t row = distances + LANES - 1; row > 0; row--) {
                floats earlier = load(table + max(row - shift, 0) * PANEL);
                store(table + row * PANEL, choose(moves, earlier, load(table + row * PANEL)));
            }
        }
    }
}

/* `ahead` is how far the first key is ahead of the first query. */
static void add_positions(const sb_attention *a, const query_panel *q, int64_t ahead, int64_t keys,
                          floats *highest) {
    const int64_t last = distance_count(a) + LANES - 1, clipping = a->clipping;
    for (int v = 0; v < q->vectors; v++) {
        float *energies = q->energies + v * LANES;
        const float *table = q->by_distance + v * LANES;
        floats high = splat(-INFINITY);
        for (int64_t key = 0; key < keys; key++, energies += PANEL) {
            const int64_t distance = ahead + key + clipping - v * LANES; /* of the first lane */
            floats sum = load(energies) + load(table + min(max(distance, 0), last) * PANEL);
            store(energies, sum);
            high = maximum(high, sum);
        }
        highest[v] = high;
    }
}

/* Of a block's keys, those from `first_filler` on are fillers. */
static void weigh_fillers(const sb_attention *a, const query_panel *q, int64_t first_filler,
                          int64_t keys, floats *highest) {
    const float filler_energy = log2f(a->filler_weight);
    for (int v = 0; v < q->vectors; v++) {
        float *energies = q->energies + v * LANES;
        floats high = splat(-INFINITY);
        for (int64_t key = 0; key < keys; key++, energies += PANEL) {
            if (key >= first_filler) store(energies, load(energies) + filler_energy);
            high = maximum(high, load(energies));
        }
        highest[v] = high;
    }
}

/* Turns one vector of the queries' energies into weights, and returns their sums. */
INLINE floats weigh_short_keys(const query_panel *q, int v, int64_t keys, floats highest) {
    const float *energies = q->energies + v * LANES;
    loose_ints *words = (loose_ints *)q->weight_words + v;
    floats sum = {0};
    for (int64_t key = 0; key < keys; key += 2, energies += 2 * PANEL, words += PANEL_VECTORS) {
        floats even = rough_power_of_two(load(energies) - highest);
        floats odd = key + 1 < keys ? rough_power_of_two(load(energies + PANEL) - highest) : splat(0);
        *words = paired(even * MAX_WEIGHT, odd * MAX_WEIGHT);
        sum += even + odd;
    }
    return sum * MAX_WEIGHT;
}

/* Rows so far apart that the hardware does not foresee them. */
INLINE void fetch_rows(const float *first, int64_t stride, int64_t width) {
    for (int row = 0; row < LANES; row++)
        for (int64_t at = 0; at < width; at += LINE) __builtin_prefetch(first + row * stride + at, 0, 2);
}

static void attend_panel(const short_attention *job, int64_t head, int64_t top, query_panel *q) {
    const sb_attention *a = &job->given;
    const int64_t count = min(PANEL, a->frames - top), words = job->key_words;
    const short_rows keys = short_keys(job, head);
    floats scales[PANEL_VECTORS], highest[PANEL_VECTORS], total[PANEL_VECTORS] = {0};
    floats own_highest[PANEL_VECTORS], share[PANEL_VECTORS], kept[PANEL_VECTORS];
    q->vectors = count > PANEL / 2 ? PANEL_VECTORS : PANEL_VECTORS / 2;
    const int64_t stride = a->heads * head_width(a), out_stride = a->heads * a->value_dim;
    const float *queries = a->input + top * stride + head * head_width(a);
    float *out = a->out + top * out_stride + head * a->value_dim;
    pack_short_queries(job, queries, count, q, scales);
    if (a->positions) {
        find_energies(job->positions, distance_count(a), words, q, scales, q->by_distance, highest);
        skew_positions(q, distance_count(a));
    }
    memset(q->out, 0, job->value_rows * PANEL * sizeof(float));
    for (int64_t first = 0; first < key_count(a); first += SHORT_KEYS) {
        const int64_t size = min(SHORT_KEYS, key_count(a) - first);
        const short_rows block = {keys.words + first * words, keys.scales + first};
        find_energies(block, size, words, q, scales, q->energies, own_highest);
        if (a->positions) add_positions(a, q, first - top, size, own_highest);
        if (first + size > a->frames) weigh_fillers(a, q, a->frames - first, size, own_highest);
        for (int v = 0; v < q->vectors; v++) {
            if (first == 0) fetch_rows(out + v * LANES * out_stride, out_stride, a->value_dim);
            if (first + size == key_count(a))
                fetch_rows(queries + (PANEL + v * LANES) * stride, stride, a->key_dim);
            floats before = first ? highest[v] : own_highest[v];
            highest[v] = maximum(before, own_highest[v]);
            kept[v] = power_of_two(before - highest[v]);
            share[v] = power_of_two(own_highest[v] - highest[v]);
            total[v] = total[v] * kept[v] + weigh_short_keys(q, v, size, own_highest[v]) * share[v];
        }
        add_values(short_values(job, head, first / SHORT_KEYS), job->value_rows, size, q, share, kept);
    }
    for (int v = 0; v < q->vectors; v++) {
        const floats factor = 1 / total[v];
        for (float *x = q->out + v * LANES; x < q->out + a->value_dim * PANEL; x += PANEL)
            store(x, load(x) * factor);
    }
    transpose(q->out, PANEL, a->value_dim, count, out, out_stride);
}

INLINE int64_t query_panel_rows(const short_attention *job) {
    return 3 * job->key_words + SHORT_KEYS * 3 / 2 + job->value_rows +
           distance_count(&job->given) + LANES;
}

static void attend_panels(const void *context, int64_t first, int64_t end, void *scratch) {
    const short_attention *job = context;
    query_panel q = {.query_words = scratch};
    q.weight_words = q.query_words + job->key_words * PANEL;
    q.queries = (float *)(q.weight_words + SHORT_KEYS / 2 * PANEL);
    q.energies = q.queries + 2 * job->key_words * PANEL;
    q.out = q.energies + SHORT_KEYS * PANEL;
    q.by_distance = q.out + job->value_rows * PANEL;
    const int64_t panels = round_up(job->given.frames, PANEL) / PANEL;
    for (int64_t task = first; task < end; task++)
        attend_panel(job, task / panels, task % panels * PANEL, &q);
}

static int attend_in_shorts(sb_pool *pool, const sb_attention *a) {
    short_attention job = {.given = *a,
                           .key_words = words_for(a->key_dim),
                           .value_rows = round_up(a->value_dim, SHORT_ROWS),
                           .blocks = round_up(key_count(a), SHORT_KEYS) / SHORT_KEYS};
    const int64_t size = a->heads * short_head_size(&job), distances = distance_count(a);
    job.heads = malloc((size + short_rows_size(distances, job.key_words)) * sizeof(int32_t));
    if (!job.heads) return -1;
    job.positions = short_rows_at(job.heads + size, distances, job.key_words);
    if (a->positions) pack_short_keys(a->positions, a->key_dim, distances, a->key_dim, job.positions);
    sb_parallel_for(pool, pack_short_heads, &job, a->heads, 1, 0);
    int status = sb_parallel_for(pool, attend_panels, &job, a->heads * round_up(a->frames, PANEL) / PANEL,
                                 1, query_panel_rows(&job) * PANEL * sizeof(float));
    free(job.heads);
    return status;
}

static int attend(sb_pool *pool, const sb_attention *a) {
    if (a->frames == 0) return 0;
    return a->may_round && !a->is_causal ? attend_in_shorts(pool, a) : attend_in_floats(pool, a);
}
