/* Arithmetic on vectors of LANES values. NaN passes through all of it, for callers to notice. */
#pragma once
#include "isa/isa.h"

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t unsigned_shorts __attribute__((vector_size(4 * LANES)));
typedef uint32_t unsigneds __attribute__((vector_size(4 * LANES)));
typedef float loose_floats __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef int32_t loose_ints __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef int32_t loose_int __attribute__((aligned(1), may_alias));

/* Rows and columns of a matrix; `bottom` and `right` are the first beyond it. */
typedef struct {
    int64_t top, bottom, left, right;
} block;

#define LINE 16 /* floats in a cache line */

/* Adding this rounds a float to a whole number, which then stands in the low bits. */
#define ROUNDER 0x1.8p23f

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }
INLINE floats splat(float value) { return value - (floats){0}; }
INLINE floats load(const float *source) { return *(const loose_floats *)source; }
INLINE void store(float *target, floats value) { *(loose_floats *)target = value; }

INLINE floats choose(ints mask, floats yes, floats no) {
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

INLINE floats magnitude(floats x) { return (floats)((ints)x & INT32_MAX); }

INLINE ints lane_numbers(void) {
    ints numbers;
    UNROLLED for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* Exchanges the lanes whose numbers differ in the bit `distance`. */
INLINE floats swapped(floats x, const int distance) {
#if defined(__clang__)
    floats result;
    UNROLLED for (int lane = 0; lane < LANES; lane++) result[lane] = x[lane ^ distance];
    return result;
#else
    return __builtin_shuffle(x, lane_numbers() ^ distance);
#endif
}

#ifndef IS_NEON
#define IS_NEON 0
#endif

#if IS_NEON
#include "isa/primitives_arm.inc"
#elif defined(__x86_64__) && LANES > 4 && !defined(SB_EMULATED)
#include "isa/primitives_x86.inc"
#else
#include "isa/primitives.inc"
#endif

/* These two touch only the first `count` values, if there are fewer than LANES. */
INLINE floats load_some(const float *source, int64_t count, float rest) {
    if (__builtin_expect(count >= LANES, 1)) return load(source);
    return load_first(source, count, splat(rest));
}

INLINE void store_some(float *target, int64_t count, floats value) {
    if (__builtin_expect(count >= LANES, 1)) store(target, value);
    else store_first(target, count, value);
}

#define LOG2_E 1.44269504f

/* 2^x = 2^n * 2^r with |r| <= 1/2, by a minimax polynomial; relative error 2e-7. */
INLINE floats power_of_two(floats x) {
    x = minimum(maximum(x, splat(-115)), splat(115));
    floats biased = x + (ROUNDER + 127), r = x - (biased - (ROUNDER + 127));
    floats series = (r * 1.32647272e-3f + 9.67151281e-3f) * r + 5.55073374e-2f;
    series = ((series * r + 0.240222421f) * r + 0.693146978f) * r + 1;
    return series * (floats)((unsigneds)biased << 23);
}

/* The same for x below 115, with a relative error of 1e-4. */
INLINE floats rough_power_of_two(floats x) {
    x = maximum(x, splat(-115));
    floats biased = x + (ROUNDER + 127), r = x - (biased - (ROUNDER + 127));
    floats series = ((r * 5.51716691e-2f + 0.242611122f) * r + 0.693260986f) * r + 0.999928074f;
    return series * (floats)((unsigneds)biased << 23);
}

INLINE floats exponential(floats x) { return power_of_two(x * LOG2_E); }
INLINE floats sigmoid(floats x) { return 1 / (1 + power_of_two(x * -LOG2_E)); }
INLINE floats hyperbolic_tangent(floats x) { return 2 / (1 + power_of_two(x * (-2 * LOG2_E))) - 1; }
