/* Sends each call to the instruction set that it names, or that its matrix was packed for. */
#include "isa/isa.h"

static const sb_kernels *const kernels[] = {
    [SB_PORTABLE] = &sb_portable,
#if defined(__x86_64__)
    [SB_AVX2] = &sb_avx2, [SB_AVX512] = &sb_avx512, [SB_AVX512_VNNI] = &sb_avx512_vnni,
#endif
#if HAS_ARM_KERNELS
    [SB_NEON] = &sb_neon, [SB_NEON_DOT] = &sb_neon_dot,
#endif
};

#if defined(__x86_64__)
/* Saturated gates and vanishing gradients make denormal numbers, which are very slow. */
static unsigned flush_denormals(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}

static void restore(unsigned before) { _mm_setcsr(before); }
#else /* Arm computes them at full speed. */
static unsigned flush_denormals(void) { return 0; }
static void restore(unsigned before) { (void)before; }
#endif

int64_t sb_packed_bytes(const sb_matrix *matrix) {
    return kernels[matrix->isa]->packed_bytes(matrix);
}

int sb_pack(const sb_matrix *matrix, const sb_view *weights) {
    return kernels[matrix->isa]->pack(matrix, weights);
}

#define RETURN_WITHOUT_DENORMALS(call) \
    unsigned mode = flush_denormals(); \
    int64_t status = (call);           \
    restore(mode);                     \
    return status

int sb_multiply(sb_pool *pool, const sb_matrix *matrix, const float *input, int64_t count,
                const sb_epilogue *epilogue, float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[matrix->isa]->multiply(pool, matrix, input, count, epilogue, out));
}

int sb_convolve(sb_pool *pool, const sb_matrix *filter, const sb_window *window,
                const float *input, const sb_epilogue *epilogue, float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[filter->isa]->convolve(pool, filter, window, input, epilogue, out));
}

int sb_convolve_depthwise(int32_t isa, sb_pool *pool, const float *filter, const sb_window *window,
                          const float *input, const sb_epilogue *epilogue, float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[isa]->convolve_depthwise(pool, filter, window, input, epilogue, out));
}

int sb_pool_window(int32_t isa, sb_pool *pool, int32_t pooling, const sb_window *window,
                   const float *input, float *out) {
    RETURN_WITHOUT_DENORMALS(kernels[isa]->pool_window(pool, pooling, window, input, out));
}

int sb_scale(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
             const float *gain, const sb_epilogue *epilogue, float *out) {
    RETURN_WITHOUT_DENORMALS(kernels[isa]->scale(pool, input, count, columns, gain, epilogue, out));
}

int sb_layer_norm(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
                  float epsilon, const float *gain, const sb_epilogue *epilogue, float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[isa]->layer_norm(pool, input, count, columns, epsilon, gain, epilogue, out));
}

int sb_multiply_normalised(sb_pool *pool, const sb_matrix *matrix, const float *input,
                           int64_t count, const sb_norm *norm, const sb_epilogue *epilogue,
                           float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[matrix->isa]->multiply_normalised(pool, matrix, input, count, norm, epilogue, out));
}

int sb_gate(int32_t isa, sb_pool *pool, const float *input, int64_t count, int64_t columns,
            int32_t activation, int32_t gate_activation, float *out) {
    RETURN_WITHOUT_DENORMALS(
        kernels[isa]->gate(pool, input, count, columns, activation, gate_activation, out));
}

int sb_attend(int32_t isa, sb_pool *pool, const sb_attention *attention) {
    RETURN_WITHOUT_DENORMALS(kernels[isa]->attend(pool, attention));
}

int sb_lstm_steps(const sb_matrix *recurrent, float *gates, int64_t frames, float *state,
                  float *hidden, int64_t hidden_stride) {
    RETURN_WITHOUT_DENORMALS(kernels[recurrent->isa]->lstm_steps(recurrent, gates, frames, state,
                                                                 hidden, hidden_stride));
}

int sb_lstm_segment(const sb_matrix *kernel, const sb_matrix *recurrent, const float *bias,
                    const sb_view *input, int64_t frames, float *hidden, int64_t hidden_stride) {
    RETURN_WITHOUT_DENORMALS(kernels[kernel->isa]->lstm_segment(kernel, recurrent, bias, input,
                                                                frames, hidden, hidden_stride));
}

int64_t sb_tape_floats(const sb_stack *stack, int64_t layer) {
    return kernels[stack->isa]->tape_floats(stack->layers + layer, stack->starts[stack->steps]);
}

int sb_stack_forward(const sb_stack *stack, const float *inputs, float *outputs) {
    RETURN_WITHOUT_DENORMALS(kernels[stack->isa]->stack_forward(stack, inputs, outputs));
}

int sb_stack_backward(const sb_stack *stack, const float *d_outputs) {
    RETURN_WITHOUT_DENORMALS(kernels[stack->isa]->stack_backward(stack, d_outputs));
}

int sb_stack_input_gradient(const sb_stack *stack, float *d_inputs) {
    RETURN_WITHOUT_DENORMALS(kernels[stack->isa]->stack_input_gradient(stack, d_inputs));
}

int64_t sb_log_softmax(int32_t isa, sb_pool *pool, float *values, int64_t count, int64_t classes,
                       float sign, const float *offset) {
    RETURN_WITHOUT_DENORMALS(kernels[isa]->log_softmax(pool, values, count, classes, sign, offset));
}
