#include "isa/isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")

#define KERNELS sb_avx512_vnni
#define LANES 16
#define PANEL_VECTORS 4
#define TILE_ROWS 6
#define WOVEN_ROWS 5
#define BYTES_SUM_IN_SHORTS 0
#include "isa/vector.inc"

INLINE ints dot_shorts(ints sum, ints input, ints weights) {
#if HAS_ASSEMBLY
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
    return sum;
#else
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)input, (__m512i)weights);
#endif
}

INLINE ints dot_bytes(ints sum, ints input, ints weights) {
#if HAS_ASSEMBLY
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
    return sum;
#else
    return (ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)input, (__m512i)weights);
#endif
}

INLINE ints widen(ints sum) { return sum; }

#include "isa/table.inc"
END_TARGET
#endif
