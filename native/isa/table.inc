/* The kernels for one instruction set. Its file first defines the tile sizes (a woven tile has
 * fewer rows, as it shares the registers with a recurrent step) and
 *   dot_shorts: adds to each lane the products of its two 16-bit inputs and weights;
 *   dot_bytes:  the same for four input bytes, which are unsigned unless IS_NEON, and signed weight
 *               bytes. With BYTES_SUM_IN_SHORTS, a lane holds two 16-bit sums of two products each;
 *   widen:      makes one 32-bit sum of those. */
#include "gemm/multiply.inc"
#include "ops/convolution.inc"
#include "ops/gating.inc"
#include "ops/lstm_score.inc"
#include "ops/lstm_train.inc"
#include "ops/norm.inc"
#include "ops/short_attention.inc"
#include "ops/softmax.inc"

const sb_kernels KERNELS = {
    packed_bytes, pack, multiply,
    convolve, convolve_depthwise, pool_window,
    scale, layer_norm, multiply_normalised, gate, attend,
    lstm_steps, lstm_segment,
    tape_floats, stack_forward, stack_backward, stack_input_gradient,
    log_softmax,
};
