/* Four lanes in the compiler's generic vectors, for processors that have no file of their own. */
#include "isa/isa.h"

#define KERNELS sb_portable
#define LANES 4
#define PANEL_VECTORS 2
#define TILE_ROWS 4
#define WOVEN_ROWS 3
#define BYTES_SUM_IN_SHORTS 1
#include "isa/vector.inc"

INLINE ints low_shorts(ints pairs) { return (ints)((unsigneds)pairs << 16) >> 16; }

INLINE ints dot_shorts(ints sum, ints input, ints weights) {
    return sum + low_shorts(input) * low_shorts(weights) + (input >> 16) * (weights >> 16);
}

INLINE ints dot_bytes(ints pairs, ints input, ints weights) {
    shorts x = (shorts)input, w = (shorts)weights;
    shorts low_bytes = (shorts)((unsigneds)(w & 0xff) << 8) >> 8;
    return accumulate_shorts(pairs, (ints)((x & 0xff) * low_bytes + (x >> 8) * (w >> 8)));
}

INLINE ints widen(ints pairs) { return low_shorts(pairs) + (pairs >> 16); }

#include "isa/table.inc"
