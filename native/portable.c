/* Four lanes in the compiler's generic vectors, which become SSE2 or NEON. */
#include "isa.h"

#define KERNELS sb_portable
#define LANES 4
#define PANEL_VECTORS 2
#define TILE_ROWS 4
#define INT8_TILE_ROWS 3
#define INT8_WEIGHT_MAX 127
#define INT8_INPUT_MAX 127
#include "vector.inc"

INLINE floats load_halves(const uint16_t *source) {
    typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
    halves packed;
    memcpy(&packed, source, sizeof packed);
    unsigneds bits = __builtin_convertvector(packed, unsigneds);
    /* Packing leaves no subnormal halves, so rebiasing the exponent is all there is to do. */
    return (floats)((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112f;
}

INLINE ints dot4(ints input, ints weights) {
    typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
    typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));
    shorts x = (shorts)input, w = (shorts)weights;
    shorts pairs = (x & 0xff) * ((shorts)((unsigned_shorts)w << 8) >> 8) + (x >> 8) * (w >> 8);
    return ((ints)((unsigneds)pairs << 16) >> 16) + ((ints)pairs >> 16);
}

INLINE ints dot8(ints sum, ints input0, ints weights0, ints input1, ints weights1) {
    return sum + dot4(input0, weights0) + dot4(input1, weights1);
}

#include "kernels.inc"
