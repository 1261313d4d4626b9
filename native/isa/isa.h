/* The kernels are compiled once for each instruction set; this table is what each one offers. */
#ifndef SPRINT_BRIDGE_ISA_H
#define SPRINT_BRIDGE_ISA_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "scheduler.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__aarch64__) || defined(SB_EMULATED)
#define HAS_ARM_KERNELS 1
#else
#define HAS_ARM_KERNELS 0
#endif

typedef struct {
    int64_t (*packed_bytes)(const sb_matrix *);
    int (*pack)(const sb_matrix *, const sb_view *);
    int (*multiply)(sb_pool *, const sb_matrix *, const float *, int64_t, const sb_epilogue *,
                    float *);
    int (*convolve)(sb_pool *, const sb_matrix *, const sb_window *, const float *,
                    const sb_epilogue *, float *);
    int (*convolve_depthwise)(sb_pool *, const float *, const sb_window *, const float *,
                              const sb_epilogue *, float *);
    int (*pool_window)(sb_pool *, int32_t, const sb_window *, const float *, float *);
    int (*scale)(sb_pool *, const float *, int64_t, int64_t, const float *, const sb_epilogue *,
                 float *);
    int (*layer_norm)(sb_pool *, const float *, int64_t, int64_t, float, const float *,
                      const sb_epilogue *, float *);
    int (*multiply_normalised)(sb_pool *, const sb_matrix *, const float *, int64_t,
                               const sb_norm *, const sb_epilogue *, float *);
    int (*gate)(sb_pool *, const float *, int64_t, int64_t, int32_t, int32_t, float *);
    int (*attend)(sb_pool *, const sb_attention *);
    int (*lstm_steps)(const sb_matrix *, float *, int64_t, float *, float *, int64_t);
    int (*lstm_segment)(const sb_matrix *, const sb_matrix *, const float *, const sb_view *,
                        int64_t, float *, int64_t);
    int64_t (*tape_floats)(const sb_layer *, int64_t);
    int (*stack_forward)(const sb_stack *, const float *, float *);
    int (*stack_backward)(const sb_stack *, const float *);
    int (*stack_input_gradient)(const sb_stack *, float *);
    int64_t (*log_softmax)(sb_pool *, float *, int64_t, int64_t, float, const float *);
} sb_kernels;

extern const sb_kernels sb_portable, sb_avx2, sb_avx512, sb_avx512_vnni, sb_neon, sb_neon_dot;

#ifndef INLINE
#define INLINE static inline __attribute__((always_inline))
#endif
#define PRAGMA(text) _Pragma(#text)
#ifndef UNROLLED
#define UNROLLED PRAGMA(GCC unroll 16)
#endif

#if defined(SB_EMULATED) /* Tests run all code on one processor, through emulated intrinsics. */
#define BEGIN_TARGET(features)
#define END_TARGET
#elif defined(__clang__)
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

#endif
