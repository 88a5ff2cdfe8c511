/* Vectors of LANES floats in GCC/Clang vector extensions. Only this file knows the instruction sets. */

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), may_alias));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define UNROLL PRAGMA(GCC unroll 32)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(n, step) (((n) + (step) - 1) / (step) * (step))
#define LN2 0.6931471805599453
#define ROUNDER 0x1.8p23f /* adding it leaves the nearest integer in a float's low bits */

#if LANES == 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define X86(operation) _mm512_##operation
#define X86_INTEGERS __m512i
#elif LANES == 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#define X86(operation) _mm256_##operation
#define X86_INTEGERS __m256i
#else
#define LANE_NUMBERS 0, 1, 2, 3
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#ifdef __x86_64__
#define X86(operation) _mm_##operation
#define X86_INTEGERS __m128i
#endif
#endif

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec x) { *(unaligned_vec *)to = x; }
#if LANES == 16
INLINE void store_first(float *to, vec x, int n) { _mm512_mask_storeu_ps(to, (__mmask16)((1u << n) - 1), x); }
#else
INLINE void store_first(float *to, vec x, int n) { n == LANES ? store(to, x) : (void)memcpy(to, &x, sizeof(float) * n); }
#endif
INLINE ivec choose(ivec mask, ivec yes, ivec no) { return (mask & yes) | (~mask & no); }
INLINE vec first_lanes(vec x, ptrdiff_t n) { return (vec)((ivec)x & ((ivec){LANE_NUMBERS} < (int32_t)MIN(n, LANES))); }

#ifdef X86
INLINE vec vmax(vec a, vec b) { return X86(max_ps)(a, b); }
INLINE vec vsqrt(vec x) { return X86(sqrt_ps)(x); }
#define bits_of(mask) X86(movemask_ps)((vec)(mask))
#else
INLINE vec vmax(vec a, vec b) { return (vec)choose(a > b, (ivec)a, (ivec)b); }
INLINE vec vsqrt(vec x) {
    for (int i = 0; i < LANES; i++) x[i] = sqrtf(x[i]);
    return x;
}
INLINE int bits_of(ivec mask) {
    ivec bits = mask & (ivec){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#endif

#if LANES > 4
INLINE ivec imax(ivec a, ivec b) { return (ivec)X86(max_epi32)((X86_INTEGERS)a, (X86_INTEGERS)b); }
#else
INLINE ivec imax(ivec a, ivec b) { return choose(a > b, a, b); }
#endif

/* A bit for each lane where a > b. */
#if LANES == 16
#define bits_above(a, b) _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ)
#define integer_bits_above(a, b) _mm512_cmpgt_epi32_mask((__m512i)(a), (__m512i)(b))
#else
#define bits_above(a, b) bits_of((a) > (b))
#define integer_bits_above bits_above
#endif

/* Writes `base` plus the place of each set bit, and returns their number. It may write over the LANES after them. */
INLINE int list_bits(uint64_t bits, uint32_t base, volatile uint32_t *list) {
    int count = __builtin_popcountll(bits);
    /* A loop for each bit would end at a place that the processor cannot foresee. Most calls need one round.
     * The list is volatile so that its stores are not gathered into vectors, which is slower. */
    for (int done = 0; done == 0 || done < count; done += 4)
        UNROLL for (int i = 0; i < 4; i++) {
            list[done + i] = base + (uint32_t)__builtin_ctzll(bits | 1ull << 63);
            bits &= bits - 1;
        }
    return count;
}

/* Each lane holds two 16-bit integers: sum + a.low b.low + a.high b.high. */
INLINE ivec add_pair_products(ivec sum, ivec a, ivec b) {
#if LANES == 16
    return (ivec)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
#elif defined(X86)
    return (ivec)((uvec)sum + (uvec)X86(madd_epi16)((X86_INTEGERS)a, (X86_INTEGERS)b));
#else
    ivec low = ((ivec)((uvec)a << 16) >> 16) * ((ivec)((uvec)b << 16) >> 16);
    return (ivec)((uvec)sum + (uvec)low + (uvec)((a >> 16) * (b >> 16)));
#endif
}

/* 2^x for x <= 0, to 3e-7. Below 2^-100 it gives that, so that no product with it is subnormal and slow. */
INLINE vec vexp2(vec x) {
    x = vmax(x, splat(-100));
    vec whole = x + ROUNDER, f = x - (whole - ROUNDER);
    vec p = 1 + f * (0.69314698f + f * (0.24022242f + f * (0.05550734f + f * (0.00967151f + f * 0.00132647f))));
    return (vec)((uvec)p + ((uvec)whole << 23));
}

/* log2 of normal, positive x = m 2^e with m near 1, from ln m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec vlog2(vec x) {
    const int32_t sqrt_half = 0x3f3504f3;
    ivec above = ((ivec)x & INT32_MAX) - sqrt_half;
    vec m = (vec)((above & 0x7fffff) + sqrt_half), s = (m - 1) / (m + 1), z = s * s;
    vec series = 1 + z * (1.f / 3 + z * (1.f / 5 + z * (1.f / 7 + z * (1.f / 9))));
    return __builtin_convertvector(above >> 23, vec) + (float)(2 / LN2) * s * series;
}

INLINE double lane_sum(vec x) {
    double sum = 0;
    for (int i = 0; i < LANES; i++) sum += x[i];
    return sum;
}

INLINE vec sum_in_every_lane(vec x) {
    UNROLL for (int round = 1; round < LANES; round *= 2) x = SHUFFLE(x, x, LOW_HALVES) + SHUFFLE(x, x, HIGH_HALVES);
    return x;
}

INLINE void transpose(vec square[LANES]) {
    UNROLL for (int round = 1; round < LANES; round *= 2) {
        vec next[LANES];
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = SHUFFLE(square[i], square[i + LANES / 2], LOW_HALVES);
            next[2 * i + 1] = SHUFFLE(square[i], square[i + LANES / 2], HIGH_HALVES);
        }
        UNROLL for (int i = 0; i < LANES; i++) square[i] = next[i];
    }
}

/* Lane i of the result is the sum of the lanes of rows[i]. Overwrites the rows. */
INLINE vec row_sums(vec rows[LANES]) {
    UNROLL for (int half = LANES / 2; half > 0; half /= 2)
        UNROLL for (int i = 0; i < half; i++)
            rows[i] = SHUFFLE(rows[i], rows[i + half], LOW_HALVES) + SHUFFLE(rows[i], rows[i + half], HIGH_HALVES);
    return rows[0];
}

/* Aligned scratch memory that is freed when its variable leaves scope. */
static void release(void *variable) { free(*(void **)variable); }
#define SCRATCH(type, name, count) \
    type *name __attribute__((cleanup(release))) = aligned_alloc(64, ROUND_UP(sizeof(type) * (size_t)(count) + 1, 64)); \
    if (!name) return -1
