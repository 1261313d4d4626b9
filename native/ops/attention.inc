/* Self-attention in tiles. A block of queries meets one block of keys after the other, and keeps
 * a running softmax (Milakov and Gimelshein, 2018), so no table of all pairs exists. */
#pragma once
#include "gemm/panel_product.inc"

#define QUERY_BLOCK 48
#define KEY_BLOCK 512

typedef struct {
    sb_attention given;
    char *packed;        /* each head's transposed keys, and its values */
    sb_matrix positions; /* transposed */
} attention;

/* One block of one head's queries. Energies are in units of log 2. */
typedef struct {
    int64_t top, rows;
    panels queries, energies;
    panels by_distance; /* row-major, each row with LANES copies of its ends around it */
    panels out;         /* the weighted sum so far */
    float highest[QUERY_BLOCK], total[QUERY_BLOCK]; /* of the energies, and of the weights */
} query_block;

INLINE int64_t head_width(const sb_attention *a) { return 2 * a->key_dim + a->value_dim; }
INLINE int64_t key_count(const sb_attention *a) { return a->frames + a->fillers; }
INLINE int64_t distance_count(const sb_attention *a) { return 2 * a->clipping + 1; }

INLINE sb_matrix float_matrix(int64_t rows, int64_t columns, void *data) {
    return (sb_matrix){.precision = SB_FLOAT32, .rows = rows, .columns = columns, .data = data};
}

INLINE int64_t float_matrix_bytes(int64_t rows, int64_t columns) {
    sb_matrix matrix = float_matrix(rows, columns, NULL);
    return packed_bytes(&matrix);
}

INLINE int64_t head_bytes(const sb_attention *a) {
    const int64_t keys = key_count(a);
    return float_matrix_bytes(a->key_dim, keys) + float_matrix_bytes(keys, a->value_dim);
}

INLINE sb_matrix keys_of(const attention *job, int64_t head) {
    const sb_attention *a = &job->given;
    return float_matrix(a->key_dim, key_count(a), job->packed + head * head_bytes(a));
}

INLINE sb_matrix values_of(const attention *job, int64_t head) {
    sb_matrix keys = keys_of(job, head);
    char *after_keys = (char *)keys.data + packed_bytes(&keys);
    return float_matrix(key_count(&job->given), job->given.value_dim, after_keys);
}

static void pack_heads(const void *context, int64_t first, int64_t end, void *scratch) {
    const sb_attention *a = &((const attention *)context)->given;
    for (int64_t head = first, stride = a->heads * head_width(a); head < end; head++) {
        const float *own_keys = a->input + head * head_width(a) + a->key_dim;
        sb_matrix keys = keys_of(context, head), values = values_of(context, head);
        pack_float32(&keys, &(sb_view){own_keys, 1, stride});
        pack_float32(&values, &(sb_view){own_keys + a->key_dim, stride, 1});
    }
}

static void load_queries(const attention *job, int64_t head, query_block *q) {
    const sb_attention *a = &job->given;
    const float factor = LOG2_E / sqrtf(a->key_dim);
    for (int64_t row = 0; row < q->rows; row++) {
        const float *query = a->input + ((q->top + row) * a->heads + head) * head_width(a);
        for (int64_t at = 0; at < a->key_dim; at += LANES)
            store(element(q->queries, row, at), load_some(query + at, a->key_dim - at, 0) * factor);
        q->highest[row] = -INFINITY, q->total[row] = 0;
    }
    if (!a->positions) return;
    panel_product p = {q->queries, of_weights(&job->positions), .out = q->by_distance,
                       .depth = a->key_dim};
    multiply_block(&p, (block){0, q->rows, 0, distance_count(a)});
    for (int64_t row = 0; row < q->rows; row++) {
        float *first = element(q->by_distance, row, 0), *end = first + distance_count(a);
        store(first - LANES, splat(first[0])), store(end, splat(end[-1]));
    }
}

/* Replaces one query's energies by weights, and rescales what earlier blocks of keys gave. */
INLINE void weigh_keys(const sb_attention *a, query_block *q, int64_t row, int64_t first_key,
                       int64_t keys) {
    const int64_t frame = q->top + row, distances = distance_count(a);
    const int64_t visible = a->is_causal ? min(keys, frame + 1 - first_key) : keys;
    const int64_t first_distance = first_key - frame + a->clipping;
    const float *by_distance = a->positions ? element(q->by_distance, row, 0) : NULL;
    const panels energies = from_row(q->energies, row);
    const float filler_energy = a->fillers ? log2f(a->filler_weight) : 0;
    floats high = splat(q->highest[row]), sum = {0};
    for (int64_t key = max(a->frames - first_key, 0); key < visible; key++)
        *element(energies, 0, key) += filler_energy;
    for (int64_t key = 0; key < visible; key += LANES) {
        floats x = load_some(element(energies, 0, key), visible - key, -INFINITY);
        if (by_distance)
            x += load(by_distance + min(max(first_distance + key, -LANES), distances));
        store(element(energies, 0, key), x);
        high = maximum(high, x);
    }
    const float highest = lane_max(high);
    for (int64_t key = 0; key < keys; key += LANES) {
        float *x = element(energies, 0, key);
        floats weights = key < visible ? power_of_two(load(x) - highest) : splat(0);
        store(x, weights), sum += weights;
    }
    float fading = first_key ? exp2f(q->highest[row] - highest) : 1;
    for (int64_t at = 0; fading != 1 && at < a->value_dim; at++)
        element(q->out, row, 0)[at] *= fading;
    q->highest[row] = highest, q->total[row] = q->total[row] * fading + lane_sum(sum);
}

static void attend_block(const attention *job, int64_t head, query_block *q) {
    const sb_attention *a = &job->given;
    const sb_matrix keys = keys_of(job, head), values = values_of(job, head);
    const int64_t end = a->is_causal ? q->top + q->rows : key_count(a);
    load_queries(job, head, q);
    for (int64_t first = 0; first < end; first += KEY_BLOCK) {
        int64_t count = min(KEY_BLOCK, end - first);
        panel_product energies = {q->queries, of_weights(&keys), .out = q->energies,
                                  .depth = a->key_dim};
        energies.right.data = element(energies.right, 0, first);
        multiply_block(&energies, (block){0, q->rows, 0, count});
        for (int64_t row = 0; row < q->rows; row++) weigh_keys(a, q, row, first, count);
        panel_product sums = {q->energies, from_row(of_weights(&values), first),
                              first ? q->out : (panels){0}, q->out, count};
        multiply_block(&sums, (block){0, q->rows, 0, a->value_dim});
    }
    for (int64_t row = 0; row < q->rows; row++) {
        float *out = element(q->out, row, 0), factor = 1 / q->total[row];
        for (int64_t at = 0; at < a->value_dim; at++) out[at] *= factor;
    }
}

INLINE int64_t block_floats(const sb_attention *a) {
    return panel_floats(QUERY_BLOCK, KEY_BLOCK) + panel_floats(QUERY_BLOCK, a->key_dim) +
           QUERY_BLOCK * (distance_count(a) + 2 * LANES);
}

INLINE int64_t query_block_count(const sb_attention *a) {
    return round_up(a->frames, QUERY_BLOCK) / QUERY_BLOCK;
}

static void attend_blocks(const void *context, int64_t first, int64_t end, void *scratch) {
    const sb_attention *a = &((const attention *)context)->given;
    float *energies = scratch, *queries = energies + panel_floats(QUERY_BLOCK, KEY_BLOCK);
    float *by_distance = queries + panel_floats(QUERY_BLOCK, a->key_dim) + LANES;
    for (int64_t task = first; task < end; task++) {
        int64_t head = task / query_block_count(a), top = task % query_block_count(a) * QUERY_BLOCK;
        query_block q = {
            top, min(QUERY_BLOCK, a->frames - top),
            in_panels(queries, QUERY_BLOCK), in_panels(energies, QUERY_BLOCK),
            row_major(by_distance, distance_count(a) + 2 * LANES),
            row_major(a->out + (top * a->heads + head) * a->value_dim, a->heads * a->value_dim),
        };
        attend_block(context, head, &q);
    }
}

static int attend_in_floats(sb_pool *pool, const sb_attention *a) {
    int64_t bytes = a->heads * head_bytes(a);
    char *packed = aligned_alloc(64, bytes + float_matrix_bytes(a->key_dim, distance_count(a)));
    if (!packed) return -1;
    attention job = {*a, packed, float_matrix(a->key_dim, distance_count(a), packed + bytes)};
    if (a->positions) pack_float32(&job.positions, &(sb_view){a->positions, 1, a->key_dim});
    sb_parallel_for(pool, pack_heads, &job, a->heads, 1, 0);
    int status = sb_parallel_for(pool, attend_blocks, &job, a->heads * query_block_count(a), 1,
                                 block_floats(a) * sizeof(float));
    free(packed);
    return status;
}
