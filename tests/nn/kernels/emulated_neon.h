/* Gives NEON's names to SIMDe's emulation, so that any AVX2 machine runs the Arm kernels. */
#define SIMDE_ARM_NEON_A32V7_ENABLE_NATIVE_ALIASES
#define SIMDE_ARM_NEON_A32V8_ENABLE_NATIVE_ALIASES
#define SIMDE_ARM_NEON_A64V8_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#include <xmmintrin.h>

#undef vsqrtq_f32 /* Older versions of SIMDe lack it. */
#define vsqrtq_f32 _mm_sqrt_ps
