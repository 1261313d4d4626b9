/* Matrix products: a block of panels that fits the second-level cache meets all input rows. */
#pragma once
#include "gemm/tile.inc"

#define BLOCK_BYTES (192 * 1024)
#define INPUT_BYTES (4 * 1024 * 1024)
#define LEAST_TILES 10 /* so that very deep weights still serve many rows each time they are read */

/* With `backwards` set on every other call, the panels that the last call left in the cache
 * are used first. */
static void pack_and_multiply(const product *p, const sb_view *input, int64_t count, void *tiles,
                              int backwards) {
    const sb_matrix *matrix = p->matrix;
    int64_t panels = panel_count(matrix), block = BLOCK_BYTES / panel_bytes(matrix) + 1;
    pack_inputs(matrix, input, count, count == 1 ? 1 : TILE_ROWS, tiles);
    for (int64_t first = 0; first < panels; first += block)
        for (int64_t top = 0; top < count; top += TILE_ROWS)
            for (int64_t step = first; step < least(first + block, panels); step++)
                multiply_tile(p, tile_at(matrix, tiles, top / TILE_ROWS), top, count - top,
                              backwards ? panels - 1 - step : step);
}

static int multiply(const sb_matrix *matrix, const sb_view *input, int64_t count,
                    const float *bias, float *out) {
    /* Small weights are cheap to read again, and a few input tiles stay in the cache beside them. */
    int64_t input_bytes = least(INPUT_BYTES, packed_bytes(matrix) / 4);
    int64_t most = round_up(input_bytes / input_tile_bytes(matrix) + 1, LEAST_TILES) * TILE_ROWS;
    void *tiles = allocate_input_tiles(matrix, least(count, most), TILE_ROWS);
    if (!tiles) return -1;
    for (int64_t top = 0; top < count; top += most) {
        sb_view rows = *input;
        rows.data += top * input->row_stride;
        product p = {matrix, bias, out + top * matrix->columns, 0, matrix->columns};
        pack_and_multiply(&p, &rows, least(most, count - top), tiles, 0);
    }
    free(tiles);
    return 0;
}
