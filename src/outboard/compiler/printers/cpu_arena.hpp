// The blocks that one launch holds. compiler/passes/common/keep_live_blocks.py says which are still in use.
namespace ob {

template <int slots> struct Arena {
  Launch* launch;
  char* held[slots] = {};

  static bool holds(char* memory, char* pointer) { return (u64)(pointer - memory) <= (u64)((Block*)memory)[-1].capacity; }

  __attribute__((noinline)) char* exchange(i64 bytes, char* const* kept, int count) {
    char *found = nullptr, **vacant = nullptr;
    for (char*& memory : held) {
      bool is_idle = memory;
      for (int k = 0; k < count && is_idle; k++) is_idle = !holds(memory, kept[k]);
      if (is_idle && !found && ((Block*)memory)[-1].suits(bytes)) found = memory;
      else if (is_idle && ((Block*)memory)[-1].capacity > SMALL_BLOCK) launch->services->give(memory), memory = nullptr;
      if (!memory || (is_idle && memory != found && (!vacant || *vacant))) vacant = &memory;
    }
    if (found) return found;
    if (*vacant) launch->services->give(*vacant);
    return *vacant = launch->services->take(bytes);
  }

  template <class... T> char* acquire(i64 bytes, T... kept) {
    char* const pointers[] = {kept..., nullptr};
    return exchange(bytes, pointers, sizeof...(T));
  }

  // Python frees it.
  void hand_over(char* pointer) {
    for (char*& memory : held)
      if (memory && holds(memory, pointer)) memory = nullptr;
  }

  __attribute__((noinline)) ~Arena() {
    for (char* memory : held)
      if (memory) launch->services->give(memory);
  }
};

}  // namespace ob
