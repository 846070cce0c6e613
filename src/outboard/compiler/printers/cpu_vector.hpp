// Operations on one vector register. Each has a portable form; an instruction set may add a faster one.
namespace ob {

template <class T, int n> struct VectorOf { typedef T type __attribute__((vector_size(n * sizeof(T)))); };
template <class T, int n> using Vector = typename VectorOf<T, n>::type;

template <class T> T by_value(T);
template <class V> using Lane = decltype(by_value(V{}[0]));
template <class V> constexpr int lanes = sizeof(V) / sizeof(Lane<V>);
template <class V> constexpr bool is_float = Lane<V>(0.5) != 0;

template <int bytes> struct IntOf;
template <> struct IntOf<1> { using type = i8; };
template <> struct IntOf<2> { using type = i16; };
template <> struct IntOf<4> { using type = i32; };
template <> struct IntOf<8> { using type = i64; };
template <class V> using Mask = Vector<typename IntOf<sizeof(Lane<V>)>::type, lanes<V>>;  // lanes are 0 or -1

template <int... k> struct Numbers {};
template <int n, int... k> struct Upto : Upto<n - 1, n - 1, k...> {};
template <int... k> struct Upto<0, k...> : Numbers<k...> {};

template <class V, class T> OB_INLINE V splat(T x) { return Lane<V>(x) - V{}; }
template <class M, class V> OB_INLINE V select(M mask, V yes, V no) {
#if defined(__AVX512BW__) && __GNUC__ == 12
  // GCC 12 crashes where it merges this with a minimum or maximum of small integers.
  if constexpr (sizeof(Lane<V>) < 4 && sizeof(V) >= 16) asm("" : "+v"(yes), "+v"(no));
#endif
  return mask < 0 ? yes : no;
}

#if defined(__clang__) || __GNUC__ >= 12
template <int from, class V, int... k> OB_INLINE auto slice(V v, Numbers<k...>) {
  return __builtin_shufflevector(v, v, (from + k)...);
}
template <class V, int... k> OB_INLINE auto concat(V low, V high, Numbers<k...>) {
  return __builtin_shufflevector(low, high, k...);
}
#else
template <int from, class V, int... k> OB_INLINE auto slice(V v, Numbers<k...>) {
  return Vector<Lane<V>, sizeof...(k)>{v[from + k]...};
}
template <class V, int... k> OB_INLINE auto concat(V low, V high, Numbers<k...>) {
  return Vector<Lane<V>, sizeof...(k)>{(k < lanes<V> ? low : high)[k % lanes<V>]...};
}
#endif
template <int from, int n, class V> OB_INLINE auto slice(V v) { return slice<from>(v, Upto<n>{}); }
template <class V> OB_INLINE auto concat(V low, V high) { return concat(low, high, Upto<2 * lanes<V>>{}); }

// Lanes `k` of a and then b.
template <int... k, class V> OB_INLINE V shuffle(V a, V b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, k...);
#else
  return __builtin_shuffle(a, b, Mask<V>{k...});
#endif
}
template <class V, int... k> OB_INLINE V reverse(V v, Numbers<k...>) { return shuffle<(lanes<V> - 1 - k)...>(v, v); }
template <int half, class V, int... k> OB_INLINE V zip(V a, V b, Numbers<k...>) {
  return shuffle<(k % 2 * lanes<V> + (half * lanes<V> + k) / 2)...>(a, b);
}
template <int first, int second, class V, int... k> OB_INLINE V unzip(V a, V b, Numbers<k...>) {
  return shuffle<(2 * k + (2 * k < lanes<V> ? first : second))...>(a, b);
}
template <class V> OB_INLINE V reverse(V v) { return reverse(v, Upto<lanes<V>>{}); }
template <int half, class V> OB_INLINE V zip(V a, V b) { return zip<half>(a, b, Upto<lanes<V>>{}); }
template <int first, int second, class V> OB_INLINE V unzip(V a, V b) {
  return unzip<first, second>(a, b, Upto<lanes<V>>{});
}

#if defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
constexpr int WIDEST = 64;  // bytes in a register
#else
constexpr int WIDEST = 32;
#endif

#if defined(__clang__) || __GNUC__ >= 12
template <class To, class From, int... k> OB_INLINE To low_parts(From v, Numbers<k...>) {
  using Parts = Vector<Lane<To>, sizeof(From) / sizeof(Lane<To>)>;
  return __builtin_shufflevector((Parts)v, (Parts)v, (k * sizeof(From) / sizeof(To))...);
}
#endif

template <class To, class From> OB_INLINE To convert(From v) {
#if defined(__x86_64__) && !defined(__AVX512DQ__)
  // No instruction turns 64-bit integers into doubles; place each half in a double's fraction instead.
  if constexpr (is_float<To> && !is_float<From> && sizeof(Lane<To>) == 8 && sizeof(Lane<From>) == 8) {
    using U = Vector<u64, lanes<To>>;
    constexpr bool is_signed = Lane<From>(-1) < 0;
    To high = (To)(((U)v >> 32) ^ (is_signed ? 0x4530000080000000ull : 0x4530000000000000ull));
    To low = (To)(((U)v & 0xffffffffull) | 0x4330000000000000ull);
    return (high - (0x1p84 + 0x1p52 + (is_signed ? 0x1p63 : 0.0))) + low;
  } else if constexpr (is_float<To> && sizeof(Lane<To>) == 8 && sizeof(Lane<From>) == 4 && Lane<From>(-1) > 0) {
    return convert<To>((Vector<i32, lanes<To>>)(v ^ 0x80000000u)) + 0x1p31;
  }
#endif
#if defined(__AVX2__) && !defined(__clang__)
  // GCC would convert these in two halves.
  constexpr int from = sizeof(Lane<From>), to = sizeof(Lane<To>);
  constexpr bool is_signed = Lane<From>(-1) < 0, are_integers = !is_float<From> && !is_float<To>;
  [[maybe_unused]] To result;
#define OB_CONVERT(condition, instruction, operand) \
  if constexpr (condition) { \
    asm(instruction " %1, %0" : "=v"(result) : operand(v)); \
    return result; \
  }
  if constexpr (16 <= sizeof(From) && sizeof(To) == 2 * sizeof(From) && sizeof(To) <= WIDEST) {
    OB_CONVERT(are_integers && from == 2 && is_signed, "vpmovsxwd", "vm")
    OB_CONVERT(are_integers && from == 2 && !is_signed, "vpmovzxwd", "vm")
    OB_CONVERT(are_integers && from == 4 && is_signed, "vpmovsxdq", "vm")
    OB_CONVERT(are_integers && from == 4 && !is_signed, "vpmovzxdq", "vm")
    OB_CONVERT(is_float<From> && is_float<To> && from == 4, "vcvtps2pd", "vm")
    OB_CONVERT(!is_float<From> && is_float<To> && from == 4 && is_signed, "vcvtdq2pd", "vm")
    OB_CONVERT(!is_float<From> && is_float<To> && from == 4 && !is_signed && WIDEST == 64, "vcvtudq2pd", "vm")
  } else if constexpr (are_integers && sizeof(From) == 64 && WIDEST == 64) {
    OB_CONVERT(from == 8 && to == 4, "vpmovqd", "v")
    OB_CONVERT(from == 4 && to == 2, "vpmovdw", "v")
    OB_CONVERT(from == 4 && to == 1, "vpmovdb", "v")
    OB_CONVERT(from == 8 && to == 2, "vpmovqw", "v")
  }
  // And these one lane at a time.
  if constexpr (!is_float<From> && from < 4 && is_float<To>) {
    return convert<To>(convert<Vector<i32, lanes<To>>>(v));
  } else if constexpr (are_integers && to >= 4 * from && 16 <= sizeof(To) && sizeof(To) <= WIDEST) {
    Vector<u64, 2> low = {};
    __builtin_memcpy(&low, &v, sizeof v);
    return [&](auto v) OB_INLINED {
      OB_CONVERT(from == 1 && to == 4 && is_signed, "vpmovsxbd", "v")
      OB_CONVERT(from == 1 && to == 4 && !is_signed, "vpmovzxbd", "v")
      OB_CONVERT(from == 1 && to == 8 && is_signed, "vpmovsxbq", "v")
      OB_CONVERT(from == 1 && to == 8 && !is_signed, "vpmovzxbq", "v")
      OB_CONVERT(from == 2 && is_signed, "vpmovsxwq", "v")
      OB_CONVERT(from == 2 && !is_signed, "vpmovzxwq", "v")
    }(low);
  }
#if __GNUC__ >= 12
  if constexpr (are_integers && from == 8 && to == 1 && sizeof(From) == 64 && WIDEST == 64) {
    Vector<Lane<To>, 16> low;
    asm("vpmovqb %1, %0" : "=v"(low) : "v"(v));
    return slice<0, 8>(low);
  } else if constexpr (are_integers && from >= 4 * to && sizeof(From) <= 32) {
    return low_parts<To>(v, Upto<lanes<To>>{});
  }
#endif
#endif
  return __builtin_convertvector(v, To);
}

// One bit for each lane of a mask.
template <class M> OB_INLINE u64 bits(M mask) {
  [[maybe_unused]] constexpr int size = sizeof(M), lane = sizeof(Lane<M>);
#if defined(__AVX512DQ__)
  if constexpr (size == 64 && lane == 8) return (u8)__builtin_ia32_cvtq2mask512((Vector<i64, 8>)mask);
  if constexpr (size == 64 && lane == 4) return (u16)__builtin_ia32_cvtd2mask512((Vector<i32, 16>)mask);
#endif
#if defined(__AVX__)
  if constexpr (size == 32 && lane == 8) return (u32)__builtin_ia32_movmskpd256((Vector<f64, 4>)mask);
  if constexpr (size == 32 && lane == 4) return (u32)__builtin_ia32_movmskps256((Vector<f32, 8>)mask);
#endif
#if defined(__AVX2__)
  if constexpr (size == 32 && lane == 1) return (u32)__builtin_ia32_pmovmskb256((Vector<char, 32>)mask);
  if constexpr (size >= 16 && lane == 2) return bits(convert<Vector<i8, lanes<M>>>(mask));
  if constexpr (size == 8 && lane == 1) return bits(concat(mask, M{}));
#endif
#if defined(__SSE2__)
  if constexpr (size == 16 && lane == 1) return (u32)__builtin_ia32_pmovmskb128((Vector<char, 16>)mask);
  if constexpr (size == 16 && lane == 8) return (u32)__builtin_ia32_movmskpd((Vector<f64, 2>)mask);
  if constexpr (size == 16 && lane == 4) return (u32)__builtin_ia32_movmskps((Vector<f32, 4>)mask);
#endif
  u64 set = 0;
  for (int k = 0; k < lanes<M>; k++) set |= u64(mask[k] < 0) << k;
  return set;
}

OB_INLINE i64 lowest_bit(i64 set) { return __builtin_ctzll(set); }
OB_INLINE i64 bit_count(i64 set) { return __builtin_popcountll(set); }

template <class M> OB_INLINE bool any(M mask) {
#if defined(__aarch64__)
  if constexpr (sizeof(M) == 16) return ((Vector<u64, 2>)mask)[0] | ((Vector<u64, 2>)mask)[1];
#endif
  return bits(mask) != 0;
}

// Lane k gets element k ^ key. Processors shuffle by a variable pattern in units of 4 bytes or of 1, and AVX-512 of 2.
template <class V, class T, int... k> OB_INLINE V swap_lanes(V v, T key, Numbers<k...>) {
  using Units = Vector<T, sizeof...(k)>;
  Units order = Units{T(k)...} ^ key;
#if defined(__clang__)
  return (V)__builtin_shufflevector((Units)v, order);
#else
  return (V)__builtin_shuffle((Units)v, order);
#endif
}
template <class V> OB_INLINE V swap(V v, i64 key) {
  constexpr int unit = sizeof(Lane<V>) >= 4 ? 4 : WIDEST == 64 ? sizeof(Lane<V>) : 1;
  return swap_lanes(v, typename IntOf<unit>::type(key * (sizeof(Lane<V>) / unit)), Upto<sizeof(V) / unit>{});
}

template <class V> OB_INLINE V abs(V x) {
  if constexpr (is_float<V>)
    return (V)((Mask<V>)x & ~(Mask<V>)splat<V>(-0.0));
  else
    return x < 0 ? -x : x;
}

template <class V> OB_INLINE V copysign(V x, V sign) {
  return (V)((Mask<V>)abs(x) | ((Mask<V>)sign & (Mask<V>)splat<V>(-0.0)));
}

#define OB_LANE_BY_LANE(name) \
  template <class V, class... More> OB_INLINE V name(V x, More... more) { \
    for (int k = 0; k < lanes<V>; k++) x[k] = name(x[k], more[k]...); \
    return x; \
  }
OB_LANE_BY_LANE(sqrt) OB_LANE_BY_LANE(floor) OB_LANE_BY_LANE(ceil) OB_LANE_BY_LANE(trunc) OB_LANE_BY_LANE(rint)

template <class V> OB_INLINE V fma(V a, V b, V c) {
#if defined(__clang__) && __clang_major__ >= 17
  return __builtin_elementwise_fma(a, b, c);
#elif defined(__FMA__)
  if constexpr (sizeof(V) >= 16) {
    if constexpr (sizeof(Lane<V>) == 8) asm("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    else asm("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
  }
#endif
  for (int k = 0; k < lanes<V>; k++) c[k] = fma(a[k], b[k], c[k]);
  return c;
}

#define OB_INSTRUCTION(name, T, n, text, registers) \
  OB_INLINE Vector<T, n> name(Vector<T, n> x) { \
    Vector<T, n> y; \
    asm(text : "=" registers(y) : registers(x)); \
    return y; \
  }
#define OB_X86(name, bytes, instruction, operands, registers) \
  OB_INSTRUCTION(name, f32, bytes / 4, instruction "ps " operands, registers) \
  OB_INSTRUCTION(name, f64, bytes / 8, instruction "pd " operands, registers)
#define OB_X86_ALL(bytes, root, round, registers) \
  OB_X86(sqrt, bytes, root, "%1, %0", registers) OB_X86(rint, bytes, round, "$8, %1, %0", registers) \
  OB_X86(floor, bytes, round, "$9, %1, %0", registers) OB_X86(ceil, bytes, round, "$10, %1, %0", registers) \
  OB_X86(trunc, bytes, round, "$11, %1, %0", registers)
#define OB_NEON(name, instruction) \
  OB_INSTRUCTION(name, f32, 4, instruction " %0.4s, %1.4s", "w") \
  OB_INSTRUCTION(name, f64, 2, instruction " %0.2d, %1.2d", "w")

#if defined(__AVX512F__)
OB_X86_ALL(64, "vsqrt", "vrndscale", "v")
#endif
#if defined(__AVX__)
OB_X86_ALL(32, "vsqrt", "vround", "x") OB_X86_ALL(16, "vsqrt", "vround", "x")
#elif defined(__SSE4_1__)
OB_X86_ALL(16, "sqrt", "round", "x")
#elif defined(__aarch64__)
OB_NEON(sqrt, "fsqrt") OB_NEON(rint, "frintn") OB_NEON(floor, "frintm") OB_NEON(ceil, "frintp") OB_NEON(trunc, "frintz")
#endif

}  // namespace ob
