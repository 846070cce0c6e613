// The blocks that one launch holds. compiler/passes/common/keep_live_blocks.py says which are still in use.
namespace ob {

template <int slots> struct Arena {
  Launch* launch;
  char* held[slots] = {};

  static bool holds(char* memory, char* pointer) { return (u64)(pointer - memory) <= (u64)((Block*)memory)[-1].capacity; }

  __attribute__((noinline)) char* exchange(i64 bytes, char* const* kept, int count) {
    auto is_idle = [=](char* memory) {
      for (int k = 0; k < count; k++)
        if (holds(memory, kept[k])) return false;
      return true;
    };
    char *found = nullptr, **vacant = nullptr;
    for (char*& memory : held) {
      if (!memory) continue;
      const Block& block = ((Block*)memory)[-1];
      if (!found && block.suits(bytes) && is_idle(memory)) found = memory;
      else if (block.capacity > SMALL_BLOCK && is_idle(memory)) launch->services->give(memory), memory = nullptr;
    }
    if (found) return found;
    for (char*& memory : held)
      if (!memory || (!vacant && is_idle(memory))) vacant = &memory;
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
