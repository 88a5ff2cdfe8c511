/* SSE2 or NEON, which every 64-bit processor has. */
#define BUILD baseline
#define LANES 4
#include "build.h"
