/* The values of all components for one block of frames: the product that every mixture kernel starts from.
 *
 * Frames lie along the lanes. So a maximum, sum or ranking over components needs no shuffle, and weights need no
 * packing. A block's values stay in cache; no frames x components matrix reaches memory. */

#define BLOCK_VECTORS (LANES == 16 ? 4 : 2) /* with TILE_ROWS, as many accumulators as the registers hold */
#define TILE_ROWS (LANES == 4 ? 4 : 6)
#define BLOCK (BLOCK_VECTORS * LANES)
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < BLOCK_VECTORS; v++)

typedef vec Lanes[BLOCK_VECTORS]; /* one number for each frame of a block */

/* rows (BLOCK, width) = [1, y, y^2] as far as `terms`, then zeros. Rows past `count` are all zeros. */
static void lift(const Mixture *mixture, const float *frames, ptrdiff_t count, int terms, int width, float *rows) {
    int dims = mixture->dims, filled = (int)MIN(count, BLOCK);
    memset(rows, 0, sizeof(float) * BLOCK * width);
    for (int t = 0; t < filled; t++) {
        const float *x = frames + t * dims;
        float *row = rows + t * width;
        row[0] = 1;
        if (dims < LANES) {
            for (int d = 0; d < dims; d++) row[1 + d] = x[d] - mixture->centre[d];
            for (int d = 0; d < terms - 1 - dims; d++) row[1 + dims + d] = row[1 + d] * row[1 + d];
            continue;
        }
        for (int next = 0; next < dims; next += LANES) {
            int d = MIN(next, dims - LANES); /* the last vector overlaps the one before */
            vec y = load(x + d) - load(mixture->centre + d);
            store(row + 1 + d, y);
            if (terms > 1 + dims) store(row + 1 + dims + d, y * y);
        }
    }
}

/* columns (terms, rounded up to LANES) from rows (BLOCK, width). */
static void to_columns(const float *rows, int terms, int width, Lanes *columns) {
    for (int k = 0; k < terms; k += LANES)
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            vec square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] = load(rows + (v * LANES + i) * width + k);
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) columns[k + i][v] = square[i];
        }
}

/* values[c] = weights[c] . columns, plus base[c] if given; `best` is their maximum. */
INLINE void tile(const float *weights, int components, int terms, int stride, Lanes *columns, Lanes *base,
                 Lanes *values, Lanes best) {
    EACH_VECTOR(v) best[v] = splat(-INFINITY);
    for (int first = 0; first < components; first += TILE_ROWS) {
        const float *row[TILE_ROWS];
        int component[TILE_ROWS];
        Lanes sum[TILE_ROWS];
        UNROLL for (int r = 0; r < TILE_ROWS; r++) {
            component[r] = MIN(first + r, components - 1); /* the last tile repeats the last component */
            row[r] = weights + (size_t)component[r] * stride;
            EACH_VECTOR(v) sum[r][v] = splat(row[r][0]);
            if (base) EACH_VECTOR(v) sum[r][v] += base[component[r]][v];
        }
        for (ptrdiff_t k = 1; k < terms; k++)
            UNROLL for (int r = 0; r < TILE_ROWS; r++)
                EACH_VECTOR(v) sum[r][v] += row[r][k] * columns[k][v];
        EACH_VECTOR(v) {
            vec most = best[v];
            UNROLL for (int r = 0; r < TILE_ROWS; r++) {
                values[component[r]][v] = sum[r][v];
                most = vmax(sum[r][v], most);
            }
            best[v] = most;
        }
    }
}

INLINE int is_codebook(const Mixture *mixture) { return mixture->terms == 1 + mixture->dims; }

static void mixture_values(const Mixture *mixture, Lanes *columns, Lanes *values, Lanes best) {
    tile(mixture->weights, mixture->components, mixture->terms, mixture->width, columns, NULL, values, best);
}

/* total = the sum over components of 2^(value - best). With `powers`, each term is kept there. */
INLINE void sum_powers(Lanes *values, int components, const Lanes best, Lanes *powers, Lanes total) {
    Lanes sum = {0}, most;
    EACH_VECTOR(v) most[v] = best[v];
    for (int c = 0; c < components; c++)
        EACH_VECTOR(v) {
            vec power = vexp2(values[c][v] - most[v]);
            if (powers) powers[c][v] = power;
            sum[v] += power;
        }
    EACH_VECTOR(v) total[v] = sum[v];
}

/* The sum over the first `count` frames. */
INLINE double block_sum(const Lanes numbers, ptrdiff_t count) {
    vec sum = {0};
    EACH_VECTOR(v) sum += first_lanes(numbers[v], count - v * LANES);
    return lane_sum(sum);
}
