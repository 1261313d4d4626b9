/* Float products that read both factors where they lie. Training keeps its matrices in panels, as
 * packed weights are, because that one form serves on the right, on the left, and on the
 * left transposed. So nothing is packed between its products. */
#pragma once
#include "gemm/tile.inc"

#define DEPTH_BLOCK 1024
#define WORDS_A_TURN 4

/* A factor's row stride is PANEL. Sums may also be row-major. */
typedef struct {
    float *data;
    int64_t row_stride, panel_stride;
} panels;

/* An odd number of rows keeps the panels from sharing their cache sets. */
INLINE int64_t panel_floats(int64_t rows, int64_t columns) {
    return (rows | 1) * round_up(columns, PANEL);
}

INLINE panels in_panels(float *data, int64_t rows) {
    return (panels){data, PANEL, panel_floats(rows, PANEL)};
}

INLINE panels row_major(const float *data, int64_t stride) {
    return (panels){(float *)data, stride, PANEL};
}

INLINE panels of_weights(const sb_matrix *matrix) {
    return (panels){matrix->data, PANEL, panel_bytes(matrix) / sizeof(float)};
}

INLINE float *element(panels m, int64_t row, uint64_t column) {
    return m.data + column / PANEL * m.panel_stride + row * m.row_stride + column % PANEL;
}

INLINE panels from_row(panels m, int64_t row) {
    return (panels){element(m, row, 0), m.row_stride, m.panel_stride};
}

INLINE void get_row(panels m, int64_t row, int64_t count, float *values) {
    for (int64_t at = 0; at < count; at += LANES)
        store_some(values + at, count - at, load_some(element(m, row, at), count - at, 0));
}

INLINE void put_row(panels m, int64_t row, int64_t column, int64_t count, const float *values) {
    if (column % LANES) /* A vector could reach into the next panel. */
        for (int64_t at = 0; at < count; at++) *element(m, row, column + at) = values[at];
    else
        for (int64_t at = 0; at < count; at += LANES)
            store_some(element(m, row, column + at), count - at,
                       load_some(values + at, count - at, 0));
}

/* out = left * right + addend. The addend may be `out` itself, or without data. */
typedef struct {
    panels left, right, addend, out;
    int64_t depth;
    int is_transposed; /* `left` is [depth, rows] */
    int backwards;     /* if set on every other call, what the last left in the cache comes first */
    float *column_sums; /* if given, takes those of `right` while it is in the cache */
} panel_product;

/* A tile prefetches as it goes, because a burst would hold up its own loads: the next tile's left
 * factor, and a line of `wanted` each turn. A last few rows have no next tile, and need all the
 * bandwidth for the right factor. */
typedef struct {
    const float *left, *right, *addend, *later_left, *wanted;
    float *out;
    int64_t depth, columns, left_stride, addend_stride, out_stride;
} panel_tile;

INLINE void add_outer_product(tile_sums *t, const float *left, int64_t stride, const float *right,
                              int turn, const int rows) {
    ints w[PANEL_VECTORS];
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) w[v] = (ints)load(right + v * LANES);
    UNROLLED for (int i = 0; i < rows; i++) {
        ints x = splat_word((const uint8_t *)(left + i * stride));
        int way = rows == 1 ? turn % LONE_WAYS : i;
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            t->sums[way][v] = dot_floats(t->sums[way][v], x, w[v]);
    }
}

INLINE void store_sums(const tile_sums *t, const panel_tile *p, int64_t columns, const int rows) {
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            int64_t at = v * LANES, count = columns - at;
            if (count <= 0) continue;
            floats sum = (floats)t->sums[i][v];
            UNROLLED for (int way = 1; way < LONE_WAYS; way++) {
                if (rows == 1) sum += (floats)t->sums[way][v];
            }
            if (p->addend) sum += load_some(p->addend + i * p->addend_stride + at, count, 0);
            store_some(p->out + i * p->out_stride + at, count, sum);
        }
    }
}

INLINE void sum_tile(const panel_tile *given, const int rows, const int is_transposed) {
    const panel_tile p = *given; /* A copy, which the stores cannot touch. */
    const int64_t across = is_transposed ? 1 : PANEL, along = is_transposed ? PANEL : 1;
    const int prefetches = is_transposed || rows == TILE_ROWS;
    const float *right = p.right, *wanted = p.wanted;
    tile_sums t = {0};
    for (int64_t done = 0, offset = 0; done < p.depth; offset += p.left_stride) {
        int64_t words = is_transposed ? p.depth : min(p.depth - done, PANEL);
        const float *left = p.left + offset, *later = p.later_left + offset;
        for (done += words; words >= WORDS_A_TURN; words -= WORDS_A_TURN) {
            if (prefetches) __builtin_prefetch(wanted), wanted += LINE;
            UNROLLED for (int turn = 0; turn < WORDS_A_TURN; turn++) {
                if (prefetches && (is_transposed || turn % 2)) __builtin_prefetch(later);
                add_outer_product(&t, left, across, right, turn, rows);
                left += along, right += PANEL, later += is_transposed ? PANEL : TILE_ROWS;
            }
        }
        for (; words > 0; words--, left += along, right += PANEL)
            add_outer_product(&t, left, across, right, 0, rows);
    }
    if (p.columns >= PANEL) store_sums(&t, &p, PANEL, rows);
    else store_sums(&t, &p, p.columns, rows);
}

/* Kept out of line, so that each variant gets all the registers. */
static __attribute__((noinline)) void sum_any_tile(const panel_tile *p, int rows, int transposed) {
    UNROLLED for (int height = 1; height <= TILE_ROWS; height++) {
        if (rows == height && transposed) sum_tile(p, height, 1);
        else if (rows == height) sum_tile(p, height, 0);
    }
}

static void add_column_sums(const panel_tile *p, float *sums, int opens) {
    floats totals[PANEL_VECTORS] = {0};
    for (int64_t row = 0; row < p->depth; row++)
        for (int v = 0; v < PANEL_VECTORS; v++)
            totals[v] += load(p->right + row * PANEL + v * LANES);
    for (int64_t at = 0; at < min(PANEL, p->columns); at++)
        sums[at] = (opens ? 0 : sums[at]) + totals[at / LANES][at % LANES];
}

/* Multiplies a block's rows by one panel, over the depth from `first` on. The part of the depth
 * that `opens` the sums takes the addend. */
static void sum_tiles(const panel_product *p, block b, int64_t column, int64_t first, int opens) {
    panels addend = opens ? p->addend : p->out;
    panel_tile tile = {.right = element(p->right, first, column),
                       .depth = min(DEPTH_BLOCK, p->depth - first),
                       .columns = b.right - column,
                       .left_stride = p->left.panel_stride,
                       .addend_stride = addend.row_stride,
                       .out_stride = p->out.row_stride};
    const float *next_panel = column + PANEL < b.right
                                  ? element(p->right, first, column + PANEL)
                                  : element(p->right, first + DEPTH_BLOCK, b.left);
    for (int64_t row = b.top, rows, fetched = 0; row < b.bottom; row += rows) {
        rows = min(TILE_ROWS, b.bottom - row);
        tile.addend = addend.data ? element(addend, row, column) : NULL;
        tile.out = element(p->out, row, column);
        if (p->is_transposed) {
            rows = min(rows, PANEL - row % PANEL);
            tile.left = element(p->left, first, row);
            tile.later_left = element(p->left, first, row + LINE);
            tile.wanted = fetched < tile.depth * PANEL ? next_panel + fetched : tile.right;
            fetched += tile.depth / WORDS_A_TURN * LINE;
        } else {
            tile.left = element(p->left, row, first);
            tile.later_left = tile.left + TILE_ROWS * PANEL;
            tile.wanted = addend.row_stride == PANEL ? tile.addend : tile.out;
        }
        sum_any_tile(&tile, rows, p->is_transposed);
    }
    if (p->column_sums) add_column_sums(&tile, p->column_sums + column, opens);
}

/* The block's left edge starts a panel. */
static void multiply_block(const panel_product *p, block b) {
    int64_t width = round_up(b.right - b.left, PANEL);
    int64_t depth = round_up(max(p->depth, 1), DEPTH_BLOCK);
    for (int64_t done = 0; done < depth; done += DEPTH_BLOCK)
        for (int64_t at = 0; at < width; at += PANEL)
            sum_tiles(p, b, b.left + (p->backwards ? width - PANEL - at : at),
                      p->backwards ? depth - DEPTH_BLOCK - done : done, done == 0);
}
