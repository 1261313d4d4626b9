/* primitives.inc's operations as single AVX2 or AVX-512 instructions. The compiler's own choices
 * cost a quarter of the integer products' speed: it copies sums between registers, and its
 * broadcast takes an arithmetic port. */
#define HAS_ASSEMBLY 1

INLINE ints dot_floats(ints sum, ints input, ints weights) {
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
    return sum;
}

INLINE ints accumulate(ints sum, ints term) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(term));
    return sum;
}

INLINE ints accumulate_shorts(ints sum, ints term) {
    __asm__("vpaddw %1, %0, %0" : "+v"(sum) : "v"(term));
    return sum;
}

INLINE ints splat_word(const uint8_t *bytes) {
    ints words;
    __asm__("vbroadcastss %1, %0" : "=v"(words) : "m"(*(const uint8_t(*)[4])bytes));
    return words;
}

#if LANES == 16
INLINE floats at_least(floats x, floats low) { return _mm512_max_ps(low, x); }
INLINE floats at_most(floats x, floats high) { return _mm512_min_ps(high, x); }

INLINE floats load_first(const float *source, int count, floats rest) {
    return _mm512_mask_loadu_ps(rest, (1u << count) - 1, source);
}

INLINE void store_first(float *target, int count, floats value) {
    _mm512_mask_storeu_ps(target, (1u << count) - 1, value);
}
#else
INLINE floats at_least(floats x, floats low) { return _mm256_max_ps(low, x); }
INLINE floats at_most(floats x, floats high) { return _mm256_min_ps(high, x); }
INLINE ints first_lanes(int count) { return (ints){0, 1, 2, 3, 4, 5, 6, 7} < count; }

INLINE floats load_first(const float *source, int count, floats rest) {
    ints mask = first_lanes(count);
    return choose(mask, _mm256_maskload_ps(source, (__m256i)mask), rest);
}

INLINE void store_first(float *target, int count, floats value) {
    _mm256_maskstore_ps(target, (__m256i)first_lanes(count), value);
}
#endif
