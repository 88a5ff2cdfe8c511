/* Log-likelihoods, nearest centroids, and the sufficient statistics for EM, k-means and MAP. */

#define ROW_VECTORS 5      /* of one component's sums, held in registers at a time */
#define FLUSH_FRAMES 4096  /* float32 sums move to float64 this often */

/* Gaussians: fit = log-likelihood, values = posteriors x total. Codebook: fit = -squared distance to `nearest`. */
static void block_fits(const Mixture *mixture, Lanes *columns, Lanes *values, Lanes total, ivec *nearest, Lanes fit) {
    Lanes best;
    if (is_codebook(mixture)) {
        tile(mixture->weights, mixture->components, mixture->terms, mixture->terms, columns, NULL, NULL, best, nearest);
        EACH_VECTOR(v) {
            vec norm = {0};
            for (int k = 1; k < mixture->terms; k++) norm += columns[k][v] * columns[k][v];
            fit[v] = -vmax(norm - 2 * best[v], splat(0));
        }
    } else {
        mixture_values(mixture, columns, values, best);
        sum_powers(values, mixture->components, best, values, total);
        EACH_VECTOR(v) fit[v] = (best[v] + vlog2(total[v])) * (float)LN2;
    }
}

static int frame_fits(const Mixture *mixture, const float *frames, ptrdiff_t count, float *fits, int32_t *nearest) {
    int width = ROUND_UP(mixture->terms, LANES);
    SCRATCH(float, rows, BLOCK * width);
    SCRATCH(Lanes, columns, width);
    SCRATCH(Lanes, values, mixture->components);
    for (ptrdiff_t t = 0; t < count; t += BLOCK) {
        Lanes total, fit;
        ivec winner[BLOCK_VECTORS] = {0};
        lift(mixture, frames + t * mixture->dims, count - t, mixture->terms, width, rows);
        to_columns(rows, mixture->terms, width, columns);
        block_fits(mixture, columns, values, total, winner, fit);
        memcpy(fits + t, fit, sizeof(float) * MIN(BLOCK, count - t));
        memcpy(nearest + t, winner, sizeof(int32_t) * MIN(BLOCK, count - t));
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
static void add_posteriors(int components, Lanes *values, const Lanes total, float threshold, uint64_t *chosen,
                           const float *rows, int width, float *sums, int sum_width) {
    Lanes scale;
    EACH_VECTOR(v) scale[v] = 1 / total[v];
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

static int statistics(const Mixture *mixture, const float *frames, ptrdiff_t count, float threshold, Statistics *out) {
    int components = mixture->components, dims = mixture->dims;
    int sum_terms = 1 + (out->squares ? 2 : 1) * dims, sum_width = ROUND_UP(sum_terms, LANES);
    int terms = MAX(sum_terms, mixture->terms), width = ROUND_UP(terms, LANES);
    size_t cells = (size_t)components * sum_width;
    SCRATCH(float, rows, BLOCK * width);
    SCRATCH(Lanes, columns, width);
    SCRATCH(Lanes, values, components);
    SCRATCH(uint64_t, chosen, components);
    SCRATCH(float, sums, cells);
    SCRATCH(double, totals, cells);
    memset(totals, 0, sizeof(double) * cells);
    out->fit = 0;
    for (ptrdiff_t start = 0; start < count; start += FLUSH_FRAMES) {
        memset(sums, 0, sizeof(float) * cells);
        for (ptrdiff_t t = start; t < MIN(count, start + FLUSH_FRAMES); t += BLOCK) {
            Lanes total, fit;
            ivec nearest[BLOCK_VECTORS];
            lift(mixture, frames + t * dims, count - t, terms, width, rows);
            to_columns(rows, mixture->terms, width, columns);
            block_fits(mixture, columns, values, total, nearest, fit);
            out->fit += block_sum(fit, count - t);
            if (!is_codebook(mixture))
                add_posteriors(components, values, total, threshold, chosen, rows, width, sums, sum_width);
            else
                for (int i = 0; i < BLOCK; i++) {
                    float *sum = sums + (size_t)nearest[i / LANES][i % LANES] * sum_width;
                    for (int k = 0; k < sum_width; k += LANES) *(vec *)(sum + k) += load(rows + i * width + k);
                }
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
