/* The operations that the inner loops are made of, for any processor. */
#define HAS_ASSEMBLY 0

INLINE ints dot_floats(ints sum, ints input, ints weights) {
    return (ints)((floats)sum + (floats)input * (floats)weights);
}

INLINE ints accumulate(ints sum, ints term) { return sum + term; }

INLINE ints accumulate_shorts(ints sum, ints term) {
    return (ints)((unsigned_shorts)sum + (unsigned_shorts)term);
}

INLINE ints splat_word(const uint8_t *bytes) {
    int32_t word;
    memcpy(&word, bytes, sizeof word);
    return word + (ints){0};
}

INLINE floats maximum(floats x, floats low) { return choose(x < low, low, x); }
INLINE floats minimum(floats x, floats high) { return choose(x > high, high, x); }

INLINE floats square_root(floats x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = sqrtf(x[lane]);
    return x;
}

INLINE floats load_first(const float *source, int count, floats rest) {
    for (int lane = 0; lane < count; lane++) rest[lane] = source[lane];
    return rest;
}

INLINE void store_first(float *target, int count, floats value) {
    for (int lane = 0; lane < count; lane++) target[lane] = value[lane];
}

INLINE float lane_sum(floats x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

INLINE float lane_max(floats x) {
    float high = x[0];
    for (int lane = 1; lane < LANES; lane++) high = x[lane] > high ? x[lane] : high;
    return high;
}

/* These two store each lane's low bits. Its value fits a signed short, or an unsigned byte. */
INLINE void store_shorts(uint8_t *target, ints x) {
    for (int lane = 0; lane < LANES; lane++) ((int16_t *)target)[lane] = (int16_t)x[lane];
}

INLINE void store_four_as_bytes(uint8_t *target, const ints *x) {
    for (int at = 0; at < 4 * LANES; at++) target[at] = (uint8_t)x[at / LANES][at % LANES];
}
