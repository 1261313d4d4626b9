/* The fastest that a core can multiply bytes: an instruction set's own instructions, on registers.
 * Each function returns how many multiplications it has done. */
#include <stdint.h>

#define REPEAT(count, code) \
    for (int64_t round = 0; round < rounds; round++) \
        __asm__ volatile(".irp n,2,3,4,5,6,7,8,9,10,11,12,13\n" code "\n.endr" ::: USED); \
    return rounds * 12 * (count)

#if defined(__x86_64__)
#define USED "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", \
             "xmm12", "xmm13", "xmm14"

int64_t avx2(int64_t rounds) {
    REPEAT(32, "vpmaddubsw %%ymm0, %%ymm1, %%ymm14; vpaddw %%ymm14, %%ymm\\n, %%ymm\\n");
}

int64_t avx512(int64_t rounds) {
    REPEAT(64, "vpmaddubsw %%zmm0, %%zmm1, %%zmm14; vpaddw %%zmm14, %%zmm\\n, %%zmm\\n");
}

int64_t avx512vnni(int64_t rounds) { REPEAT(64, "vpdpbusd %%zmm0, %%zmm1, %%zmm\\n"); }
#elif defined(__aarch64__)
#define USED "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13"

int64_t neondot(int64_t rounds) {
    REPEAT(16, ".arch armv8.2-a+dotprod\nsdot v\\n\\().4s, v0.16b, v1.16b");
}
#endif
