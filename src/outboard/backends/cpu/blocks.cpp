// The memory of kernels' temporary and returned arrays. Freed blocks are kept, since fresh pages cost a fault each.
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

namespace blocks {

using ob::Block;

constexpr int SLOTS = 32;
constexpr i64 MOST_KEPT = 256 << 20, HUGE_PAGE = 2 << 20, PAGE = 4096, LINE = 64;

Block* kept[SLOTS];  // the oldest first
int count, made;
i64 kept_bytes;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

Block* remove(int slot) {
  Block* block = kept[slot];
  for (count--; slot < count; slot++) kept[slot] = kept[slot + 1];
  kept_bytes -= block->capacity;
  return block;
}

// Blocks start at different places in a page, or the same element of each would compete for one set of the cache.
Block* make(i64 bytes) {
  i64 skew = LINE * (1 + __atomic_fetch_add(&made, 5, __ATOMIC_RELAXED) % 32u);
  i64 total = (bytes + skew + PAGE - 1) / PAGE * PAGE;
  void* start;
  if (posix_memalign(&start, total < 2 * HUGE_PAGE ? PAGE : HUGE_PAGE, total)) return nullptr;
  if (total >= 2 * HUGE_PAGE) madvise(start, total, MADV_HUGEPAGE);
  Block* block = (Block*)((char*)start + skew) - 1;
  *block = {start, total - skew};
  return block;
}

char* take(i64 bytes) {
  pthread_mutex_lock(&lock);
  int slot = count - 1;
  while (slot >= 0 && !kept[slot]->suits(bytes)) slot--;
  Block* block = slot < 0 ? nullptr : remove(slot);
  pthread_mutex_unlock(&lock);
  if (!block) block = make(bytes);
  return block ? (char*)(block + 1) : nullptr;
}

void give(char* memory) {
  Block* block = (Block*)memory - 1;
  if (block->capacity > MOST_KEPT) return free(block->start);
  pthread_mutex_lock(&lock);
  while (count == SLOTS || kept_bytes + block->capacity > MOST_KEPT) free(remove(0)->start);
  kept[count++] = block;
  kept_bytes += block->capacity;
  pthread_mutex_unlock(&lock);
}

void hold() { pthread_mutex_lock(&lock); }
void let_go() { pthread_mutex_unlock(&lock); }
__attribute__((constructor)) void survive_forks() { pthread_atfork(hold, let_go, let_go); }

}  // namespace blocks

extern "C" void outboard_give(char* memory) { blocks::give(memory); }
