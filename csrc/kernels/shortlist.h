/* The few components that matter to each frame, for about half the work of computing all.
 *
 * A frame's terms and a component's weights are each scaled to the length REACH, and rounded to 16 bits. As in
 * nearest.h, their product then moves by at most `doubt`. Scaled back, and with the bias added, it is an estimate of the
 * component's value that is within doubt x the component's step x the frame's step. Only the components that could
 * pass some floor are computed again, in float32. */

#define BISECTIONS 10
#define CHAINS 4 /* exact products at a time */
#define AHEAD 16 /* places in the list whose weights are on their way */
#define GROUPS_PER_PLACE 4 /* the k-th best of that many times k groups is a close floor for the k-th best component */

typedef struct {
    const Mixture *mixture;
    float doubt;
    float *rows;     /* (BLOCK, width) */
    Lanes *columns;  /* (width) */
    Pairs *pairs;    /* (width / 2) */
    Lanes *values;   /* (components) */
    Lanes *least;    /* (groups) the best value of each group of components is at least this */
    uint32_t *list;  /* component x BLOCK + frame */
    float *exact;    /* the value of each in the list */
    Lanes step;
} Shortlist;

#define NEW_SHORTLIST(name, mixture) \
    SCRATCH(float, name##_rows, BLOCK * (mixture)->width); \
    SCRATCH(Lanes, name##_columns, (mixture)->width + 1); \
    SCRATCH(Pairs, name##_pairs, (mixture)->width); \
    SCRATCH(Lanes, name##_values, (mixture)->components); \
    SCRATCH(Lanes, name##_least, (mixture)->components / TILE_ROWS + 1); \
    SCRATCH(uint32_t, name##_list, (size_t)BLOCK * (mixture)->components + LANES); \
    SCRATCH(float, name##_exact, (size_t)BLOCK * (mixture)->components + LANES); \
    Shortlist name = {mixture, 1.05f * sqrtf((float)(mixture)->terms) * REACH + (mixture)->terms, name##_rows, \
                      name##_columns, name##_pairs, name##_values, name##_least, name##_list, name##_exact, .step = {{0}}}

static void round_terms(Shortlist *block) {
    const Mixture *mixture = block->mixture;
    int count = mixture->terms - 1;
    Lanes *terms = block->columns + 1, norm, scale;
    EACH_VECTOR(v) norm[v] = splat(1e-30f), terms[count][v] = (vec){0};
    for (int k = 0; k < count; k++)
        EACH_VECTOR(v) {
            terms[k][v] *= mixture->balance[k];
            norm[v] += terms[k][v] * terms[k][v];
        }
    EACH_VECTOR(v) block->step[v] = vsqrt(norm[v]) / REACH, scale[v] = 1 / block->step[v];
    for (int k = 0; k < count; k += 2)
        EACH_VECTOR(v) {
            uvec low = rounded(terms[k][v] * scale[v]), high = rounded(terms[k + 1][v] * scale[v]);
            block->pairs[k / 2][v] = (ivec)((low & 0xffff) | high << 16);
        }
}

/* Fills `rows`, `values` with estimates, and `least` for groups of that many tiles. Returns the number of groups. */
static int estimate(Shortlist *block, const float *frames, ptrdiff_t count, int tiles) {
    const Mixture *mixture = block->mixture;
    int components = mixture->components, pair_count = mixture->terms / 2, groups = 0;
    lift(mixture, frames, count, mixture->terms, mixture->width, block->rows);
    to_columns(block->rows, mixture->terms, mixture->width, block->columns);
    round_terms(block);
    for (int first = 0, left = 0; first < components; first += TILE_ROWS, left--) {
        Pairs sum[TILE_ROWS];
        Lanes most;
        float coarsest = 0;
        const char *next = (const char *)(mixture->rounded + (size_t)MIN(first + TILE_ROWS, components) * 2 * pair_count);
        for (int at = 0; at < TILE_ROWS * 4 * pair_count; at += 64) __builtin_prefetch(next + at, 0, 2);
        pair_tile(mixture->rounded, 2 * pair_count, first, components, pair_count, block->pairs, sum);
        EACH_VECTOR(v) most[v] = splat(-INFINITY);
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            int c = MIN(first + r, components - 1);
            float step = mixture->steps[c], bias = mixture->weights[(size_t)c * mixture->width];
            coarsest = MAX(coarsest, step);
            EACH_VECTOR(v) {
                vec value = __builtin_convertvector(sum[r][v], vec) * (step * block->step[v]) + bias;
                block->values[c][v] = value;
                most[v] = vmax(most[v], value);
            }
        }
        if (!left) {
            EACH_VECTOR(v) block->least[groups][v] = splat(-INFINITY);
            groups++, left = tiles;
        }
        vec *least = block->least[groups - 1];
        EACH_VECTOR(v) least[v] = vmax(least[v], most[v] - block->doubt * coarsest * block->step[v]);
    }
    return groups;
}

/* A value that at least `top` groups reach, by bisection. */
static void floor_of_top(const Shortlist *block, int groups, int top, Lanes floor) {
    Lanes high;
    EACH_VECTOR(v) floor[v] = high[v] = groups < top ? splat(-INFINITY) : block->least[0][v];
    if (groups < top) return;
    for (int g = 1; g < groups; g++)
        EACH_VECTOR(v) floor[v] = -vmax(-floor[v], -block->least[g][v]), high[v] = vmax(high[v], block->least[g][v]);
    for (int round = 0; round < BISECTIONS; round++) {
        Lanes middle;
        Pairs reaching = {{0}};
        EACH_VECTOR(v) middle[v] = (floor[v] + high[v]) / 2;
        for (int g = 0; g < groups; g++) EACH_VECTOR(v) reaching[v] -= block->least[g][v] >= middle[v];
        EACH_VECTOR(v) {
            ivec enough = reaching[v] >= top;
            floor[v] = (vec)choose(enough, (ivec)middle[v], (ivec)floor[v]);
            high[v] = (vec)choose(enough, (ivec)high[v], (ivec)middle[v]);
        }
    }
}

/* Lists the components whose estimates are not below the floor by more than their possible error, and computes
 * them exactly. Returns the length of the list. */
static size_t recheck(Shortlist *block, ptrdiff_t count, const Lanes floor) {
    const Mixture *mixture = block->mixture;
    uint64_t real_frames = UINT64_MAX >> (64 - MIN(count, BLOCK));
    uint32_t *list = block->list;
    size_t length = 0, width = (size_t)mixture->width;
    Lanes slack, limit;
    EACH_VECTOR(v) slack[v] = block->doubt * block->step[v], limit[v] = floor[v];
    for (int c = 0; c < mixture->components; c++) {
        uint64_t below = 0;
        EACH_VECTOR(v)
            below |= (uint64_t)bits_above(limit[v], block->values[c][v] + mixture->steps[c] * slack[v]) << (v * LANES);
        length += list_bits(~below & real_frames, (uint32_t)c * BLOCK, list + length);
    }
    memset(list + length, 0, sizeof(uint32_t) * LANES);
    for (size_t at = 0; at < length; at += LANES) {
        vec products[LANES];
        UNROLL for (int first = 0; first < LANES; first += CHAINS) {
            const float *weights[CHAINS], *rows[CHAINS];
            const float *later = mixture->weights + list[MIN(at + first + AHEAD, length)] / BLOCK * width;
            vec sum[CHAINS] = {0};
            UNROLL for (int i = 0; i < CHAINS; i++) {
                weights[i] = mixture->weights + list[at + first + i] / BLOCK * width;
                rows[i] = block->rows + list[at + first + i] % BLOCK * width;
            }
            for (size_t k = 0; k < width; k += LANES) {
                __builtin_prefetch(later + k);
                UNROLL for (int i = 0; i < CHAINS; i++) sum[i] += load(weights[i] + k) * load(rows[i] + k);
            }
            UNROLL for (int i = 0; i < CHAINS; i++) products[first + i] = sum[i];
        }
        store(block->exact + at, row_sums(products));
    }
    return length;
}

/* Each frame's `top` best components are among its first places in `values` and `owners`; the number of places is
 * returned. A frame that needs fewer has minus infinity in the rest. */
static int best_components(Shortlist *block, const float *frames, ptrdiff_t count, int top, Pairs *owners) {
    int tiles = MAX(1, block->mixture->components / TILE_ROWS / top / GROUPS_PER_PLACE), places = 0, used[BLOCK] = {0};
    Lanes floor;
    floor_of_top(block, estimate(block, frames, count, tiles), top, floor);
    size_t length = recheck(block, count, floor);
    for (size_t at = 0; at < length; at++) {
        int t = block->list[at] % BLOCK, place = used[t]++;
        if (place == places) {
            EACH_VECTOR(v) block->values[places][v] = splat(-INFINITY), owners[places][v] = (ivec){0};
            places++;
        }
        ((float *)block->values[place])[t] = block->exact[at];
        ((int32_t *)owners[place])[t] = (int32_t)(block->list[at] / BLOCK);
    }
    return places;
}

/* out (count, room) gets each frame's best values in no order, then minus infinity. Returns 1 if they do not fit. */
static int best_values(const Mixture *mixture, const float *frames, ptrdiff_t count, int top, int room, float *out) {
    NEW_SHORTLIST(block, mixture);
    SCRATCH(Pairs, owners, mixture->components);
    for (ptrdiff_t start = 0; start < count; start += BLOCK) {
        int places = best_components(&block, frames + start * mixture->dims, count - start, top, owners);
        if (places > room) return 1;
        for (ptrdiff_t t = 0; t < MIN(BLOCK, count - start); t++)
            for (int place = 0; place < room; place++)
                out[(start + t) * room + place] = place < places ? ((float *)block.values[place])[t] : -INFINITY;
    }
    return 0;
}
