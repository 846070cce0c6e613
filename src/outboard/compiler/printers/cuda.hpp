// What gpu_scalar.hpp and gpu_math.hpp build on, in CUDA and in HIP. Their run-time compilers have no system headers.
#define OB_INLINE static __device__ __forceinline__
#define OB_BUILTIN(name) ::name
#define OB_HAS_INTEGER_ATOMICS

extern __shared__ __align__(64) char shared_memory[];

namespace ob {

#ifdef __HIPCC_RTC__
// The second bound counts the warps on each of a compute unit's four SIMDs. OB_WARP_SIZE comes with the flags.
#define OB_BOUNDS(threads, teams) __launch_bounds__(threads, (threads * teams + 255) / 256)

template <class T> OB_INLINE T rounded_product(T a, T b) {
#pragma clang fp contract(off)
  return a * b;
}
template <class T> OB_INLINE T shuffle_down(T value, int distance) { return __shfl_down(value, distance); }
OB_INLINE i64 clock() { return wall_clock64() * OB_NANOSECONDS_PER_TICK; }
#else
#ifdef __CUDA_ARCH__
#define OB_WARP_SIZE 32
OB_INLINE i64 clock() {
  i64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds) : : "memory");
  return nanoseconds;
}
#else
OB_INLINE i64 clock() { return emulated_globaltimer(); }
#endif
#define OB_BOUNDS(threads, teams) __launch_bounds__(threads, teams)

OB_INLINE f32 rounded_product(f32 a, f32 b) { return __fmul_rn(a, b); }
OB_INLINE f64 rounded_product(f64 a, f64 b) { return __dmul_rn(a, b); }
template <class T> OB_INLINE T shuffle_down(T value, int distance) { return __shfl_down_sync(~0u, value, distance); }
#endif

template <class T> OB_INLINE T compare_and_swap(T* p, T expected, T v) { return atomicCAS(p, expected, v); }
#define OB_FETCH(name, function) template <class T> OB_INLINE T fetch_##name(T* p, T v) { return function(p, v); }
OB_FETCH(add, atomicAdd) OB_FETCH(min, atomicMin) OB_FETCH(max, atomicMax) OB_FETCH(exchange, atomicExch)
OB_FETCH(and, atomicAnd) OB_FETCH(or, atomicOr) OB_FETCH(xor, atomicXor)

}  // namespace ob
