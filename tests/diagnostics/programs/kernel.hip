// Enough of HIP's headers to compile without ROCm.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void twice(float *x) { *x *= 2; }
