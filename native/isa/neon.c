/* Any 64-bit Arm processor. Its integer sums are those of neon_dot.c, in four instructions. */
#include "isa/isa.h"

#if HAS_ARM_KERNELS
#define KERNELS sb_neon
#define IS_NEON 1
#define LANES 4
#define PANEL_VECTORS 4
#define TILE_ROWS 5
#define WOVEN_ROWS 4
#define BYTES_SUM_IN_SHORTS 0
#include "isa/vector.inc"

/* No weight is -128, so the sum of two products fits 16 bits. */
INLINE ints dot_bytes(ints sum, ints input, ints weights) {
    int8x16_t x = (int8x16_t)input, w = (int8x16_t)weights;
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w));
    return (ints)vpadalq_s16((int32x4_t)sum, pairs);
}

#include "isa/table.inc"
#endif
