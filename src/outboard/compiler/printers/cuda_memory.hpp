// Loads and stores of a kernel's arguments, as compiler/passes/gpu/widen_accesses.py leaves them.
#ifndef OB_ALIGNED
#define OB_ALIGNED(pointer) (pointer)  // the emulator checks it
#endif

namespace ob {

template <class T, int count> struct alignas(count * sizeof(T)) Run { T part[count]; };
template <> struct Unsigned<16> { using Bits = ulonglong2; };

template <bool is_read_only, class T> OB_INLINE T load(const T* p) {
  if constexpr (is_read_only)
    return bitcast<T>(__ldg((const typename Unsigned<sizeof(T)>::Bits*)p));
  else
    return *p;
}

template <int count, bool is_read_only, bool is_aligned, class T> OB_INLINE Run<T, count> load_run(const T* p) {
  if constexpr (is_aligned) {
    return load<is_read_only>(OB_ALIGNED(((const Run<T, count>*)p)));
  } else {
    Run<T, count> run;
    for (int k = 0; k < count; k++) run.part[k] = load<is_read_only>(p + k);
    return run;
  }
}

template <int count, bool is_aligned, class T> OB_INLINE void store_run(T* p, Run<T, count> run) {
  if constexpr (is_aligned)
    *OB_ALIGNED(((Run<T, count>*)p)) = run;
  else
    for (int k = 0; k < count; k++) p[k] = run.part[k];
}

}  // namespace ob
