#ifdef __x86_64__
#define BUILD avx2
#define TARGET "avx2,fma,bmi,popcnt"
#define LANES 8
#include "build.h"
#endif
