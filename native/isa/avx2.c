#include "isa/isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma")

#define KERNELS sb_avx2
#define LANES 8
#define PANEL_VECTORS 2
#define TILE_ROWS 6
#define WOVEN_ROWS 4
#define BYTES_SUM_IN_SHORTS 1
#include "isa/vector.inc"

INLINE ints dot_shorts(ints sum, ints input, ints weights) {
    return accumulate(sum, (ints)_mm256_madd_epi16((__m256i)input, (__m256i)weights));
}

INLINE ints dot_bytes(ints pairs, ints input, ints weights) {
    return accumulate_shorts(pairs, (ints)_mm256_maddubs_epi16((__m256i)input, (__m256i)weights));
}

INLINE ints widen(ints pairs) { return (ints)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1)); }

#include "isa/table.inc"
END_TARGET
#endif
