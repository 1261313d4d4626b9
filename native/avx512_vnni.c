#include "isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")

#define KERNELS sb_avx512_vnni
#define LANES 16
#define PANEL_VECTORS 4
#define TILE_ROWS 6
#define INTEGER_TILE_ROWS 6
#define BYTES_SUM_IN_SHORTS 0
#include "vector.inc"

INLINE ints dot_shorts(ints sum, ints input, ints weights) {
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)input, (__m512i)weights);
}

INLINE ints dot_bytes(ints sum, ints input, ints weights) {
    return (ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)input, (__m512i)weights);
}

INLINE ints widen(ints sum) { return sum; }

#include "kernels.inc"
END_TARGET
#endif
