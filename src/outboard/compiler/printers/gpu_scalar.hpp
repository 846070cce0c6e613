// Scalar operations and atomics, for CUDA and OpenMP alike.
namespace ob {

template <class To, class From> OB_INLINE To bitcast(From x) {
  union { From from; To to; } both = {x};
  return both.to;
}

template <class T> OB_INLINE T min(T a, T b) { return b != b || b < a ? b : a; }
template <class T> OB_INLINE T max(T a, T b) { return b != b || b > a ? b : a; }
template <class T> OB_INLINE T abs(T x) { return x < 0 ? (T)(0 - (u64)x) : x; }

#define OB_EXACT(name, builtin) \
  OB_INLINE f32 name(f32 x) { return OB_BUILTIN(builtin##f)(x); } \
  OB_INLINE f64 name(f64 x) { return OB_BUILTIN(builtin)(x); }
OB_EXACT(abs, fabs) OB_EXACT(sqrt, sqrt) OB_EXACT(floor, floor) OB_EXACT(ceil, ceil) OB_EXACT(trunc, trunc)
OB_EXACT(rint, rint)
OB_INLINE f32 copysign(f32 x, f32 y) { return OB_BUILTIN(copysignf)(x, y); }
OB_INLINE f64 copysign(f64 x, f64 y) { return OB_BUILTIN(copysign)(x, y); }
OB_INLINE f32 fma(f32 a, f32 b, f32 c) { return OB_BUILTIN(fmaf)(a, b, c); }
OB_INLINE f64 fma(f64 a, f64 b, f64 c) { return OB_BUILTIN(fma)(a, b, c); }
OB_INLINE i64 wrap(i64 index, i64 extent) { return index < 0 ? index + extent : index; }

template <int bytes> struct Unsigned;
template <> struct Unsigned<1> { using Bits = u8; using Word = u32; };
template <> struct Unsigned<2> { using Bits = u16; using Word = u32; };
template <> struct Unsigned<4> { using Bits = u32; using Word = u32; };
template <> struct Unsigned<8> { using Bits = u64; using Word = u64; };

// A GPU swaps only 4 or 8 bytes, so a smaller element is changed within the word around it. An item's own memory is
// not contended, and there the atomic instructions do not exist.
template <class T, bool contended, class F> OB_INLINE T update(T* p, F change) {
  if constexpr (!contended) {
    T old = *p;
    *p = change(old);
    return old;
  } else {
    using Bits = typename Unsigned<sizeof(T)>::Bits;
    using Word = typename Unsigned<sizeof(T)>::Word;
    int skew = sizeof(T) < sizeof(Word) ? (u64)p % sizeof(Word) : 0, shift = 8 * skew;
    Word* word = (Word*)((char*)p - skew);
    for (Word seen = *(volatile Word*)word;;) {
      T old = bitcast<T>((Bits)(seen >> shift));
      Word changed = (seen & ~((Word)(Bits)-1 << shift)) | (Word)bitcast<Bits>(change(old)) << shift;
      if (changed == seen) return old;
      Word found = compare_and_swap(word, seen, changed);
      if (found == seen) return old;
      seen = found;
    }
  }
}

// The hardware does each of these to 4 or 8 bytes, as the type `As`. Its minimum of floats would not pass NaN on.
#ifdef OB_HAS_INTEGER_ATOMICS
#define OB_BY_HARDWARE(name, As, applies) \
  if constexpr (contended && sizeof(T) >= 4 && applies) return bitcast<T>(fetch_##name((As*)p, bitcast<As>(v))); else
#else
#define OB_BY_HARDWARE(name, As, applies)
#endif
#define OB_ATOMIC(name, result, As, applies) \
  template <class T, bool contended> OB_INLINE T atomic_##name(T* p, T v) { \
    using Bits = typename Unsigned<sizeof(T)>::Bits; \
    OB_BY_HARDWARE(name, As, applies) return update<T, contended>(p, [v](T old) -> T { return result; }); \
  }
OB_ATOMIC(min, ob::min(old, v), T, T(0.5) == 0) OB_ATOMIC(max, ob::max(old, v), T, T(0.5) == 0)
OB_ATOMIC(and, old & v, Bits, true) OB_ATOMIC(or, old | v, Bits, true) OB_ATOMIC(xor, old ^ v, Bits, true)
OB_ATOMIC(exchange, v, Bits, true)

template <class T, bool contended> OB_INLINE T atomic_add(T* p, T v) {
  using Bits = typename Unsigned<sizeof(T)>::Bits;
  if constexpr (T(0.5) != 0 && contended)
    return fetch_add(p, v);
  else if constexpr (T(0.5) != 0)
    return update<T, false>(p, [v](T old) -> T { return old + v; });
  else if constexpr (contended && sizeof(T) >= 4)
    return fetch_add((Bits*)p, (Bits)v);
  else
    return update<T, contended>(p, [v](T old) -> T { return (Bits)old + (Bits)v; });
}

template <class T, bool contended> OB_INLINE T atomic_cas(T* p, T expected, T v) {
  using Bits = typename Unsigned<sizeof(T)>::Bits;
  if constexpr (contended && sizeof(T) >= 4)
    return bitcast<T>(compare_and_swap((Bits*)p, bitcast<Bits>(expected), bitcast<Bits>(v)));
  else
    return update<T, contended>(p, [=](T old) -> T { return bitcast<Bits>(old) == bitcast<Bits>(expected) ? v : old; });
}

}  // namespace ob
