// How vectors are loaded and stored, whole or lane by lane. A `mask` is some `Flags`.
namespace ob {

// With an empty mask, any lane: this may have been hoisted above the test of its mask.
template <class M, class V> OB_INLINE Lane<V> first(M mask, V v) {
#if defined(OB_MASK_REGISTERS)
  using W = Mask<V>;
  if constexpr (sizeof(V) == 64 && lanes<V> == 8) return ((V)__builtin_ia32_compressdi512_mask((W)v, (W)v, mask.set))[0];
  if constexpr (sizeof(V) == 64 && lanes<V> == 16) return ((V)__builtin_ia32_compresssi512_mask((W)v, (W)v, mask.set))[0];
#endif
  return v[__builtin_ctzll(bits(mask) | 1ull << (lanes<V> - 1))];
}

template <class V> OB_INLINE V load(const char* p) {
  V v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

template <class V> OB_INLINE V load_here(const char* p) {
  typedef V Unaligned __attribute__((aligned(1)));
  return *(const volatile Unaligned*)p;
}

template <class V> OB_INLINE void store(char* p, V v) { __builtin_memcpy(p, &v, sizeof v); }

// For a vector whose lanes are loaded next. Intel's processors stall on those in the upper half of a 64-byte store.
template <class V> OB_INLINE void store_for_lanes(char* p, V v) {
#if defined(__AVX512F__) && !defined(__clang__)
  if constexpr (sizeof(V) == 64) {
    asm("vmovups %t2, %0; vextractf64x4 $1, %2, %1" : "=m"(*(char(*)[32])p), "=m"(*(char(*)[32])(p + 32)) : "v"(v));
    return;
  }
#endif
  store(p, v);
}
template <class V> struct InMemory {
  alignas(V) Lane<V> lane[lanes<V>];
  OB_INLINED InMemory(V v) { store_for_lanes((char*)lane, v); }
  OB_INLINED Lane<V> operator[](u64 k) const { return lane[k]; }
};

// Past the caches, which spares reading the line first. Other threads see it after `finish_streaming`.
template <class V> OB_INLINE void store_streaming(char* p, V v, const char* aligned_alike) {
  [[maybe_unused]] bool is_aligned = __builtin_expect((u64)aligned_alike % sizeof(V) == 0, 1);
#if defined(__AVX__) && defined(__clang__)
  if (is_aligned) return __builtin_nontemporal_store(v, (V*)p);
#elif defined(__AVX__)
  if constexpr (16 <= sizeof(V) && sizeof(V) <= __BIGGEST_ALIGNMENT__)
    if (is_aligned) {
      asm("vmovntps %1, %0" : "=m"(*(V*)p) : "v"(v));
      return;
    }
#endif
  store(p, v);
}
OB_INLINE void finish_streaming() {
#if defined(__AVX__)
  asm volatile("sfence" : : : "memory");
#endif
}

template <class V, class M> OB_INLINE V load(const char* p, M mask) {
  [[maybe_unused]] constexpr int size = sizeof(V), lane = sizeof(Lane<V>);
  using W = Mask<V>;
#if defined(__AVX512DQ__)
  if constexpr (size == 64 && lane == 8) return (V)__builtin_ia32_loaddqudi512_mask((const i64*)p, W{}, bits(mask));
  if constexpr (size == 64 && lane == 4) return (V)__builtin_ia32_loaddqusi512_mask((const i32*)p, W{}, bits(mask));
#endif
#if defined(OB_MASK_REGISTERS)
  if constexpr (size == 32 && lane == 8) return (V)__builtin_ia32_loaddqudi256_mask((const i64*)p, W{}, mask.set);
  if constexpr (size == 32 && lane == 4) return (V)__builtin_ia32_loaddqusi256_mask((const i32*)p, W{}, mask.set);
  if constexpr (size == 16 && lane == 4) return (V)__builtin_ia32_loaddqusi128_mask((const i32*)p, W{}, mask.set);
  if constexpr (size >= 16 && lane <= 2) {
    V v;
    if constexpr (lane == 1) asm("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[size])p), "Yk"(bits(mask)));
    else asm("vmovdqu16 %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const char(*)[size])p), "Yk"(bits(mask)));
    return v;
  }
#elif defined(__AVX2__)
  if constexpr (size == 32 && lane == 8) return (V)__builtin_ia32_maskloadq256((const M*)p, mask);
  if constexpr (size == 32 && lane == 4) return (V)__builtin_ia32_maskloadd256((const M*)p, mask);
  if constexpr (size == 16 && lane == 4) return (V)__builtin_ia32_maskloadd((const M*)p, mask);
#endif
  if (!any(~mask)) return load<V>(p);
  V v = {};
  for (int k = 0; k < lanes<V>; k++)
    if (mask[k]) v[k] = ((const Lane<V>*)p)[k];
  return v;
}

template <class V, class M> OB_INLINE void store_by_lanes(char* p, V v, M mask) {
  for (u64 left = bits(mask); left; left &= left - 1) ((Lane<V>*)p)[lowest_bit(left)] = v[lowest_bit(left)];
}

template <class V, class M> OB_INLINE void store(char* p, V v, M mask) {
  [[maybe_unused]] constexpr int size = sizeof(V), lane = sizeof(Lane<V>);
  using W = Mask<V>;
#if defined(__AVX512DQ__)
  if constexpr (size == 64 && lane == 8) return __builtin_ia32_storedqudi512_mask((i64*)p, (W)v, bits(mask));
  if constexpr (size == 64 && lane == 4) return __builtin_ia32_storedqusi512_mask((i32*)p, (W)v, bits(mask));
#endif
#if defined(OB_MASK_REGISTERS)
  if constexpr (size == 32 && lane == 8) return __builtin_ia32_storedqudi256_mask((i64*)p, (W)v, mask.set);
  if constexpr (size == 32 && lane == 4) return __builtin_ia32_storedqusi256_mask((i32*)p, (W)v, mask.set);
  if constexpr (size >= 16 && lane <= 2) {
    if constexpr (lane == 1) asm("vmovdqu8 %1, %0%{%2%}" : "+m"(*(char(*)[size])p) : "v"(v), "Yk"(bits(mask)));
    else asm("vmovdqu16 %1, %0%{%2%}" : "+m"(*(char(*)[size])p) : "v"(v), "Yk"(bits(mask)));
    return;
  }
#endif
  if (!any(~mask)) return store(p, v);  // a masked store is slow before AVX-512
#if defined(__AVX2__) && !defined(OB_MASK_REGISTERS)
  if constexpr (size == 32 && lane == 8) return __builtin_ia32_maskstoreq256((M*)p, mask, (M)v);
  if constexpr (size == 32 && lane == 4) return __builtin_ia32_maskstored256((M*)p, mask, (M)v);
#endif
  store_by_lanes(p, v, mask);
}

// At a streamed row's ends. A masked store would fetch the lines under its idle lanes, which are being streamed.
template <class V, class M> OB_INLINE void store_beside_stream(char* p, V v, M mask) {
  u64 busy = bits(mask);
  bool is_an_end = !(busy & (busy + 1)) && any(~mask);  // only its first lanes are busy
  if (is_an_end) store_by_lanes(p, v, mask);
  else store(p, v, mask);
}

// Stands for `p` below when the steps are whole addresses. A compiler takes `p + step` to stay in the object of `p`.
struct Absolute {};
OB_INLINE char* operator+(Absolute, i64 address) { return (char*)address; }

// Separate loads are at least as fast as a gather instruction on most processors. x86 has more units that blend than
// that shuffle, and a load can fill all lanes.
template <class V, int from, class P, class I, int... k> OB_INLINE V gather(P p, i64 scale, I steps, Numbers<k...>) {
  auto element = [&](int lane) OB_INLINED { return *(const Lane<V>*)(p + scale * (i64)steps[from + lane]); };
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (sizeof(Lane<V>) == 8 && lanes<V> == 8) {
    using Half = Vector<Lane<V>, 4>;
    return concat(gather<Half, 0>(p, scale, steps, Upto<4>{}), gather<Half, 4>(p, scale, steps, Upto<4>{}));
  } else if constexpr (sizeof(Lane<V>) == 8 && lanes<V> == 4) {
    auto all = [&](int lane) OB_INLINED { return (Vector<f64, 4>)splat<V>(element(lane)); };
    auto low = __builtin_ia32_blendpd256(all(0), all(1), 2), high = __builtin_ia32_blendpd256(all(2), all(3), 8);
    return (V)__builtin_ia32_blendpd256(low, high, 12);
  }
#endif
  return V{element(k)...};
}
template <class V, class P, class I> OB_INLINE V gather(P p, i64 scale, I steps) {
  return gather<V, 0>(p, scale, steps, Upto<lanes<V>>{});
}

// Within each 16 bytes, alternate runs of `run` lanes from the lower or upper halves of a and b.
template <int run, bool upper, class V, int... k> OB_INLINE V interleave(V a, V b, Numbers<k...>) {
  constexpr int n = 16 / sizeof(Lane<V>);
  return shuffle<(k / run % 2 * lanes<V> + k / n * n + upper * n / 2 + k % n / (2 * run) * run + k % run)...>(a, b);
}

// The 16 bytes of lane `from`, then those of the lanes that stand in the same place of each later 16 bytes.
template <class V, int from, class I> OB_INLINE V gather_groups(const char* p, i64 scale, I steps) {
  if constexpr (sizeof(V) == 16) {
    return load<V>(p + scale * (i64)steps[from]);
  } else {
    using Half = Vector<Lane<V>, lanes<V> / 2>;
    return concat(gather_groups<Half, from>(p, scale, steps), gather_groups<Half, from + lanes<Half>>(p, scale, steps));
  }
}

// A gather of element `place` of 16 readable bytes. The C++ compiler shares the loads among the group's gathers.
template <class V, int place, class I> OB_INLINE V gather_from_group(const char* p, i64 scale, I steps) {
  p -= place * sizeof(Lane<V>);
  Upto<lanes<V>> all;
  V a = gather_groups<V, 0>(p, scale, steps), b = gather_groups<V, 1>(p, scale, steps);
  if constexpr (sizeof(Lane<V>) == 8) {
    return interleave<1, place>(a, b, all);
  } else {
    V c = gather_groups<V, 2>(p, scale, steps), d = gather_groups<V, 3>(p, scale, steps);
    return interleave<2, place % 2>(interleave<1, place / 2>(a, b, all), interleave<1, place / 2>(c, d, all), all);
  }
}

template <class V, class P, class I, int... k> OB_INLINE void scatter_all(P p, i64 scale, I steps, V v, Numbers<k...>) {
  ((*(Lane<V>*)(p + scale * (i64)steps[k]) = v[k]), ...);
}
template <class V, class P, class I> OB_INLINE void scatter(P p, i64 scale, I steps, V v) {
  scatter_all(p, scale, steps, v, Upto<lanes<V>>{});
}

#define OB_EACH_LANE(k, mask) for (u64 k, rest = bits(mask); rest && (k = __builtin_ctzll(rest), true); rest &= rest - 1)

template <class V, class P, class I, class M> OB_INLINE void scatter(P p, i64 scale, I steps, V v, M mask) {
  InMemory<I> step(steps);
  InMemory<V> value(v);
  OB_EACH_LANE(k, mask) *(Lane<V>*)(p + scale * (i64)step[k]) = value[k];
}

template <class P, class I, int... k> OB_INLINE void prefetch(P p, i64 scale, I steps, Numbers<k...>) {
  (prefetch(p + scale * (i64)steps[k]), ...);
}
template <class P, class I> OB_INLINE void prefetch(P p, i64 scale, I steps) {
  prefetch(p, scale, steps, Upto<lanes<I>>{});
}

template <class F, class P, class I, class V, int... k>
OB_INLINE V every_atomic(F atomic, P p, i64 scale, I steps, V v, Numbers<k...>) {
  return V{atomic((Lane<V>*)(p + scale * (i64)steps[k]), v[k])...};
}
template <class F, class P, class I, class V> OB_INLINE V each_atomic(F atomic, P p, i64 scale, I steps, V v) {
  return every_atomic(atomic, p, scale, steps, v, Upto<lanes<V>>{});
}
template <class F, class P, class I, class V, class M>
OB_INLINE V each_atomic(F atomic, P p, i64 scale, I steps, V v, M mask) {
  OB_EACH_LANE(k, mask) v[k] = atomic((Lane<V>*)(p + scale * (i64)steps[k]), v[k]);
  return v;
}
template <class F, class P, class I, class V, class M>
OB_INLINE V each_atomic(F atomic, P p, i64 scale, I steps, V expected, V v, M mask) {
  OB_EACH_LANE(k, mask) v[k] = atomic((Lane<V>*)(p + scale * (i64)steps[k]), expected[k], v[k]);
  return v;
}

}  // namespace ob
