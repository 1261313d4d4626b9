/* primitives.inc's operations in NEON, and what both of Arm's instruction sets share. */

INLINE ints dot_floats(ints sum, ints input, ints weights) {
    return (ints)vfmaq_f32((float32x4_t)sum, (float32x4_t)input, (float32x4_t)weights);
}

/* All lanes of `input` hold the same pair. A tile's rows share the halves of `weights`. */
INLINE ints dot_shorts(ints sum, ints input, ints weights) {
    int16x4_t pair = vget_low_s16((int16x8_t)input);
    int32x4_t first = vmlal_lane_s16((int32x4_t)sum, vmovn_s32((int32x4_t)weights), pair, 0);
    return (ints)vmlal_lane_s16(first, vshrn_n_s32((int32x4_t)weights, 16), pair, 1);
}

INLINE ints widen(ints sum) { return sum; }

INLINE ints splat_word(const uint8_t *bytes) {
    return *(const loose_int *)bytes + (ints){0};
}

INLINE floats maximum(floats x, floats low) { return vmaxq_f32(x, low); }
INLINE floats minimum(floats x, floats high) { return vminq_f32(x, high); }
INLINE floats square_root(floats x) { return vsqrtq_f32(x); }
INLINE float lane_sum(floats x) { return vaddvq_f32(x); }
INLINE float lane_max(floats x) { return vmaxvq_f32(x); }

INLINE floats load_first(const float *source, int count, floats rest) {
    if (count > 0) rest[0] = source[0];
    if (count > 1) rest[1] = source[1];
    if (count > 2) rest[2] = source[2];
    return rest;
}

INLINE void store_first(float *target, int count, floats value) {
    if (count > 0) target[0] = value[0];
    if (count > 1) target[1] = value[1];
    if (count > 2) target[2] = value[2];
}

INLINE void store_shorts(uint8_t *target, ints x) {
    int16x4_t low = vmovn_s32((int32x4_t)x);
    memcpy(target, &low, sizeof low);
}

INLINE int8x8_t as_bytes(ints first, ints second) {
    return vmovn_s16(vcombine_s16(vmovn_s32((int32x4_t)first), vmovn_s32((int32x4_t)second)));
}

INLINE void store_four_as_bytes(uint8_t *target, const ints *x) {
    vst1q_s8((int8_t *)target, vcombine_s8(as_bytes(x[0], x[1]), as_bytes(x[2], x[3])));
}
