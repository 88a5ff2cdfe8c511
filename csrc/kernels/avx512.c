#ifdef __x86_64__
#define BUILD avx512
#define TARGET "avx512f,avx512dq,avx512bw,avx512vl,avx512vnni,avx2,fma,bmi,popcnt"
#define LANES 16
#include "build.h"
#endif
