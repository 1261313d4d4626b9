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
INLINE floats maximum(floats x, floats low) { return _mm512_max_ps(low, x); }
INLINE floats minimum(floats x, floats high) { return _mm512_min_ps(high, x); }
INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }
INLINE float lane_sum(floats x) { return _mm512_reduce_add_ps(x); }
INLINE float lane_max(floats x) { return _mm512_reduce_max_ps(x); }

INLINE floats load_first(const float *source, int count, floats rest) {
    return _mm512_mask_loadu_ps(rest, (1u << count) - 1, source);
}

INLINE void store_first(float *target, int count, floats value) {
    _mm512_mask_storeu_ps(target, (1u << count) - 1, value);
}

INLINE void store_shorts(uint8_t *target, ints x) {
    _mm256_storeu_si256((__m256i *)target, _mm512_cvtepi32_epi16((__m512i)x));
}

INLINE void store_four_as_bytes(uint8_t *target, const ints *x) {
    __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32((__m512i)x[0], (__m512i)x[1]),
                                        _mm512_packs_epi32((__m512i)x[2], (__m512i)x[3]));
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(target, _mm512_permutexvar_epi32(order, bytes));
}
#else
INLINE floats maximum(floats x, floats low) { return _mm256_max_ps(low, x); }
INLINE floats minimum(floats x, floats high) { return _mm256_min_ps(high, x); }
INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }
INLINE ints first_lanes(int count) { return (ints){0, 1, 2, 3, 4, 5, 6, 7} < count; }

INLINE float lane_sum(floats x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

INLINE float lane_max(floats x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return half[0] > half[1] ? half[0] : half[1];
}

INLINE floats load_first(const float *source, int count, floats rest) {
    ints mask = first_lanes(count);
    return choose(mask, _mm256_maskload_ps(source, (__m256i)mask), rest);
}

INLINE void store_first(float *target, int count, floats value) {
    _mm256_maskstore_ps(target, (__m256i)first_lanes(count), value);
}

INLINE __m128i as_shorts(ints x) {
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                           _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE void store_shorts(uint8_t *target, ints x) {
    _mm_storeu_si128((__m128i *)target, as_shorts(x));
}

INLINE void store_four_as_bytes(uint8_t *target, const ints *x) {
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                        _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
    __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256((__m256i *)target, _mm256_permutevar8x32_epi32(bytes, order));
}
#endif
