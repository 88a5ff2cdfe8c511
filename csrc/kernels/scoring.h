/* One test against many speaker models. The UBM's values are computed once, and each model adds only its change
 * to them. Totals are sums over frames: of the natural-log likelihood ratio, or of the fall in squared distance. */

#define SEGMENT 2048 /* frames that are kept, in the form that scoring needs, while the models pass over them */

static int score_all(const Mixture *mixture, const Speakers *speakers, const float *frames, ptrdiff_t count,
                     double *totals) {
    int components = mixture->components, width = ROUND_UP(mixture->terms, LANES);
    SCRATCH(float, rows, BLOCK * width);
    SCRATCH(Lanes, columns, width);
    SCRATCH(Lanes, base, components);
    SCRATCH(Lanes, values, components);
    for (ptrdiff_t t = 0; t < count; t += BLOCK) {
        Lanes ubm_best, ubm_total, best, total, gain;
        lift(mixture, frames + t * mixture->dims, count - t, mixture->terms, width, rows);
        to_columns(rows, mixture->terms, width, columns);
        mixture_values(mixture, columns, base, ubm_best);
        sum_powers(base, components, ubm_best, NULL, ubm_total);
        for (ptrdiff_t m = 0; m < speakers->count; m++) {
            const float *change = speakers->changes + speakers->rows[m] * components * speakers->width;
            tile(change, components, speakers->terms, speakers->width, columns, base, values, best);
            sum_powers(values, components, best, NULL, total);
            EACH_VECTOR(v) gain[v] = (best[v] - ubm_best[v] + vlog2(total[v] / ubm_total[v])) * (float)LN2;
            totals[m] += block_sum(gain, count - t);
        }
    }
    return 0;
}

static int score_nearest(const Mixture *mixture, const Speakers *speakers, const float *frames, ptrdiff_t count,
                         double *totals) {
    NEW_SCREEN(ubm, mixture);
    NEW_SCREEN(speaker, mixture);
    int width = ubm.width, pair_count = (ubm.terms + 1) / 2;
    SCRATCH(float, rows, SEGMENT * width);
    SCRATCH(Pairs, pairs, SEGMENT / BLOCK * pair_count);
    SCRATCH(Lanes, ubm_best, SEGMENT / BLOCK);
    SCRATCH(Lanes, columns, width);
    SCRATCH(Pairs, products, ubm.components);
    screen_codebook(mixture, &ubm);
    for (ptrdiff_t start = 0; start < count; start += SEGMENT) {
        ptrdiff_t length = MIN(SEGMENT, count - start);
        int32_t winner[BLOCK];
        Lanes norms, gain;
        for (ptrdiff_t t = 0, b = 0; t < length; t += BLOCK, b++) {
            lift(mixture, frames + (start + t) * mixture->dims, length - t, ubm.terms, width, rows + t * width);
            to_columns(rows + t * width, ubm.terms, width, columns);
            round_frames(&ubm, columns, pairs + b * pair_count, norms);
            find_nearest(&ubm, pairs + b * pair_count, rows + t * width, width, length - t, products, winner, ubm_best[b]);
        }
        for (ptrdiff_t m = 0; m < speakers->count; m++) {
            screen_speaker(&ubm, speakers->changes + speakers->rows[m] * ubm.components * width, &speaker);
            for (ptrdiff_t t = 0, b = 0; t < length; t += BLOCK, b++) {
                find_nearest(&speaker, pairs + b * pair_count, rows + t * width, width, length - t, products, winner, gain);
                EACH_VECTOR(v) gain[v] = 2 * (gain[v] - ubm_best[b][v]);
                totals[m] += block_sum(gain, length - t);
            }
        }
    }
    return 0;
}

/* Of one vector of frames: the `top` best of their shortlists, with values counted from the best. */
INLINE void keep_top(Lanes *values, Pairs *owners, int count, int v, int top, vec *kept, ivec *components) {
    for (int k = 0; k < top; k++) kept[k] = splat(-FLT_MAX), components[k] = (ivec){0};
    for (int place = 0; place < count; place++) {
        ivec value = (ivec)values[place][v], owner = owners[place][v];
        for (int k = 0; k < MIN(top, place + 1); k++) { /* insertion, with no branch */
            ivec held = (ivec)kept[k], holder = components[k], stays = kept[k] >= (vec)value;
            kept[k] = (vec)choose(stays, held, value), components[k] = choose(stays, holder, owner);
            value = choose(stays, value, held), owner = choose(stays, owner, holder);
        }
    }
    for (int k = top - 1; k >= 0; k--) kept[k] -= kept[0];
}

INLINE vec log2_sum_powers(const vec *values, int count) {
    vec best = values[0], total = {0};
    for (int k = 1; k < count; k++) best = vmax(best, values[k]);
    for (int k = 0; k < count; k++) total += vexp2(values[k] - best);
    return best + vlog2(total);
}

INLINE void fetch_row(const float *row, int width) {
    for (int k = 0; k < width; k += 16) __builtin_prefetch(row + k, 0, 2);
}

/* One model over a segment. `places` and `posteriors` (log2) have `top` entries for each vector of frames.
 * Rows are read in an order that the processor cannot foresee, so meanwhile the `used` rows of the `next` model are fetched. */
INLINE double model_gain(int vectors, const float *change, const float *rows, int width, ptrdiff_t count, int top,
                         const ivec *places, const vec *posteriors, vec *values, const float *next,
                         const int32_t *used, int used_count) {
    vec gain = {0};
    int fetched = 0, share = (int)(used_count / ((count + LANES - 1) / LANES * top)) + 1, due = 0;
    for (ptrdiff_t t = 0; t < count; t += LANES, places += top, posteriors += top, rows += LANES * width) {
        for (int k = 0; k < top; k++) {
            vec products[LANES];
            for (due = MIN(due + share, used_count); fetched < due; fetched++) fetch_row(next + used[fetched], width);
            UNROLL for (int i = 0; i < LANES; i++) {
                const float *weights = change + ((const int32_t *)&places[k])[i], *row = rows + i * width;
                products[i] = load(weights) * load(row);
                for (int j = 1; j < vectors; j++) products[i] += load(weights + j * LANES) * load(row + j * LANES);
            }
            values[k] = posteriors[k] + row_sums(products);
        }
        gain += first_lanes(log2_sum_powers(values, top), count - t);
    }
    return lane_sum(gain) * LN2;
}

static int score_top(const Mixture *mixture, const Speakers *speakers, const float *frames, ptrdiff_t count, int top,
                     double *totals) {
    int components = mixture->components, kept_width = ROUND_UP(speakers->terms, LANES), vectors = kept_width / LANES;
    NEW_SHORTLIST(block, mixture);
    SCRATCH(Pairs, owners, components);
    SCRATCH(float, kept_rows, SEGMENT * kept_width);
    SCRATCH(ivec, places, SEGMENT / LANES * top);
    SCRATCH(vec, posteriors, SEGMENT / LANES * top);
    SCRATCH(vec, model_values, top);
    SCRATCH(uint8_t, is_used, components);
    SCRATCH(int32_t, used, components + 1);
    for (ptrdiff_t start = 0; start < count; start += SEGMENT) {
        ptrdiff_t length = MIN(SEGMENT, count - start);
        memset(is_used, 0, components);
        for (ptrdiff_t t = 0; t < length; t += BLOCK) {
            int found = best_components(&block, frames + (start + t) * mixture->dims, length - t, top, owners);
            for (int i = 0; i < BLOCK; i++)
                for (int k = 0; k < kept_width; k += LANES)
                    store(kept_rows + (t + i) * kept_width + k, load(block.rows + i * mixture->width + k));
            for (int v = 0; v < BLOCK_VECTORS; v++) {
                ivec *place = places + (t / LANES + v) * top;
                vec *posterior = posteriors + (t / LANES + v) * top;
                keep_top(block.values, owners, found, v, top, posterior, place);
                for (int k = 0; k < top; k++) {
                    for (int i = 0; i < LANES; i++) is_used[place[k][i]] = 1;
                    place[k] *= speakers->width;
                }
                vec total = log2_sum_powers(posterior, top);
                for (int k = 0; k < top; k++) posterior[k] -= total;
            }
        }
        int used_count = 0;
        for (int c = 0; c < components; c++) used[used_count] = c * speakers->width, used_count += is_used[c];
        for (ptrdiff_t m = 0; m < speakers->count; m++) {
            const float *change = speakers->changes + speakers->rows[m] * components * speakers->width;
            const float *next = speakers->changes + speakers->rows[MIN(m + 1, speakers->count - 1)] * components * speakers->width;
#define GAIN(vectors) \
    model_gain(vectors, change, kept_rows, (vectors) * LANES, length, top, places, posteriors, model_values, next, used, used_count)
            totals[m] += vectors == 2 ? GAIN(2) : vectors == 3 ? GAIN(3) : vectors == 4 ? GAIN(4)
                       : vectors == 5 ? GAIN(5) : GAIN(vectors);
#undef GAIN
        }
    }
    return 0;
}
