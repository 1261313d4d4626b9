/* Finds which instruction sets the processor and the operating system support. */
#include "kernels.h"

#if defined(SB_EMULATED)
int sb_supports(int32_t isa) { return 1; }

#elif defined(__x86_64__)
#include <cpuid.h>

#define YMM_STATE 0x06 /* the registers that the operating system saves */
#define ZMM_STATE 0xe6

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Not __builtin_cpu_supports, which finds no feature at all in a library that Zig has linked. */
int sb_supports(int32_t isa) {
    unsigned a, b = 0, c = 0, d, saved = 0;
    __get_cpuid(1, &a, &b, &c, &d);
    if (has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA) && __get_cpuid_count(7, 0, &a, &b, &c, &d))
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    int avx2 = has_all(saved, YMM_STATE) && (b & bit_AVX2);
    int avx512 = avx2 && has_all(saved, ZMM_STATE) &&
                 has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    int vnni = avx512 && (c & bit_AVX512VNNI);
    return isa == SB_PORTABLE || (isa == SB_AVX2 && avx2) || (isa == SB_AVX512 && avx512) ||
           (isa == SB_AVX512_VNNI && vnni);
}

#elif defined(__aarch64__)
#if defined(__linux__)
#include <sys/auxv.h>
#define DOT_PRODUCT_BIT (1 << 20) /* HWCAP_ASIMDDP, which old headers lack */
#define HAS_DOT_PRODUCT ((getauxval(AT_HWCAP) & DOT_PRODUCT_BIT) != 0)
#elif defined(__ARM_FEATURE_DOTPROD) /* as on every Mac */
#define HAS_DOT_PRODUCT 1
#else
#define HAS_DOT_PRODUCT 0
#endif

int sb_supports(int32_t isa) {
    return isa == SB_PORTABLE || isa == SB_NEON || (isa == SB_NEON_DOT && HAS_DOT_PRODUCT);
}

#else
int sb_supports(int32_t isa) { return isa == SB_PORTABLE; }
#endif
