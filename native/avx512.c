#include "isa.h"

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")

#define KERNELS sb_avx512
#define INT8_TILE_ROWS 4
#define INT8_WEIGHT_MAX 63 /* as for AVX2 */
#define INT8_INPUT_MAX 127
#include "avx512.inc"

INLINE ints dot8(ints sum, ints input0, ints weights0, ints input1, ints weights1) {
    __m512i pairs = _mm512_add_epi16(_mm512_maddubs_epi16((__m512i)input0, (__m512i)weights0),
                                     _mm512_maddubs_epi16((__m512i)input1, (__m512i)weights1));
    return sum + (ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}

#include "kernels.inc"
END_TARGET
#endif
