// What gpu_scalar.hpp and gpu_math.hpp build on, in CUDA. NVRTC has no system headers.
#define OB_INLINE static __device__ __forceinline__
#define OB_BUILTIN(name) ::name

extern __shared__ __align__(64) char shared_memory[];

namespace ob {

OB_INLINE f32 rounded_product(f32 a, f32 b) { return __fmul_rn(a, b); }
OB_INLINE f64 rounded_product(f64 a, f64 b) { return __dmul_rn(a, b); }

OB_INLINE i64 clock() {
  i64 nanoseconds;
#ifdef __CUDA_ARCH__
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds) : : "memory");
#else
  nanoseconds = emulated_globaltimer();
#endif
  return nanoseconds;
}

template <class T> OB_INLINE T compare_and_swap(T* p, T expected, T v) { return atomicCAS(p, expected, v); }
template <class T> OB_INLINE T fetch_add(T* p, T v) { return atomicAdd(p, v); }

}  // namespace ob
