"""`cdef wide f(...)` builds a function for each width of vector. glibc's loader picks the best."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
    #define WIDE __attribute__((target_clones("arch=x86-64-v4", "avx2", "default")))
    #elif defined(__x86_64__) && defined(__GLIBC__)
    #define WIDE __attribute__((target_clones("avx512f", "avx2", "default")))
    #else
    #define WIDE
    #endif
    """
    ctypedef void wide "WIDE void"
