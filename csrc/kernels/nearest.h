/* The nearest centroid of each frame. A float32 product is at the processor's limit, so 16-bit integers, at twice
 * the rate, find the few centroids that can be nearest, and float32 decides among those.
 *
 * A frame [lever, y] and the rows [bias / lever, weights] are each scaled to a length of at most REACH, and rounded.
 * That moves each of n terms by at most 1/2, and so a product by at most sqrt(n) REACH + n / 4. A centroid whose
 * product is more than twice that below the best cannot be the nearest. */

typedef ivec Pairs[BLOCK_VECTORS]; /* two 16-bit terms, or one product, for each frame of a block */
typedef int16_t short_vec __attribute__((vector_size(2 * LANES), may_alias));
typedef int32_t aliased_pair __attribute__((may_alias));

typedef struct {
    int components, terms, width;
    float lever;      /* balances the bias against the other terms */
    float *weights;   /* (components, width) */
    int16_t *rounded; /* (components, width) */
} Screen;

#define NEW_SCREEN(name, mixture) \
    SCRATCH(float, name##_weights, (size_t)(mixture)->components * (mixture)->width); \
    SCRATCH(int16_t, name##_rounded, (size_t)(mixture)->components * (mixture)->width); \
    Screen name = {(mixture)->components, (mixture)->terms, (mixture)->width, 1, name##_weights, name##_rounded}

/* The nearest integer, in the low 16 bits. */
INLINE uvec rounded(vec x) { return (uvec)(x + ROUNDER); }

static void round_weights(Screen *screen) {
    vec first = splat(1), longest = splat(1e-30f);
    first[0] = 1 / screen->lever;
    for (int c = 0; c < screen->components; c++) {
        const vec *row = (const vec *)(screen->weights + (size_t)c * screen->width);
        vec squares = row[0] * first * row[0] * first;
        for (int j = 1; j < screen->width / LANES; j++) squares += row[j] * row[j];
        longest = vmax(sum_in_every_lane(squares), longest);
    }
    vec scale = REACH / vsqrt(longest);
    for (size_t at = 0; at < (size_t)screen->components * screen->width; at += screen->width)
        for (int k = 0; k < screen->width; k += LANES) {
            vec x = load(screen->weights + at + k) * scale;
            if (!k) x *= first;
            *(short_vec *)(screen->rounded + at + k) = __builtin_convertvector(rounded(x), short_vec);
        }
}

static void screen_codebook(const Mixture *mixture, Screen *screen) {
    float largest_bias = 1e-30f;
    memcpy(screen->weights, mixture->weights, sizeof(float) * screen->components * screen->width);
    for (size_t c = 0; c < (size_t)screen->components; c++)
        largest_bias = MAX(fabsf(screen->weights[c * screen->width]), largest_bias);
    screen->lever = sqrtf(largest_bias);
    round_weights(screen);
}

static void screen_speaker(const Screen *ubm, const float *change, Screen *screen) {
    for (size_t i = 0; i < (size_t)ubm->components * ubm->width; i += LANES)
        store(screen->weights + i, load(ubm->weights + i) + load(change + i));
    screen->lever = ubm->lever;
    round_weights(screen);
}

/* pairs ((terms + 1) / 2) from a block's columns; and each frame's |y|^2. */
static void round_frames(const Screen *screen, Lanes *columns, Pairs *pairs, Lanes norms) {
    EACH_VECTOR(v) {
        vec norm = {0}, lever = splat(screen->lever);
        for (int k = 1; k < screen->terms; k++) norm += columns[k][v] * columns[k][v];
        vec scale = REACH / vsqrt(norm + lever * lever);
        for (int k = 0; k < screen->terms; k += 2) {
            uvec pair = rounded(k ? columns[k][v] * scale : lever * scale) & 0xffff;
            if (k + 1 < screen->terms) pair |= rounded(columns[k + 1][v] * scale) << 16;
            pairs[k / 2][v] = (ivec)pair;
        }
        norms[v] = norm;
    }
}

/* The products of TILE_ROWS components' rounded weights, from `first` on. The last tile repeats the last component. */
INLINE void pair_tile(const int16_t *weights, int stride, int first, int components, int pair_count, Pairs *pairs,
                      Pairs sum[TILE_ROWS]) {
    const aliased_pair *row[TILE_ROWS];
    UNROLL for (int r = 0; r < TILE_ROWS; r++) {
        row[r] = (const aliased_pair *)(weights + (size_t)MIN(first + r, components - 1) * stride);
        EACH_VECTOR(v) sum[r][v] = (ivec){0};
    }
    for (ptrdiff_t k = 0; k < pair_count; k++)
        UNROLL for (int r = 0; r < TILE_ROWS; r++)
            EACH_VECTOR(v) sum[r][v] = add_pair_products(sum[r][v], row[r][k] + (ivec){0}, pairs[k][v]);
}

/* As `tile`, in integers. */
static void rounded_products(const Screen *screen, Pairs *pairs, Pairs *products, Pairs best) {
    int components = screen->components;
    EACH_VECTOR(v) best[v] = INT32_MIN + (ivec){0};
    for (int first = 0; first < components; first += TILE_ROWS) {
        Pairs sum[TILE_ROWS];
        pair_tile(screen->rounded, screen->width, first, components, (screen->terms + 1) / 2, pairs, sum);
        EACH_VECTOR(v) {
            ivec most = best[v];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                products[MIN(first + r, components - 1)][v] = sum[r][v];
                most = imax(most, sum[r][v]);
            }
            best[v] = most;
        }
    }
}

/* For the first `count` frames of a block: the winning component, and its value in float32. */
static void find_nearest(const Screen *screen, Pairs *pairs, const float *rows, int width, ptrdiff_t count,
                         Pairs *products, int32_t winner[BLOCK], Lanes value) {
    Pairs floor;
    rounded_products(screen, pairs, products, floor);
    uint32_t doubt = (uint32_t)(2.1f * sqrtf((float)screen->terms) * REACH) + (uint32_t)screen->terms;
    uint64_t real_frames = UINT64_MAX >> (64 - MIN(count, BLOCK));
    float *best = (float *)value;
    EACH_VECTOR(v) floor[v] = (ivec)((uvec)floor[v] - doubt), value[v] = splat(-INFINITY);
    memset(winner, 0, sizeof(int32_t) * BLOCK);
    for (int first = 0; first < screen->components; first += 64) {
        uint64_t frames_of[64], candidates = 0; /* two levels of bits, so that no branch is taken per component */
        for (int c = 0; c < MIN(64, screen->components - first); c++) {
            uint64_t bits = 0;
            EACH_VECTOR(v) bits |= (uint64_t)integer_bits_above(products[first + c][v], floor[v]) << (v * LANES);
            frames_of[c] = bits & real_frames;
            candidates |= (uint64_t)(frames_of[c] != 0) << c;
        }
        for (; candidates; candidates &= candidates - 1) {
            int c = __builtin_ctzll(candidates);
            const float *weights = screen->weights + (size_t)(first + c) * screen->width;
            for (uint64_t left = frames_of[c]; left; left &= left - 1) {
                int t = __builtin_ctzll(left);
                vec sum = {0};
                for (int k = 0; k < screen->terms; k += LANES) sum += load(weights + k) * load(rows + t * width + k);
                float exact = sum_in_every_lane(sum)[0];
                winner[t] = exact > best[t] ? first + c : winner[t];
                best[t] = MAX(exact, best[t]);
            }
        }
    }
}
