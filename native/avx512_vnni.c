#include "isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")

#define KERNELS sb_avx512_vnni
#define INT8_TILE_ROWS 5
#define INT8_WEIGHT_MAX 127
#define INT8_INPUT_MAX 255
#include "avx512.inc"

INLINE ints dot8(ints sum, ints input0, ints weights0, ints input1, ints weights1) {
    __m512i half = _mm512_dpbusd_epi32((__m512i)sum, (__m512i)input0, (__m512i)weights0);
    return (ints)_mm512_dpbusd_epi32(half, (__m512i)input1, (__m512i)weights1);
}

#include "kernels.inc"
END_TARGET
#endif
