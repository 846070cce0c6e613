// Scalar operations. No system header is included: that keeps compile times short.

#define OB_INLINED __attribute__((always_inline))
#define OB_INLINE static inline OB_INLINED

extern "C" int clock_gettime(int, void*);
extern "C" void* aligned_alloc(unsigned long, unsigned long);
extern "C" void free(void*);
extern "C" double lgamma_r(double, int*);

namespace ob {

constexpr f64 INFINITE = __builtin_inf(), NOT_A_NUMBER = __builtin_nan("");

template <class T> OB_INLINE T& slot(Launch* launch, int k) { return *(T*)((i64*)(launch + 1) + k); }

template <class... T> __attribute__((cold, noinline)) static void fail(Launch* launch, i64 status, T... details) {
  [[maybe_unused]] int k = 0;
  if (__sync_bool_compare_and_swap(&launch->status, 0, status)) ((launch->details[k++] = details), ...);
}

// These two say whether the launch must end.
template <class... T> __attribute__((noinline)) static bool print(Launch* launch, T... words) {
  const i64 line[] = {words...};
  return launch->services->print(launch, line, sizeof...(T));
}
OB_INLINE bool poll(Launch* launch, Pacer& pacer) {
  if (__builtin_expect(--pacer.countdown, 1)) return false;
#if defined(__x86_64__) && defined(__AVX__) && !defined(__APX_F__)
  // A call that the compiler knew of would cost the loop its registers, so this one saves them all itself.
  static_assert(__builtin_offsetof(Launch, services) == 0 && __builtin_offsetof(Services, pace) == 8);
  asm volatile(
      "lea -128(%%rsp), %%rsp; push %1; push %2\n"  // past the red zone
      ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbp\n push %%\\r\n .endr\n"
      "mov %%rsp, %%rbp; sub $2688, %%rsp; and $-64, %%rsp\n"
      ".irp k, 512, 520, 528, 536, 544, 552, 560, 568\n movq $0, \\k(%%rsp)\n .endr\n"  // the header
      "mov $0xe7, %%eax; xor %%edx, %%edx; xsave (%%rsp); vzeroupper\n"  // x87, SSE, AVX and AVX-512
      "mov 88(%%rbp), %%rdi; mov 80(%%rbp), %%rsi; mov (%%rdi), %%rax; call *8(%%rax)\n"
      "mov $0xe7, %%eax; xor %%edx, %%edx; xrstor (%%rsp); mov %%rbp, %%rsp\n"
      ".irp r, rbp, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n pop %%\\r\n .endr\n"
      "lea 144(%%rsp), %%rsp"
      : "+m"(pacer)
      : "r"(launch), "r"(&pacer)
      : "cc");
#else
  launch->services->pace(launch, &pacer);
#endif
  return !pacer.countdown;
}

template <i64 size> struct Heap {
  char (*bytes)[size] = (char (*)[size])aligned_alloc(64, (size + 63) / 64 * 64);
  ~Heap() { free(bytes); }
};

// The closure is copied, so that the compiler knows that no store through an array can change it. That needs `body`
// inlined, however large.
template <class F> __attribute__((noinline)) static void call(const void* closure, i64 task, char* scratch) {
  F body = *(const F*)closure;
  body(task, scratch);
}

OB_INLINE void run(Launch* launch, i64 tasks, i64 scratch_bytes, Task* task, const void* closure) {
  if (tasks == 1 && scratch_bytes == 0)
    task(closure, 0, (char*)launch);  // not null, since an empty scratch array may still be given offsets
  else if (tasks > 0 && !launch->services->run(launch, task, closure, tasks, scratch_bytes))
    fail(launch, OUT_OF_MEMORY, scratch_bytes);
}
template <class F> OB_INLINE void run(Launch* launch, i64 tasks, i64 scratch_bytes, const F& body) {
  run(launch, tasks, scratch_bytes, call<F>, &body);
}

OB_INLINE i64 clock() {
  struct { long seconds, nanoseconds; } now;
  clock_gettime(/* CLOCK_MONOTONIC */ 1, &now);
  return now.seconds * 1000000000ll + now.nanoseconds;
}

// A pointer whose origin the compiler cannot see. Clang deletes any access at an offset from a visible null.
OB_INLINE char* address(i64 number) {
  char* p = (char*)number;
  asm("" : "+r"(p));
  return p;
}

// An address that will become a pointer again. The assembly tells the compiler that any such pointer may reach it.
OB_INLINE i64 exposed(char* p) {
  asm("" : "+r"(p));
  return (i64)p;
}

OB_INLINE void prefetch(const void* p) { __builtin_prefetch(p); }

// GCC moves the builtin up to the start of its block. Clang does not, and refuses this operand.
OB_INLINE void prefetch_here(const void* p) {
#if defined(__x86_64__) && !defined(__clang__)
  asm volatile("prefetcht0 %a0" : : "p"(p));
#else
  prefetch(p);
#endif
}

template <class To, class From> OB_INLINE To bitcast(From x) {
  To y;
  __builtin_memcpy(&y, &x, sizeof y);
  return y;
}

template <class T> constexpr bool is_scalar = false;
template <> inline constexpr bool is_scalar<f32> = true;
template <> inline constexpr bool is_scalar<f64> = true;

// These serve vectors too. `lesser` and `greater` give `a` if either is NaN, as x86's instructions do.
#if defined(__AVX__) && !defined(__clang__)  // GCC would compare and blend, or branch
#define OB_EXTREME(name, sign, instruction) \
  template <class T> OB_INLINE T name(T a, T b) { \
    if constexpr (16 <= sizeof(T) && sizeof(T) <= __BIGGEST_ALIGNMENT__) { \
      if constexpr (decltype(+a[0])(0.5) != 0) { \
        T y; \
        if constexpr (sizeof(a[0]) == 8) asm(instruction "pd %1, %2, %0" : "=v"(y) : "vm"(a), "v"(b)); \
        else asm(instruction "ps %1, %2, %0" : "=v"(y) : "vm"(a), "v"(b)); \
        return y; \
      } \
    } else if constexpr (is_scalar<T>) { \
      T y; \
      if constexpr (sizeof(T) == 8) asm(instruction "sd %1, %2, %0" : "=v"(y) : "vm"(a), "v"(b)); \
      else asm(instruction "ss %1, %2, %0" : "=v"(y) : "vm"(a), "v"(b)); \
      return y; \
    } \
    return b sign a ? b : a; \
  }
#else
#define OB_EXTREME(name, sign, instruction) template <class T> OB_INLINE T name(T a, T b) { return b sign a ? b : a; }
#endif
OB_EXTREME(lesser, <, "vmin") OB_EXTREME(greater, >, "vmax")
template <class T> OB_INLINE T min(T a, T b) { return b != b ? b : lesser(a, b); }
template <class T> OB_INLINE T max(T a, T b) { return b != b ? b : greater(a, b); }

template <class T> OB_INLINE T wrap(T index, T extent) { return index + (index < 0 ? extent : T{}); }

// For an integer that was a float. GCC 12 would turn the way there and back into trunc, which gives -0.0.
template <class T> OB_INLINE T opaque(T x) {
  asm("" : "+r"(x));
  return x;
}

// The compiler cannot see through the assembly, so it cannot fuse the product into a sum.
template <class T> OB_INLINE T rounded_product(T a, T b) {
  T product = a * b;
#if defined(__x86_64__)
  if constexpr (sizeof(T) >= 16 || is_scalar<T>) asm("" : "+v"(product));
#elif defined(__aarch64__)
  if constexpr (sizeof(T) >= 16 || is_scalar<T>) asm("" : "+w"(product));
#else
  if constexpr (false) {}
#endif
  else asm("" : "+m"(product));
  return product;
}

OB_INLINE f32 fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
OB_INLINE f64 fma(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

// GCC would load a vector again for each of its uses, which starves a matrix product's multipliers.
template <class V> OB_INLINE V in_register(V v) {
#if defined(__x86_64__) && !defined(__clang__)
  if constexpr (16 <= sizeof(V) && sizeof(V) <= __BIGGEST_ALIGNMENT__) asm("" : "+v"(v));
#endif
  return v;
}

// For vectors of 64-bit integers: the product of their unsigned low halves. Clang finds the instruction by itself.
template <class V> OB_INLINE V low_product(V a, V b) {
#if !defined(__clang__)
  if constexpr (sizeof(V) <= __BIGGEST_ALIGNMENT__) {  // one register
    [[maybe_unused]] V product;
#if defined(__AVX2__)
    asm("vpmuludq %2, %1, %0" : "=v"(product) : "v"(a), "vm"(b));
    return product;
#elif defined(__SSE2__)
    typedef int Halves __attribute__((vector_size(16)));
    if constexpr (sizeof(V) == 16) return (V)__builtin_ia32_pmuludq128((Halves)a, (Halves)b);
#elif defined(__aarch64__)
    typedef u32 Halves __attribute__((vector_size(8)));
    Halves x = __builtin_convertvector(a, Halves), y = __builtin_convertvector(b, Halves);
    asm("umull %0.2d, %1.2s, %2.2s" : "=w"(product) : "w"(x), "w"(y));
    return product;
#endif
  }
#endif
  return (a & 0xffffffff) * (b & 0xffffffff);
}

OB_INLINE u64 bit_length(u64 x) { return x ? 64 - __builtin_clzll(x) : 0; }
OB_INLINE u64 reciprocal(u64 d) {
  using Wide = unsigned __int128;
  return d ? (u64)(((((Wide)1 << bit_length(d - 1)) - d) << 64) / d) + 1 : 0;
}

OB_INLINE i8 abs(i8 x) { return x < 0 ? -x : x; }
OB_INLINE i16 abs(i16 x) { return x < 0 ? -x : x; }
OB_INLINE i32 abs(i32 x) { return x < 0 ? -x : x; }
OB_INLINE i64 abs(i64 x) { return x < 0 ? -x : x; }

#define OB_UNARY(name, single, twice) \
  OB_INLINE f32 name(f32 x) { return __builtin_##single(x); } \
  OB_INLINE f64 name(f64 x) { return __builtin_##twice(x); }
#define OB_NATIVE(name) OB_UNARY(name, name##f, name)
OB_UNARY(abs, fabsf, fabs)
OB_NATIVE(sqrt) OB_NATIVE(floor) OB_NATIVE(ceil) OB_NATIVE(trunc) OB_NATIVE(rint)
OB_NATIVE(exp) OB_NATIVE(exp2) OB_NATIVE(expm1) OB_NATIVE(log) OB_NATIVE(log2) OB_NATIVE(log10) OB_NATIVE(log1p)
OB_NATIVE(sin) OB_NATIVE(cos) OB_NATIVE(tan) OB_NATIVE(asin) OB_NATIVE(acos) OB_NATIVE(atan)
OB_NATIVE(sinh) OB_NATIVE(cosh) OB_NATIVE(tanh) OB_NATIVE(asinh) OB_NATIVE(acosh) OB_NATIVE(atanh) OB_NATIVE(erf)
// The C library promises these only to 4 to 9 ulp, so they are computed in the next wider type.
OB_UNARY(erfc, erfc, erfcl) OB_UNARY(gamma, tgamma, tgammal)
// Its lgamma is that far off only below 0, and a step of Newton's mends its cbrt.
OB_INLINE f64 lgamma(f64 x) {
  int sign;
  return x > 0 ? lgamma_r(x, &sign) : __builtin_lgammal(x);
}
OB_INLINE f64 cbrt(f64 x) {
  f64 root = __builtin_cbrt(x);
  return x == 0 || abs(x) == INFINITE ? x : root + (x / (root * root) - root) * (1.0 / 3);
}
OB_INLINE f32 lgamma(f32 x) { return lgamma(f64(x)); }
OB_INLINE f32 cbrt(f32 x) { return __builtin_cbrt(x); }

#define OB_BINARY(name) \
  OB_INLINE f32 name(f32 x, f32 y) { return __builtin_##name##f(x, y); } \
  OB_INLINE f64 name(f64 x, f64 y) { return __builtin_##name(x, y); }
OB_BINARY(copysign) OB_BINARY(atan2) OB_BINARY(pow) OB_BINARY(hypot) OB_BINARY(fmod) OB_BINARY(remainder)
OB_BINARY(nextafter) OB_BINARY(ldexp)

template <class T, bool contended, class F> OB_INLINE T update(T* p, F change) {
  T old, changed;
  if constexpr (contended) {
    __atomic_load(p, &old, __ATOMIC_RELAXED);
    do changed = change(old);
    while (!__atomic_compare_exchange(p, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  } else {
    *p = change(old = *p);
  }
  return old;
}

#define OB_ATOMIC(name, result) \
  template <class T, bool contended> static inline T atomic_##name(T* p, T v) { \
    return update<T, contended>(p, [v](T old) -> T { return result; }); \
  }
OB_ATOMIC(min, min(old, v)) OB_ATOMIC(max, max(old, v)) OB_ATOMIC(exchange, v)
OB_ATOMIC(and, old & v) OB_ATOMIC(or, old | v) OB_ATOMIC(xor, old ^ v)

template <class T, bool contended> static inline T atomic_add(T* p, T v) {
  if constexpr (contended && T(0.5) == 0)
    return __atomic_fetch_add(p, v, __ATOMIC_SEQ_CST);
  else
    return update<T, contended>(p, [v](T old) -> T { return old + v; });
}

template <class T, bool contended> static inline T atomic_cas(T* p, T expected, T v) {
  if constexpr (!contended)
    return update<T, false>(p, [=](T old) -> T { return __builtin_memcmp(&old, &expected, sizeof old) ? old : v; });
  __atomic_compare_exchange(p, &expected, &v, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return expected;
}

}  // namespace ob
