/* Filters and normalisers along time, on frames (count, dims) with count > 0. */

#define SUM_FRAMES 64 /* float32 sums move to float64 this often */

/* slope[t] = (2 (x[t + 2] - x[t - 2]) + x[t + 1] - x[t - 1]) / 10, the regression line's over five frames.
 * x has two more frames before its start, and two after its end. */
static void regress(const float *restrict x, ptrdiff_t count, ptrdiff_t dims, float *restrict slope) {
    for (ptrdiff_t i = 0; i < count * dims; i++)
        slope[i] = 0.2f * (x[i + 2 * dims] - x[i - 2 * dims]) + 0.1f * (x[i + dims] - x[i - dims]);
}

/* y[t] = pole y[t - 1] + the slope at t - 2, as if the first frame had always been there. In place. */
static int rasta(float *frames, ptrdiff_t count, int dims, float pole) {
    SCRATCH(float, x, (count + 4) * dims + LANES);
    SCRATCH(float, slope, count * dims + LANES);
    for (int t = 0; t < 4; t++) memcpy(x + t * dims, frames, sizeof(float) * dims);
    memcpy(x + 4 * dims, frames, sizeof(float) * count * dims);
    regress(x + 2 * dims, count, dims, slope);
    store(slope + count * dims, (vec){0});
    /* Last columns first: their spare lanes spill into the next row's first columns, which are written later. */
    for (int d = (dims - 1) / LANES * LANES; d >= 0; d -= LANES) {
        vec y = {0};
        for (ptrdiff_t t = 0; t < count; t++) {
            y = pole * y + load(slope + t * dims + d);
            store(x + t * dims + d, y);
        }
    }
    memcpy(frames, x, sizeof(float) * count * dims);
    return 0;
}

/* out = the kept frames, each followed by `order` derivatives. The first and last frames repeat beyond the ends. */
static int deltas(const float *frames, ptrdiff_t count, int dims, int order, const uint8_t *keep, float *out) {
    ptrdiff_t plane = (count + 4) * dims;
    SCRATCH(float, planes, (order + 1) * plane + LANES);
    SCRATCH(float, row, (order + 1) * dims + LANES);
    memcpy(planes + 2 * dims, frames, sizeof(float) * count * dims);
    for (int level = 0; level < order; level++) {
        float *x = planes + level * plane + 2 * dims;
        for (int t = 1; t <= 2; t++) {
            memcpy(x - t * dims, x, sizeof(float) * dims);
            memcpy(x + (count - 1 + t) * dims, x + (count - 1) * dims, sizeof(float) * dims);
        }
        regress(x, count, dims, x + plane);
    }
    ptrdiff_t left = 0, width = (order + 1) * dims;
    for (ptrdiff_t t = 0; t < count; t++) left += keep[t] ? width : 0;
    for (ptrdiff_t t = 0; t < count; t++) {
        if (!keep[t]) continue;
        /* Whole vectors overrun a row's end, so the last rows are put together aside. */
        float *to = left >= width + LANES ? out : row;
        for (int level = 0; level <= order; level++)
            for (int d = 0; d < dims; d += LANES)
                store(to + level * dims + d, load(planes + level * plane + (t + 2) * dims + d));
        if (to == row) memcpy(out, row, sizeof(float) * width);
        out += width, left -= width;
    }
    return 0;
}

/* Column sums of (x - shift) or of its square. LANES frames are dims whole vectors, whatever dims is, so `shift`
 * and `partial` hold a row LANES times over. */
INLINE void column_sums(const float *frames, ptrdiff_t count, int dims, const float *shift, int squared, float *partial,
                        double *sums) {
    ptrdiff_t period = (ptrdiff_t)LANES * dims, cells = count * dims;
    memset(sums, 0, sizeof(double) * dims);
    for (ptrdiff_t start = 0; start < cells; start += SUM_FRAMES * period) {
        memset(partial, 0, sizeof(float) * period);
        for (ptrdiff_t at = start; at < MIN(cells, start + SUM_FRAMES * period); at += period)
            for (ptrdiff_t i = 0, end = MIN(period, cells - at); i < end; i++) {
                float y = frames[at + i] - shift[i];
                partial[i] += squared ? y * y : y;
            }
        for (int t = 0; t < LANES; t++)
            for (int d = 0; d < dims; d++) sums[d] += partial[t * dims + d];
    }
}

/* Zero mean and, with `scale`, unit variance (divisor count). A constant column becomes zeros. In place. */
static int standardise(float *frames, ptrdiff_t count, int dims, int scale) {
    ptrdiff_t period = (ptrdiff_t)LANES * dims, cells = count * dims;
    SCRATCH(float, mean, 3 * period);
    SCRATCH(double, sums, dims);
    float *factor = mean + period, *partial = factor + period;
    for (int t = 0; t < LANES; t++) memcpy(mean + t * dims, frames, sizeof(float) * dims);
    column_sums(frames, count, dims, mean, 0, partial, sums);
    for (int t = 0; t < LANES; t++)
        for (int d = 0; d < dims; d++) mean[t * dims + d] += (float)(sums[d] / count);
    if (scale) column_sums(frames, count, dims, mean, 1, partial, sums);
    for (int d = 0; d < dims; d++) factor[d] = scale && sums[d] > 1e-30 ? (float)sqrt(count / sums[d]) : 1;
    for (int t = 1; t < LANES; t++) memcpy(factor + t * dims, factor, sizeof(float) * dims);
    for (ptrdiff_t at = 0; at < cells; at += period)
        for (ptrdiff_t i = 0, end = MIN(period, cells - at); i < end; i++)
            frames[at + i] = (frames[at + i] - mean[i]) * factor[i];
    return 0;
}

/* How many of `length` values x[0], x[step]... are below `limit`, lane by lane. */
INLINE ivec count_below(const float *x, ptrdiff_t step, int length, vec limit) {
    ivec below[4] = {0};
    int whole = length / 4 * 4;
    for (int n = 0; n < whole; n += 4) UNROLL for (int j = 0; j < 4; j++) below[j] -= load(x + (n + j) * step) < limit;
    for (int n = whole; n < length; n++) below[0] -= load(x + n * step) < limit;
    return below[0] + below[1] + below[2] + below[3];
}

/* out = quantiles[the number of smaller values in the window], window <= count. The window is centred on the frame,
 * and stops sliding at the ends. */
static int warp(const float *frames, ptrdiff_t count, int dims, int window, const float *quantiles, float *out) {
    SCRATCH(vec, strip, count); /* LANES columns, aligned and adjacent */
    for (int d = 0; d < dims; d += LANES) {
        int filled = MIN(LANES, dims - d);
        for (ptrdiff_t t = 0; t < count; t++) {
            strip[t] = (vec){0};
            memcpy(&strip[t], frames + t * dims + d, sizeof(float) * filled);
        }
        for (ptrdiff_t t = 0; t < count; t++) {
            ptrdiff_t first = MIN(MAX(t - window / 2, 0), count - window);
            ivec rank = count_below((const float *)(strip + first), LANES, window, strip[t]);
            for (int i = 0; i < filled; i++) out[t * dims + d + i] = quantiles[rank[i]];
        }
    }
    return 0;
}
