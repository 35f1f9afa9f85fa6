#include "spine/kernels/dispatch.h"

#include "spine/kernels/avx2.h"

const struct kernels *kernels_best(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt"))
        return &kernels_avx2;
#endif
    return &kernels_scalar;
}
