/* Products with packed weights. A chunk of input rows is packed, and then meets one strip of the
 * weights' columns after the other, which stays in the cache meanwhile. */
#pragma once
#include "gemm/rotation.inc"
#include "gemm/tile.inc"
#include "ops/epilogue.inc"

#define STRIP_PANELS (64 / PANEL)
#define MIN_CHUNK_BYTES (256 * 1024) /* of packed inputs, for each thread */
#define MAX_CHUNK_BYTES (4 * 1024 * 1024)
#define MIN_CHUNK_TILES 10 /* so that very deep weights serve many rows when they are read */
#define MIN_BAND_TILES 24
#define MIN_TASK_RUNS 256 /* about ten microseconds */

/* The input rows lie in `data`, or else `read` writes any one of them. */
typedef struct {
    const float *data;
    void (*read)(const void *context, int64_t row, float *values);
    const void *context;
} row_source;

typedef struct {
    product p;
    row_source source;
    const sb_epilogue *epilogue;
    void *tiles;
    int64_t top, bottom; /* the present rows */
    int64_t strips, bands; /* a task is one strip of columns, in one band of the rows */
} chunk;

INLINE int64_t tile_count(int64_t rows) { return round_up(rows, TILE_ROWS) / TILE_ROWS; }

static void pack_chunk(const void *context, int64_t first, int64_t end, void *scratch) {
    const chunk *c = context;
    const sb_matrix *matrix = c->p.matrix;
    float *read_rows = (float *)scratch + padded_depth(matrix);
    for (int64_t tile = first; tile < end; tile++) {
        int64_t top = c->top + tile * TILE_ROWS, count = min(TILE_ROWS, c->bottom - top);
        sb_view rows = {read_rows, matrix->rows, 1};
        if (c->source.data) rows.data = c->source.data + top * matrix->rows;
        else
            for (int64_t row = 0; row < count; row++)
                c->source.read(c->source.context, top + row, read_rows + row * matrix->rows);
        input_tile *target = tile_at(matrix, c->tiles, tile);
        if (matrix->precision == SB_INT8_ROTATED)
            pack_rotated_inputs(matrix, rows.data, count, target, scratch);
        else pack_inputs(matrix, &rows, count, TILE_ROWS, target);
    }
}

/* The next strip comes from main memory, so each `turn` on this one fetches a piece of it. Where
 * there is nothing to fetch, a tile asks for what it has anyway. */
INLINE wanted_lines wanted_by(const chunk *c, int64_t top, int64_t panel, int64_t turn) {
    const sb_matrix *matrix = c->p.matrix;
    int64_t fetched = turn * run_count(matrix) * FETCHED_BYTES_A_RUN;
    int has_more = fetched < panel_bytes(matrix) && panel + STRIP_PANELS < panel_count(matrix);
    const float *residual = c->epilogue->residual ? c->epilogue->residual : c->p.out;
    int64_t corner = top * matrix->columns + panel * PANEL;
    return (wanted_lines){
        has_more ? panel_at(matrix, panel + STRIP_PANELS) + fetched : panel_at(matrix, panel),
        c->p.out + corner, residual + corner, matrix->columns};
}

static void multiply_strip(const chunk *c, int64_t strip, int64_t first_tile, int64_t end_tile) {
    const sb_matrix *matrix = c->p.matrix;
    const sb_epilogue *e = c->epilogue;
    int64_t first = strip * STRIP_PANELS, end = min(first + STRIP_PANELS, panel_count(matrix));
    block b = {.left = first * PANEL, .right = min(end * PANEL, matrix->columns)};
    for (int64_t tile = first_tile; tile < end_tile; tile++) {
        b.top = c->top + tile * TILE_ROWS, b.bottom = min(b.top + TILE_ROWS, c->bottom);
        for (int64_t panel = first; panel < end; panel++)
            multiply_tile(&c->p, tile_at(matrix, c->tiles, tile), b.top, b.bottom - b.top, panel,
                          wanted_by(c, b.top, panel, tile - first_tile));
        finish(e, c->p.out, matrix->columns, b);
    }
}

/* The same for SB_INT8_ROTATED. Its tiles are so quick that their addresses are worked out once. */
static __attribute__((noinline)) void multiply_rotated_strip(const chunk *given, int64_t strip,
                                                             int64_t first_tile, int64_t end_tile) {
    sb_matrix matrix = *given->p.matrix; /* Copies, which the stores cannot touch. */
    matrix.precision = SB_INT8_ROTATED;
    chunk c = *given;
    c.p.matrix = &matrix;
    const sb_epilogue e = *c.epilogue;
    c.epilogue = &e;
    const int64_t first = strip * STRIP_PANELS, end = min(first + STRIP_PANELS, panel_count(&matrix));
    block b = {.left = first * PANEL, .right = min(end * PANEL, matrix.columns)};
    for (int64_t tile = first_tile; tile < end_tile; tile++) {
        const input_tile *input = tile_at(&matrix, c.tiles, tile);
        b.top = c.top + tile * TILE_ROWS, b.bottom = min(b.top + TILE_ROWS, c.bottom);
        for (int64_t index = first; index < end; index++) {
            const char *panel = panel_at(&matrix, index);
            const wanted_lines wanted = wanted_by(&c, b.top, index, tile - first_tile);
            tile_sums t = {0};
            if (!BYTES_SUM_IN_SHORTS) start_rotated_tile(&t, sums_of_columns(&matrix, panel));
            for (int64_t run = 0; run < run_count(&matrix); run++) {
                if (BYTES_SUM_IN_SHORTS)
                    start_run(&t, run_starts(&matrix, panel) + run * PANEL_VECTORS, TILE_ROWS);
                add_runs(&t, input, panel, run, run + 1, &wanted, TILE_ROWS, SB_INT8_ROTATED);
            }
            store_tile(&t, &c.p, input, b.top, b.bottom - b.top, index, TILE_ROWS, SB_INT8_ROTATED);
        }
        finish(given->epilogue, c.p.out, matrix.columns, b);
    }
}

static void multiply_chunk(const void *context, int64_t first, int64_t end, void *scratch) {
    const chunk *c = context;
    int64_t tiles = tile_count(c->bottom - c->top);
    for (int64_t task = first; task < end; task++) {
        int64_t band = task / c->strips;
        (c->p.matrix->precision == SB_INT8_ROTATED ? multiply_rotated_strip : multiply_strip)(
            c, task % c->strips, tiles * band / c->bands, tiles * (band + 1) / c->bands);
    }
}

static int run_chunk(sb_pool *pool, chunk *c) {
    const sb_matrix *matrix = c->p.matrix;
    int64_t tiles = tile_count(c->bottom - c->top), threads = sb_thread_count(pool);
    int64_t scratch_floats = padded_depth(matrix) + (c->source.read ? TILE_ROWS * matrix->rows : 0);
    if (sb_parallel_for(pool, pack_chunk, c, tiles, rows_a_task(TILE_ROWS * matrix->rows),
                        scratch_floats * sizeof(float)))
        return -1;
    /* A thread with rows of its own finds them in its cache, but has to read all the weights. So
     * the rows are divided if they are many, or else if the strips are too few. */
    c->bands = min(threads, max(tiles / MIN_BAND_TILES, 1));
    if (c->strips * c->bands < 2 * threads - 1) c->bands = min(tiles, threads);
    int64_t grain = MIN_TASK_RUNS / (tiles / c->bands * run_count(matrix)) + 1;
    return sb_parallel_for(pool, multiply_chunk, c, c->strips * c->bands, grain, 0);
}

static int multiply_rows(sb_pool *pool, const sb_matrix *matrix, row_source source, int64_t count,
                         const sb_epilogue *epilogue, float *out) {
    if (count == 0) return 0;
    /* Small weights are cheap to read again, and a small chunk stays in the cache beside them. */
    int64_t bytes = max(min(packed_bytes(matrix), MAX_CHUNK_BYTES),
                        sb_thread_count(pool) * MIN_CHUNK_BYTES);
    int64_t max_tiles = max(bytes / input_tile_bytes(matrix), MIN_CHUNK_TILES);
    int64_t chunks = tile_count(count) / max_tiles + 1;
    int64_t rows = round_up((count + chunks - 1) / chunks, TILE_ROWS);
    chunk c = {{matrix, epilogue->bias, out, 0, matrix->columns}, source, epilogue,
               allocate_input_tiles(matrix, rows, TILE_ROWS),
               .strips = round_up(panel_count(matrix), STRIP_PANELS) / STRIP_PANELS};
    int status = c.tiles ? 0 : -1;
    for (; status == 0 && c.top < count; c.top += rows) {
        c.bottom = min(c.top + rows, count);
        status = run_chunk(pool, &c);
    }
    free(c.tiles);
    return status;
}

static int multiply(sb_pool *pool, const sb_matrix *matrix, const float *input, int64_t count,
                    const sb_epilogue *epilogue, float *out) {
    return multiply_rows(pool, matrix, (row_source){input}, count, epilogue, out);
}
