// A bool for each lane. It is a vector `M` of 0 and -1, or with AVX-512 the bits of a mask register.
namespace ob {

#if defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__) && !defined(__clang__)  // Clang sees to it
#define OB_MASK_REGISTERS

template <int n> struct WordOf : WordOf<2 * n> {};
template <> struct WordOf<8> { using type = u8; };
template <> struct WordOf<16> { using type = u16; };
template <> struct WordOf<32> { using type = u32; };
template <> struct WordOf<64> { using type = u64; };

template <class M> struct Flags {
  using Word = typename WordOf<lanes<M>>::type;
  static constexpr Word ALL = ~0ull >> (64 - lanes<M>);
  Word set;
  OB_INLINED Lane<M> operator[](int k) const { return -(set >> k & 1); }
  OB_INLINED Flags operator~() const { return {Word(set ^ ALL)}; }
  OB_INLINED Flags operator&(Flags other) const { return {Word(set & other.set)}; }
  OB_INLINED Flags operator|(Flags other) const { return {Word(set | other.set)}; }
  OB_INLINED Flags operator^(Flags other) const { return {Word(set ^ other.set)}; }
};

template <class M> OB_INLINE u64 bits(Flags<M> mask) { return mask.set; }
template <class M> OB_INLINE bool any(Flags<M> mask) { return mask.set; }
template <class F, class M> OB_INLINE F flags(M mask) { return {typename F::Word(bits(mask))}; }
template <class F> OB_INLINE F alike(bool truth) { return {typename F::Word(truth ? F::ALL : 0)}; }
template <class To, class M> OB_INLINE To convert(Flags<M> mask) { return {mask.set}; }
template <int from, int n, class M> OB_INLINE auto slice(Flags<M> mask) {
  using Part = Flags<Vector<Lane<M>, n>>;
  return Part{typename Part::Word(mask.set >> from & Part::ALL)};
}
template <class M> OB_INLINE auto concat(Flags<M> low, Flags<M> high) {
  using Whole = Flags<Vector<Lane<M>, 2 * lanes<M>>>;
  if constexpr (lanes<M> == 8) return Whole{__builtin_ia32_kunpckhi(high.set, low.set)};
  else return Whole{typename Whole::Word(low.set | (u64)high.set << lanes<M>)};
}

// Smaller vectors than these go through lanes of 0 and -1.
#define OB_EACH_SIZE(form, ...) form(64, 512, __VA_ARGS__) form(32, 256, __VA_ARGS__) form(16, 128, __VA_ARGS__)
#define OB_IF_HOLDS(bytes, T) if constexpr (sizeof(V) == bytes && sizeof(Lane<V>) == sizeof(T) && is_float<V> == is_float<Vector<T, 1>>)

#define OB_BLEND(bytes, size, T, suffix) \
  OB_IF_HOLDS(bytes, T) { \
    using W = Vector<T, lanes<V>>; \
    return (V)__builtin_ia32_blendm##suffix##_##size##_mask((W)no, (W)yes, mask.set); \
  }
template <class M, class V, int... k> OB_INLINE V blend(Flags<M> mask, V yes, V no, Numbers<k...>) {
  OB_EACH_SIZE(OB_BLEND, f64, pd) OB_EACH_SIZE(OB_BLEND, f32, ps) OB_EACH_SIZE(OB_BLEND, i64, q)
  OB_EACH_SIZE(OB_BLEND, i32, d) OB_EACH_SIZE(OB_BLEND, i16, w) OB_EACH_SIZE(OB_BLEND, char, b)
  if constexpr (sizeof(V) < 16) return select((Mask<V>)(((Lane<M>)mask.set & M{1 << k...}) != 0), yes, no);
}
template <class M, class V> OB_INLINE V select(Flags<M> mask, V yes, V no) { return blend(mask, yes, no, Upto<lanes<V>>{}); }
template <class M> OB_INLINE Flags<M> select(Flags<M> mask, Flags<M> yes, Flags<M> no) {
  return (mask & yes) | (~mask & no);
}
template <class M> OB_INLINE M lanes_of(Flags<M> mask) { return select(mask, ~M{}, M{}); }

#define OB_COMPARE(bytes, size, T, suffix, ...) \
  OB_IF_HOLDS(bytes, T) { \
    using W = Vector<T, lanes<V>>; \
    return {__builtin_ia32_##suffix##size##_mask((W)a, (W)b, __VA_ARGS__)}; \
  }
#define OB_COMPARE_INTEGERS(prefix) \
  OB_EACH_SIZE(OB_COMPARE, i64, prefix##q, test, -1) OB_EACH_SIZE(OB_COMPARE, i32, prefix##d, test, -1) \
  OB_EACH_SIZE(OB_COMPARE, i16, prefix##w, test, -1) OB_EACH_SIZE(OB_COMPARE, char, prefix##b, test, -1)
template <class F, int test, class V> OB_INLINE F compare(V a, V b) {
  OB_COMPARE(64, 512, f64, cmppd, test, -1, /* the usual rounding */ 4) OB_COMPARE(64, 512, f32, cmpps, test, -1, 4)
  OB_COMPARE(32, 256, f64, cmppd, test, -1) OB_COMPARE(32, 256, f32, cmpps, test, -1)
  OB_COMPARE(16, 128, f64, cmppd, test, -1) OB_COMPARE(16, 128, f32, cmpps, test, -1)
  if constexpr (Lane<V>(-1) < 0) {
    OB_COMPARE_INTEGERS(cmp)
  } else {
    OB_COMPARE_INTEGERS(ucmp)
  }
}
#define OB_COMPARISON(name, sign, test) \
  template <class F, class V> OB_INLINE F name(V a, V b) { \
    if constexpr (sizeof(V) < 16) return flags<F>(a sign b); \
    else return compare<F, test>(a, b); \
  }

#else
template <class M> using Flags = M;
template <class F, class M> OB_INLINE F flags(M mask) { return mask; }
template <class F> OB_INLINE F alike(bool truth) { return splat<F>(-(i64)truth); }
template <class M> OB_INLINE M lanes_of(M mask) { return mask; }
#define OB_COMPARISON(name, sign, test) template <class F, class V> OB_INLINE F name(V a, V b) { return (F)(a sign b); }
#endif

OB_COMPARISON(eq, ==, 0) OB_COMPARISON(lt, <, 1) OB_COMPARISON(le, <=, 2) OB_COMPARISON(ne, !=, 4)

}  // namespace ob
