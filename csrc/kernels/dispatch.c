#include "kernels.h"

extern const Kernels avx512_kernels, avx2_kernels, baseline_kernels;

int usable_kernels(const Kernels **found) {
    int count = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi")) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
            __builtin_cpu_supports("avx512vnni"))
            found[count++] = &avx512_kernels;
        found[count++] = &avx2_kernels;
    }
#endif
    found[count++] = &baseline_kernels;
    return count;
}
