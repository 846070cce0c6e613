// Several compilers may build one kernel at once. Each has its own OB_PART of OB_PARTS, and keeps only the tasks whose
// `place`, from 0 to below `end`, falls to it. They enter themselves in a table when the library is loaded.
#if !defined(OB_PARTS)
#define OB_PART 0
#define OB_PARTS 1
#endif

namespace ob {

template <int place> __attribute__((visibility("hidden"))) inline Task* task_at;
template <int place, class F> const bool is_entered = (task_at<place> = call<F>);

template <int place, int end, class F> OB_INLINE void run(Launch* launch, i64 tasks, i64 scratch_bytes, const F& body) {
  if constexpr (OB_PARTS == 1) {
    run(launch, tasks, scratch_bytes, body);
  } else {
    if constexpr (place * OB_PARTS / end == OB_PART) (void)&is_entered<place, F>;
    run(launch, tasks, scratch_bytes, task_at<place>, &body);
  }
}

}  // namespace ob
