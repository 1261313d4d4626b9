/* Arm processors with the dot-product instructions of Armv8.2. */
#include "isa/isa.h"

#if HAS_ARM_KERNELS
#if defined(__clang__)
BEGIN_TARGET("dotprod")
#else
BEGIN_TARGET("arch=armv8.2-a+dotprod")
#endif

#define KERNELS sb_neon_dot
#define IS_NEON 1
#define LANES 4
#define PANEL_VECTORS 4
#define TILE_ROWS 5
#define WOVEN_ROWS 4
#define BYTES_SUM_IN_SHORTS 0
#include "isa/vector.inc"

INLINE ints dot_bytes(ints sum, ints input, ints weights) {
#if defined(SB_EMULATED)
    return (ints)vdotq_s32((int32x4_t)sum, (int8x16_t)input, (int8x16_t)weights);
#else /* Before version 16, Clang has the intrinsic only if the whole file may use it. */
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(input), "w"(weights));
    return sum;
#endif
}

#include "isa/table.inc"
END_TARGET
#endif
