/* Samples to cepstra in one pass, a frame in each lane, so that the FFT is plain scalar code run on vectors. */

typedef struct {
    vec re, im;
} Complex;

INLINE Complex turn(Complex z, const float *twiddle) {
    return (Complex){z.re * twiddle[0] - z.im * twiddle[1], z.re * twiddle[1] + z.im * twiddle[0]};
}

INLINE void butterfly(Complex *a, Complex *b, const float *twiddle) {
    Complex turned = turn(*b, twiddle);
    *b = (Complex){a->re - turned.re, a->im - turned.im};
    *a = (Complex){a->re + turned.re, a->im + turned.im};
}

/* In place, from bit-reversed order. Two radix-2 stages at a time, which halves the loads and stores. */
static void fft(Complex *z, int size, const float *twiddles) {
    int span = 1;
    if (__builtin_ctz((unsigned)size) % 2) {
        for (int i = 0; i < size; i += 2) butterfly(z + i, z + i + 1, twiddles);
        span = 2;
    }
    for (; span < size; span *= 4)
        for (int k = 0; k < span; k++) {
            const float *outer = twiddles + k * (size / span), *inner = twiddles + 2 * k * (size / span);
            for (int i = k; i < size; i += 4 * span) {
                Complex a = z[i], b = z[i + span], c = z[i + 2 * span], d = z[i + 3 * span];
                butterfly(&a, &b, inner);
                butterfly(&c, &d, inner);
                butterfly(&a, &c, outer);
                butterfly(&b, &d, outer + size);
                z[i] = a, z[i + span] = b, z[i + 2 * span] = c, z[i + 3 * span] = d;
            }
        }
}

/* |X[0..size]| of 2 size real samples, from the FFT Z of x[2n] + i x[2n + 1]. With E = Z[k] + conj Z[size - k] and
 * O = twiddle[k] (Z[k] - conj Z[size - k]) / i: 2 X[k] = E + O, and 2 conj X[size - k] = E - O. */
static void real_magnitudes(const Complex *z, int size, const float *twiddles, vec *magnitudes) {
    for (int k = 0; k <= size / 2; k++) {
        Complex a = z[k], b = z[(size - k) & (size - 1)];
        Complex even = {a.re + b.re, a.im - b.im}, odd = {a.im + b.im, b.re - a.re};
        butterfly(&even, &odd, twiddles + 2 * k);
        magnitudes[k] = 0.5f * vsqrt(even.re * even.re + even.im * even.im);
        magnitudes[size - k] = 0.5f * vsqrt(odd.re * odd.re + odd.im * odd.im);
    }
}

/* Divisor length - 1, about the mean, in two passes so that a DC offset costs no accuracy. */
static vec sample_variance(const vec *x, int length, vec *mean_out) {
    vec sum[4] = {0}, squares[4] = {0}; /* four chains hide the latency of an addition */
    int whole = length / 4 * 4;
    for (int n = 0; n < whole; n += 4) UNROLL for (int j = 0; j < 4; j++) sum[j] += x[n + j];
    for (int n = whole; n < length; n++) sum[0] += x[n];
    vec mean = (sum[0] + sum[1] + sum[2] + sum[3]) / (float)length;
    *mean_out = mean;
    for (int n = 0; n < whole; n += 4)
        UNROLL for (int j = 0; j < 4; j++) squares[j] += (x[n + j] - mean) * (x[n + j] - mean);
    for (int n = whole; n < length; n++) squares[0] += (x[n] - mean) * (x[n] - mean);
    return (squares[0] + squares[1] + squares[2] + squares[3]) / (float)(length - 1);
}

static int cepstra(const Analysis *analysis, const float *samples, ptrdiff_t count, float *out, float *variances) {
    int length = analysis->length, hop = analysis->hop, size = analysis->fft_size / 2, filters = analysis->filters;
    int padded = ROUND_UP(length, LANES);
    size_t reach = (size_t)(LANES - 1) * hop + padded;
    SCRATCH(float, tail, reach);
    SCRATCH(vec, x, padded);
    SCRATCH(Complex, z, size);
    SCRATCH(vec, magnitudes, size + 1);
    SCRATCH(vec, bands, filters);
    SCRATCH(int, places, 2 * size); /* where sample n goes in z, counted in vectors */
    SCRATCH(float, dct, ROUND_UP(analysis->cepstra, LANES) * filters); /* (cepstra / LANES, filters, LANES) */
    for (int c = 0; c < ROUND_UP(analysis->cepstra, LANES); c++)
        for (int f = 0; f < filters; f++)
            dct[(c / LANES * filters + f) * LANES + c % LANES] = c < analysis->cepstra ? analysis->dct[c * filters + f] : 0;
    places[0] = 0, places[1] = 1;
    for (int n = 2; n < 2 * size; n++) places[n] = places[n / 4 * 2] / 2 + (n & 2 ? size : 0) + (n & 1);

    for (ptrdiff_t t = 0; t < count; t += LANES) {
        const float *from = samples + t * hop;
        size_t left = (size_t)(count - t - 1) * hop + length;
        if (left < reach) {
            memset(tail, 0, sizeof(float) * reach);
            from = memcpy(tail, from, sizeof(float) * left);
        }
        for (int n = 0; n < length; n += LANES) {
            vec square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] = load(from + (size_t)i * hop + n);
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) x[n + i] = square[i];
        }
        vec mean, variance = sample_variance(x, length, &mean);
        if (analysis->centre)
            for (int n = 0; n < length; n++) x[n] -= mean;
        vec before = x[0];
        for (int n = 0; n < length; n++) {
            vec sample = x[n];
            ((vec *)z)[places[n]] = (sample - analysis->preemphasis * before) * analysis->window[n];
            before = sample;
        }
        for (int n = length; n < 2 * size; n++) ((vec *)z)[places[n]] = (vec){0};
        fft(z, size, analysis->twiddles);
        real_magnitudes(z, size, analysis->twiddles, magnitudes);
        if (analysis->power)
            for (int k = 0; k <= size; k++) magnitudes[k] *= magnitudes[k];
        for (int f = 0; f < filters; f++) {
            const float *filter = analysis->filterbank + (size_t)f * (size + 1);
            vec sum = {0};
            for (int k = analysis->spans[2 * f]; k < analysis->spans[2 * f + 1]; k++) sum += filter[k] * magnitudes[k];
            bands[f] = vlog2(vmax(sum + analysis->offset, splat(analysis->floor)));
        }
        int filled = (int)MIN(LANES, count - t);
        for (int first = 0; first < analysis->cepstra; first += LANES) { /* a square of cepstra by frames at a time */
            int kept = MIN(LANES, analysis->cepstra - first);
            vec square[LANES] = {0};
            for (int f = 0; f < filters; f++)
                UNROLL for (int c = 0; c < LANES; c++) square[c] += dct[(size_t)first * filters + f * LANES + c] * bands[f];
            transpose(square);
            for (int i = 0; i < filled; i++) store_first(out + (t + i) * analysis->cepstra + first, square[i], kept);
        }
        memcpy(variances + t, &variance, sizeof(float) * filled);
    }
    return 0;
}
