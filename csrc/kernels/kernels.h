/* The kernels' interface. All arrays are row-major. Kernels own no threads, and return -1 when out of memory. */
#ifndef EVALKIT_KERNELS_H
#define EVALKIT_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#define REACH 32000.f /* the length of a vector that is rounded to 16 bits */

/* Component c gives frame x the value weights[c] . [1, y, y^2], with y = x - centre.
 * Gaussians have 1 + 2 dims terms, and the value is log2(weight x density).
 * A codebook has 1 + dims terms, and the value is (|y|^2 - |x - centroid|^2) / 2. */
typedef struct {
    int components, dims, terms, width; /* width is terms rounded up to a multiple of 16, filled with zeros */
    const float *weights;   /* (components, width) */
    const float *centre;    /* (dims) */
    const float *means;     /* (components, dims), minus the centre */
    /* For shortlist.h. Past the first, weights[c] is about rounded[c] x steps[c] x balance. */
    const int16_t *rounded; /* (components, terms / 2 * 2), of the length REACH at most */
    const float *steps;     /* (components) */
    const float *balance;   /* (terms - 1) */
} Mixture;

/* Speaker models, as their weights minus the mixture's. */
typedef struct {
    int terms, width;       /* as in Mixture */
    const float *changes;   /* (models, components, width) */
    const ptrdiff_t *rows;  /* (count) the models to score */
    ptrdiff_t count;
} Speakers;

typedef struct {
    float *counts;  /* (components) */
    float *sums;    /* (components, dims) of x - mean */
    float *squares; /* (components, dims) of (x - mean)^2, or NULL */
    double fit;     /* the total natural-log likelihood, or minus the total squared distance */
} Statistics;

typedef struct {
    int length, hop, fft_size, filters, cepstra;
    float preemphasis;
    int centre, power;       /* whether to take each frame's mean from it, and to square the magnitudes */
    float offset, floor;     /* a filter's output becomes max(output + offset, floor) */
    const float *window;     /* (length) */
    const float *twiddles;   /* (fft_size / 2, 2) exp(-2 pi i k / fft_size) */
    const float *filterbank; /* (filters, fft_size / 2 + 1) */
    const int32_t *spans;    /* (filters, 2) each filter's first bin and end */
    const float *dct;        /* (cepstra, filters), applied to log2 of the filters' outputs */
} Analysis;

typedef struct {
    const char *name;
    int (*frame_fits)(const Mixture *, const float *frames, ptrdiff_t count, float *fits, int32_t *nearest);
    int (*statistics)(const Mixture *, const float *frames, ptrdiff_t count, float threshold, Statistics *);
    int (*best_values)(const Mixture *, const float *frames, ptrdiff_t count, int top, int room, float *out);
    int (*score_all)(const Mixture *, const Speakers *, const float *frames, ptrdiff_t count, double *totals);
    int (*score_top)(const Mixture *, const Speakers *, const float *frames, ptrdiff_t count, int top, double *totals);
    int (*score_nearest)(const Mixture *, const Speakers *, const float *frames, ptrdiff_t count, double *totals);
    int (*cepstra)(const Analysis *, const float *samples, ptrdiff_t count, float *cepstra, float *variances);
    int (*rasta)(float *frames, ptrdiff_t count, int dims, float pole);
    int (*deltas)(const float *frames, ptrdiff_t count, int dims, int order, const uint8_t *keep, float *out);
    int (*standardise)(float *frames, ptrdiff_t count, int dims, int scale);
    int (*warp)(const float *frames, ptrdiff_t count, int dims, int window, const float *quantiles, float *out);
} Kernels;

/* Fills `found` (room for 3) with the builds that this processor runs, best first, and returns their number. */
int usable_kernels(const Kernels **found);

#endif
