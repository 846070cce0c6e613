// As much of CUDA C++ as the generated text uses. Only one fiber runs at a time, so atomics are plain operations.
static emulator::Machine* machine;

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, teams)
#define __align__(bytes)
#define threadIdx machine->thread
#define blockIdx machine->block
#define blockDim machine->block_size
#define gridDim machine->grid_size
#define OB_WARP_SIZE machine->warp_size
#define __syncthreads() machine->barrier(__LINE__)

// `extern char shared_memory[]` becomes a pointer to an array.
#define shared_memory (*emulated_shared)
extern "C++" { __attribute__((visibility("hidden"))) char (*emulated_shared)[]; }

template <class T> static inline T __shfl_down_sync(unsigned, T value, int distance) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = machine->shuffle_down(bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> static inline T atomicCAS(T* p, T expected, T v) {
  T old = *p;
  if (old == expected) *p = v;
  return old;
}

#define OB_ATOMIC_AS(name, result) \
  template <class T> static inline T atomic##name(T* p, T v) { \
    T old = *p; \
    *p = result; \
    return old; \
  }
OB_ATOMIC_AS(Add, old + v) OB_ATOMIC_AS(Min, v < old ? v : old) OB_ATOMIC_AS(Max, v > old ? v : old)
OB_ATOMIC_AS(And, old & v) OB_ATOMIC_AS(Or, old | v) OB_ATOMIC_AS(Xor, old ^ v) OB_ATOMIC_AS(Exch, v)

struct alignas(16) ulonglong2 { unsigned long long x, y; };
template <class T> static inline T __ldg(const T* p) { return *p; }

// An access that a GPU would refuse goes nowhere, and fails the launch.
#define OB_ALIGNED(pointer) emulated_alignment(pointer)
template <class T> static inline T* emulated_alignment(T* p) {
  alignas(16) static char nowhere[16];
  if ((unsigned long long)p % sizeof(T) == 0) return p;
  machine->is_misaligned = true;
  return (T*)nowhere;
}

template <class T> static inline T rounded(T product) {
  asm("" : "+m"(product));
  return product;
}
static inline float __fmul_rn(float a, float b) { return rounded(a * b); }
static inline double __dmul_rn(double a, double b) { return rounded(a * b); }

extern "C" {
int clock_gettime(int, void*);
#define OB_LIBM_1(name) float name##f(float); double name(double);
#define OB_LIBM_2(name) float name##f(float, float); double name(double, double);
OB_LIBM_1(fabs) OB_LIBM_1(sqrt) OB_LIBM_1(floor) OB_LIBM_1(ceil) OB_LIBM_1(trunc) OB_LIBM_1(rint) OB_LIBM_1(cbrt)
OB_LIBM_1(exp) OB_LIBM_1(exp2) OB_LIBM_1(expm1) OB_LIBM_1(log) OB_LIBM_1(log2) OB_LIBM_1(log10) OB_LIBM_1(log1p)
OB_LIBM_1(sin) OB_LIBM_1(cos) OB_LIBM_1(tan) OB_LIBM_1(asin) OB_LIBM_1(acos) OB_LIBM_1(atan)
OB_LIBM_1(sinh) OB_LIBM_1(cosh) OB_LIBM_1(tanh) OB_LIBM_1(asinh) OB_LIBM_1(acosh) OB_LIBM_1(atanh)
OB_LIBM_1(erf) OB_LIBM_1(erfc) OB_LIBM_1(tgamma) OB_LIBM_1(lgamma)
OB_LIBM_2(copysign) OB_LIBM_2(atan2) OB_LIBM_2(pow) OB_LIBM_2(hypot) OB_LIBM_2(fmod) OB_LIBM_2(remainder)
OB_LIBM_2(nextafter)
float fmaf(float, float, float);
double fma(double, double, double);
float ldexpf(float, int);
double ldexp(double, int);
}

static inline long long emulated_globaltimer() {
  long now[2];
  clock_gettime(/* CLOCK_MONOTONIC */ 1, now);
  return now[0] * 1000000000ll + now[1];
}

#define OB_EXPORT(name) \
  extern "C" const long long name##_bytes = sizeof(name##_arguments); \
  extern "C" void name##_thread(emulator::Machine* running, const void* arguments) { \
    machine = running; \
    emulated_shared = (char (*)[])running->shared; \
    name(*(const name##_arguments*)arguments); \
  }
