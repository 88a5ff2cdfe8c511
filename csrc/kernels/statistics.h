/* Log-likelihoods, nearest centroids, and the sufficient statistics for EM, k-means and MAP. */

#define ROW_VECTORS 5      /* of one component's sums, held in registers at a time */
#define FLUSH_FRAMES 4096  /* float32 sums move to float64 this often */
#define LIST_PARTS 4
#define MANY_COMPONENTS 256 /* a shortlist pays with this many or more, */
#define SPARSE 6            /* and while it holds less than one in this many of them */

/* One block of frames under either kind of mixture, with the memory that it takes. */
typedef struct {
    const Mixture *mixture;
    int terms, width; /* of `rows`, which may reach past the mixture's terms */
    float *rows;
    Lanes *columns;
    Lanes *values; /* Gaussians: posteriors x total */
    Screen screen;
    Pairs *pairs;
    Lanes total, fit; /* the log-likelihood, or minus the squared distance to `nearest` */
    int32_t nearest[BLOCK];
} Block;

#define NEW_BLOCK(name, mixture, terms) \
    SCRATCH(float, name##_rows, BLOCK * ROUND_UP(terms, LANES)); \
    SCRATCH(Lanes, name##_columns, ROUND_UP(terms, LANES)); \
    SCRATCH(Lanes, name##_values, (mixture)->components); \
    SCRATCH(Pairs, name##_pairs, terms); \
    NEW_SCREEN(name##_screen, mixture); \
    if (is_codebook(mixture)) screen_codebook(mixture, &name##_screen); \
    Block name = {mixture, terms, ROUND_UP(terms, LANES), name##_rows, name##_columns, name##_values, \
                  name##_screen, name##_pairs, .nearest = {0}}

static void fit_block(Block *block, const float *frames, ptrdiff_t count) {
    const Mixture *mixture = block->mixture;
    Lanes best, norms;
    lift(mixture, frames, count, block->terms, block->width, block->rows);
    to_columns(block->rows, mixture->terms, block->width, block->columns);
    if (is_codebook(mixture)) {
        Pairs *products = (Pairs *)block->values;
        round_frames(&block->screen, block->columns, block->pairs, norms);
        find_nearest(&block->screen, block->pairs, block->rows, block->width, count, products, block->nearest, best);
        EACH_VECTOR(v) block->fit[v] = -vmax(norms[v] - 2 * best[v], splat(0));
    } else {
        mixture_values(mixture, block->columns, block->values, best);
        sum_powers(block->values, mixture->components, best, block->values, block->total);
        EACH_VECTOR(v) block->fit[v] = (best[v] + vlog2(block->total[v])) * (float)LN2;
    }
}

static int frame_fits(const Mixture *mixture, const float *frames, ptrdiff_t count, float *fits, int32_t *nearest) {
    NEW_BLOCK(block, mixture, mixture->terms);
    for (ptrdiff_t t = 0; t < count; t += BLOCK) {
        fit_block(&block, frames + t * mixture->dims, count - t);
        memcpy(fits + t, block.fit, sizeof(float) * MIN(BLOCK, count - t));
        memcpy(nearest + t, block.nearest, sizeof(int32_t) * MIN(BLOCK, count - t));
    }
    return 0;
}

/* sums[c] += posterior x row, over the frames whose bits are set in chosen[c], for `vectors` vectors of the row. */
INLINE void add_chosen(int vectors, int components, const uint64_t *chosen, Lanes *posteriors, const float *rows,
                       int width, float *sums, int sum_width) {
    for (int c = 0; c < components; c++) {
        vec sum[ROW_VECTORS], *held = (vec *)(sums + (size_t)c * sum_width);
        UNROLL for (int j = 0; j < vectors; j++) sum[j] = held[j];
        for (uint64_t left = chosen[c]; left; left &= left - 1) {
            size_t t = (size_t)__builtin_ctzll(left);
            float posterior = ((const float *)posteriors[c])[t];
            UNROLL for (int j = 0; j < vectors; j++) sum[j] += posterior * ((const vec *)(rows + t * width))[j];
        }
        UNROLL for (int j = 0; j < vectors; j++) held[j] = sum[j];
    }
}

/* Most posteriors are tiny, so only those above the threshold are added. */
static void add_posteriors(Block *block, float threshold, uint64_t *chosen, float *sums, int sum_width) {
    int components = block->mixture->components, width = block->width;
    const float *rows = block->rows;
    Lanes *values = block->values;
    Lanes scale;
    EACH_VECTOR(v) scale[v] = 1 / block->total[v];
    for (int c = 0; c < components; c++) {
        uint64_t bits = 0;
        EACH_VECTOR(v) {
            values[c][v] *= scale[v];
            bits |= (uint64_t)bits_above(values[c][v], splat(threshold)) << (v * LANES);
        }
        chosen[c] = bits;
    }
    for (int k = 0; k < sum_width; k += ROW_VECTORS * LANES)
        switch (MIN((sum_width - k) / LANES, ROW_VECTORS)) {
#define WITH(vectors) \
    case vectors: add_chosen(vectors, components, chosen, values, rows + k, width, sums + k, sum_width); break
            WITH(1); WITH(2); WITH(3); WITH(4); WITH(5);
#undef WITH
        }
}

static void add_cells(const Block *block, float *sums, int sum_width) {
    for (int t = 0; t < BLOCK; t++) {
        float *sum = sums + (size_t)block->nearest[t] * sum_width;
        for (int k = 0; k < sum_width; k += LANES) *(vec *)(sum + k) += load(block->rows + t * block->width + k);
    }
}

/* sums[c] += posterior x row, for `vectors` vectors of the row. Neighbours in the list add to the same sums and would
 * wait for each other, so its parts are taken in turn. */
INLINE void add_listed(int vectors, const Shortlist *block, size_t length, const float *scale, float *sums) {
    size_t part = (length + LIST_PARTS - 1) / LIST_PARTS, width = (size_t)block->mixture->width;
    for (size_t start = 0; start < part; start++)
        for (size_t at = start; at < length; at += part) {
            size_t c = block->list[at] / BLOCK, t = block->list[at] % BLOCK;
            vec *sum = (vec *)sums + c * vectors, *row = (vec *)(block->rows + t * width);
            float posterior = block->exact[at] * scale[t];
            for (int j = 0; j < vectors; j++) sum[j] += posterior * row[j];
        }
}

/* As `fit_block` and `add_posteriors`, on the components that may pass twice the threshold times the frame's largest
 * posterior, which is about a half. Returns how many those were. */
static size_t add_shortlist(Shortlist *block, const float *frames, ptrdiff_t count, float threshold, float *sums,
                            int sum_width, double *total_fit) {
    Lanes floor, best, total = {{0}}, fit;
    float *most = (float *)best, *scale = (float *)total;
    estimate(block, frames, count, block->mixture->components);
    EACH_VECTOR(v) best[v] = block->least[0][v], floor[v] = best[v] + log2f(2 * threshold);
    size_t length = recheck(block, count, floor);
    float *exact = block->exact;
    const uint32_t *list = block->list;
    for (size_t at = 0; at < length; at++) most[list[at] % BLOCK] = MAX(most[list[at] % BLOCK], exact[at]);
    for (size_t at = 0; at < length; at++) exact[at] -= most[list[at] % BLOCK];
    for (size_t at = 0; at < length; at += LANES) store(exact + at, vexp2(load(exact + at)));
    for (size_t at = 0; at < length; at++) scale[list[at] % BLOCK] += exact[at];
    EACH_VECTOR(v) fit[v] = (best[v] + vlog2(total[v])) * (float)LN2, total[v] = 1 / total[v];
    *total_fit += block_sum(fit, count);
#define ADD(vectors) add_listed(vectors, block, length, scale, sums)
    int vectors = sum_width / LANES;
    vectors == 3 ? ADD(3) : vectors == 5 ? ADD(5) : vectors == 10 ? ADD(10) : ADD(vectors);
#undef ADD
    return length;
}

static int statistics(const Mixture *mixture, const float *frames, ptrdiff_t count, float threshold, Statistics *out) {
    int components = mixture->components, dims = mixture->dims;
    int sum_terms = 1 + (out->squares ? 2 : 1) * dims, sum_width = ROUND_UP(sum_terms, LANES);
    size_t cells = (size_t)components * sum_width;
    NEW_BLOCK(block, mixture, MAX(sum_terms, mixture->terms));
    NEW_SHORTLIST(shortlist, mixture);
    SCRATCH(uint64_t, chosen, components);
    SCRATCH(float, sums, cells);
    SCRATCH(double, totals, cells);
    memset(totals, 0, sizeof(double) * cells);
    out->fit = 0;
    size_t listed = 0;
    int sparse = !is_codebook(mixture) && threshold > 0 && components >= MANY_COMPONENTS;
    for (ptrdiff_t start = 0; start < count; start += FLUSH_FRAMES) {
        memset(sums, 0, sizeof(float) * cells);
        for (ptrdiff_t t = start; t < MIN(count, start + FLUSH_FRAMES); t += BLOCK) {
            if (sparse) {
                listed += add_shortlist(&shortlist, frames + t * dims, count - t, threshold, sums, sum_width, &out->fit);
                sparse = listed * SPARSE < (size_t)(t + 4 * BLOCK) * components;
                continue;
            }
            fit_block(&block, frames + t * dims, count - t);
            out->fit += block_sum(block.fit, count - t);
            if (is_codebook(mixture))
                add_cells(&block, sums, sum_width);
            else
                add_posteriors(&block, threshold, chosen, sums, sum_width);
        }
        for (size_t i = 0; i < cells; i++) totals[i] += sums[i];
    }
    /* From moments about the centre to moments about each mean m: F - n m, and S - 2 m F + n m^2. */
    for (size_t c = 0; c < (size_t)components; c++) {
        const double *first = totals + c * sum_width + 1, *second = first + dims, n = first[-1];
        const float *mean = mixture->means + c * dims;
        out->counts[c] = (float)n;
        for (int d = 0; d < dims; d++) out->sums[c * dims + d] = (float)(first[d] - n * mean[d]);
        if (out->squares)
            for (int d = 0; d < dims; d++)
                out->squares[c * dims + d] = (float)(second[d] - (2 * first[d] - n * mean[d]) * mean[d]);
    }
    return 0;
}
