/* What AVX-512 with and without VNNI have in common. */
#define LANES 16
#define PANEL_VECTORS 4
#define TILE_ROWS 6
#include "vector.inc"

INLINE floats load_halves(const uint16_t *source) {
    return (floats)_mm512_cvtph_ps(_mm256_load_si256((const __m256i *)source));
}
