#include "isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,f16c")

#define KERNELS sb_avx2
#define LANES 8
#define PANEL_VECTORS 2
#define TILE_ROWS 6
#define INT8_TILE_ROWS 3
/* Seven bits a side let four products add up in 16 bits, which saves a quarter of the work. */
#define INT8_WEIGHT_MAX 63
#define INT8_INPUT_MAX 127
#include "vector.inc"

INLINE floats load_halves(const uint16_t *source) {
    return (floats)_mm256_cvtph_ps(_mm_load_si128((const __m128i *)source));
}

INLINE ints dot8(ints sum, ints input0, ints weights0, ints input1, ints weights1) {
    __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16((__m256i)input0, (__m256i)weights0),
                                     _mm256_maddubs_epi16((__m256i)input1, (__m256i)weights1));
    return sum + (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

#include "kernels.inc"
END_TARGET
#endif
