/* Sends each call to the instruction set that its matrix was packed for. */
#include "isa/isa.h"

#if defined(__x86_64__)
static const sb_kernels *const kernels[] = {&sb_portable, &sb_avx2, &sb_avx512, &sb_avx512_vnni};

int sb_supports(int32_t isa) {
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                 __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    int vnni = avx512 && __builtin_cpu_supports("avx512vnni");
#if defined(SB_EMULATED)
    avx512 = vnni = avx2;
#endif
    return isa == SB_PORTABLE || (isa == SB_AVX2 && avx2) || (isa == SB_AVX512 && avx512) ||
           (isa == SB_AVX512_VNNI && vnni);
}

/* Saturated gates and vanishing gradients make denormal numbers, which are very slow. */
static unsigned flush_denormals(void) {
    unsigned before = _mm_getcsr();
    _mm_setcsr(before | 0x8040);
    return before;
}

static void restore(unsigned before) { _mm_setcsr(before); }
#else
static const sb_kernels *const kernels[] = {&sb_portable};
int sb_supports(int32_t isa) { return isa == SB_PORTABLE; }
static unsigned flush_denormals(void) { return 0; }
static void restore(unsigned before) { (void)before; }
#endif

int64_t sb_packed_bytes(const sb_matrix *matrix) {
    return kernels[matrix->isa]->packed_bytes(matrix);
}

void sb_pack(const sb_matrix *matrix, const sb_view *weights) {
    kernels[matrix->isa]->pack_weights(matrix, weights);
}

#define RETURN_WITHOUT_DENORMALS(call) \
    unsigned mode = flush_denormals(); \
    int status = (call);               \
    restore(mode);                     \
    return status

int sb_multiply(const sb_matrix *matrix, const sb_view *input, int64_t count, const float *bias,
                float *out) {
    RETURN_WITHOUT_DENORMALS(kernels[matrix->isa]->multiply(matrix, input, count, bias, out));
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

int64_t sb_tape_floats(const sb_stack *stack, int64_t level) {
    return kernels[stack->isa]->tape_floats(stack->levels + level, stack->starts[stack->steps]);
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

int64_t sb_log_softmax(int32_t isa, float *values, int64_t count, int64_t classes, float sign,
                       const float *offset) {
    return kernels[isa]->log_softmax(values, count, classes, sign, offset);
}
