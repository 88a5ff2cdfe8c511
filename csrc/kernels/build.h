/* One build of all kernels. The including file sets BUILD (its name), LANES and, beyond the baseline, TARGET. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "kernels.h"

#define TEXT(...) #__VA_ARGS__
#define PRAGMA(...) _Pragma(TEXT(__VA_ARGS__))
#if defined(TARGET) && defined(__clang__)
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined(TARGET)
PRAGMA(GCC target(TARGET))
#endif

#include "simd.h"
#include "tile.h"

#include "nearest.h"
#include "shortlist.h"

#include "scoring.h"
#include "spectrum.h"
#include "statistics.h"
#include "trajectories.h"

#if defined(TARGET) && defined(__clang__)
PRAGMA(clang attribute pop)
#endif

#define TABLE_OF(build) \
    const Kernels build##_kernels = { \
        #build, frame_fits, statistics, best_values, score_all, score_top, score_nearest, \
        cepstra, rasta, deltas, standardise, warp}
#define TABLE(build) TABLE_OF(build)
TABLE(BUILD);
