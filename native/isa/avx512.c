#include "isa/isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")

#define KERNELS sb_avx512
#define LANES 16
#define PANEL_VECTORS 4
#define TILE_ROWS 6
#define WOVEN_ROWS 5
#define BYTES_SUM_IN_SHORTS 1
#include "isa/vector.inc"

INLINE ints dot_shorts(ints sum, ints input, ints weights) {
    return accumulate(sum, (ints)_mm512_madd_epi16((__m512i)input, (__m512i)weights));
}

INLINE ints dot_bytes(ints pairs, ints input, ints weights) {
    return accumulate_shorts(pairs, (ints)_mm512_maddubs_epi16((__m512i)input, (__m512i)weights));
}

INLINE ints widen(ints pairs) { return (ints)_mm512_madd_epi16((__m512i)pairs, _mm512_set1_epi16(1)); }

#include "isa/table.inc"
END_TARGET
#endif
