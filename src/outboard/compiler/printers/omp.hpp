// What gpu_scalar.hpp and gpu_math.hpp build on, in OpenMP, and the launch protocol.
#define OB_INLINE static inline __attribute__((always_inline))  // GCC 12 for nvptx cannot return a struct
#define OB_BUILTIN(name) __builtin_##name

namespace ob {

struct Launch {
  i64 device, teams, started, team_size;
  i64 ledger;       // the address of a u64 on the device
  i64 ran_on_host;  // set by a region that fell back
};

struct Where {
  i64 thread, team_size, team, team_count;
  char* shared;
};

OB_INLINE Where where(i64 team, i64 teams, char* shared) {
  return {omp_get_thread_num(), omp_get_num_threads(), team, teams, shared};
}

// Leaves the proof that this kernel ran, and says whether it may: on the host, its pointers mean nothing.
OB_INLINE bool sign(i64 ledger, i64 alarm, u64 signature) {
  bool on_host = omp_is_initial_device();
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0) *(u64*)(on_host ? alarm : ledger) += signature;
  return !on_host;
}

template <class T> OB_INLINE T rounded_product(T a, T b) {
#if defined(__clang__) && !defined(__INTEL_LLVM_COMPILER)
#pragma clang fp contract(off)
  return a * b;
#else
  volatile T product = a * b;
  return product;
#endif
}

template <class T, class Integer> OB_INLINE T from_signed(Integer n) {
#ifdef __SPIR__  // icpx narrows a number that is 0 or -1 to one bit, and then converts that to 0 or 1
  return __builtin_copysign((T)n, n < 0 ? -1.0 : 1.0);
#else
  return n;
#endif
}

OB_INLINE i64 clock() { return (i64)(omp_get_wtime() * 1e9); }

template <class T> OB_INLINE T compare_and_swap(T* p, T expected, T v) {
  __atomic_compare_exchange_n(p, &expected, v, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

template <class T> OB_INLINE T fetch_add(T* p, T v) {
  T old;
#pragma omp atomic capture
  { old = *p; *p += v; }
  return old;
}

}  // namespace ob
