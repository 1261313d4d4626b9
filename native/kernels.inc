/* The kernels for one instruction set. Its file first defines the tile sizes and
 *   load_halves: LANES float16 values as floats;
 *   dot8: adds to each lane the products of its four unsigned input bytes and four signed
 *         weight bytes, for two such groups. */
#include "pack.inc"

#include "multiply.inc"

#include "lstm.inc"
#include "softmax.inc"

const sb_kernels KERNELS = {packed_bytes, pack, multiply, lstm_forward, lstm_backward, log_softmax};
