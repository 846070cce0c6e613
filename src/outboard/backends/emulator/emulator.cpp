// Runs a grid of CUDA threads as fibers, one at a time, in an order chosen to expose races.
//
// Blocks run one after another. Within a block, each warp runs as far as the next barrier before another starts, and
// within a warp each thread runs as far as the next barrier or shuffle. All three orders change every time.
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

namespace {

using u64 = unsigned long long;
constexpr int MAX_WARP = 64, MAX_THREADS = 256;
constexpr size_t STACK_BYTES = 512 << 10, GUARD_BYTES = 64 << 10, SHARED_BYTES = 256 << 10, FENCE_BYTES = 4096;
constexpr int POISON = 0xFF;
constexpr int FINISHED = -1, AT_SHUFFLE = -2;  // where a thread stands; otherwise, the line of its barrier
enum Fault { NONE, BARRIER_MISSED, SHUFFLE_MISSED, NO_MEMORY, SHARED_OVERRUN, MISALIGNED };

#if defined(__x86_64__) && !defined(OB_PORTABLE_FIBERS)
// swapcontext makes a system call, and takes some thirty times as long as this.
struct Context { void* stack; };
extern "C" __attribute__((visibility("hidden"))) void outboard_switch(Context* from, Context* to);
asm(R"(.pushsection .text
outboard_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi); mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

void prepare(Context* context, char* stack, size_t size, void (*start)()) {
  void** top = (void**)(stack + size);
  top[-1] = nullptr;
  top[-2] = (void*)start;
  context->stack = top - 8;
}
#else
using Context = ucontext_t;
void outboard_switch(Context* from, Context* to) { swapcontext(from, to); }

void prepare(Context* context, char* stack, size_t size, void (*start)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = size;
  makecontext(context, start, 0);
}
#endif

emulator::Machine machine;
emulator::Kernel* kernel;
const void* arguments;
Context scheduler, fibers[MAX_THREADS];
int stands[MAX_THREADS];
char* stacks;
alignas(64) char shared[SHARED_BYTES];

int queue[MAX_WARP], queued;  // the threads of the running warp that have yet to move
u64 offered[2][MAX_WARP];     // by this shuffle and the one before, which slower threads have still to read
int turn, warp;

u64 random_bits() {
  static u64 state = 1;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state >> 32;
}

// The numbers below `count`, from a random start, upwards or downwards.
struct Order {
  u64 count, start = random_bits() % count, step = random_bits() & 1 ? 1 : count - 1;
  u64 operator[](u64 k) const { return (start + k * step) % count; }
};

void run_next(Context* from) {
  if (!queued) return outboard_switch(from, &scheduler);
  machine.thread.x = queue[--queued];
  outboard_switch(from, &fibers[machine.thread.x]);
}

void wait_at(int place) {
  stands[machine.thread.x] = place;
  run_next(&fibers[machine.thread.x]);
}

u64 shuffle_down(u64 bits, int distance) {
  int lane = machine.thread.x % warp, mine = turn;
  offered[mine][lane] = bits;
  wait_at(AT_SHUFFLE);
  return offered[mine][lane + distance < warp ? lane + distance : lane];
}

void thread_main() {
  kernel(&machine, arguments);
  wait_at(FINISHED);
}

Fault run_warp(int first, int count) {
  for (;;) {
    unsigned start = random_bits(), step = random_bits() | 1;  // an odd step visits them all
    for (int k = 0; k < warp; k++)
      if (int lane = (start + k * step) % warp; lane < count) queue[queued++] = first + lane;
    run_next(&scheduler);
    int shuffling = 0;
    for (int lane = 0; lane < count; lane++) shuffling += stands[first + lane] == AT_SHUFFLE;
    if (shuffling != warp) return shuffling ? SHUFFLE_MISSED : NONE;
    turn ^= 1;
  }
}

Fault run_block(int threads) {
  // The stacks are staggered, or their tops would all compete for one cache set.
  for (int t = 0; t < threads; t++)
    prepare(&fibers[t], stacks + t * STACK_BYTES + GUARD_BYTES, STACK_BYTES - GUARD_BYTES - t * 320, thread_main);
  do {
    Order warps{u64(threads + warp - 1) / warp};
    for (u64 k = 0; k < warps.count; k++) {
      int first = warps[k] * warp;
      if (Fault fault = run_warp(first, threads - first < warp ? threads - first : warp)) return fault;
    }
    for (int t = 1; t < threads; t++)
      if (stands[t] != stands[0]) return BARRIER_MISSED;
  } while (stands[0] != FINISHED);
  return NONE;
}

bool map_stacks() {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  void* pages = mmap(nullptr, MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (pages == MAP_FAILED) return false;
  stacks = (char*)pages;
  for (int t = 0; t < MAX_THREADS; t++) mprotect(stacks + t * STACK_BYTES, GUARD_BYTES, PROT_NONE);
  return true;
}

}  // namespace

extern "C" int outboard_emulate(emulator::Kernel* function, const void* packed, u64 blocks, u64 threads, u64 bytes,
                                u64 warp_size) {
  if (!stacks && !map_stacks()) return NO_MEMORY;
  kernel = function;
  warp = warp_size;
  arguments = packed;
  machine = {{}, {}, {unsigned(threads)}, {unsigned(blocks)}, unsigned(warp_size), false, shared, wait_at, shuffle_down};
  memset(shared + bytes, POISON, FENCE_BYTES);
  Order order{blocks};
  for (u64 k = 0; k < blocks; k++) {
    machine.block.x = order[k];
    memset(shared, POISON, bytes);
    if (Fault fault = run_block(threads)) return fault;
  }
  for (size_t k = 0; k < FENCE_BYTES; k++)
    if (shared[bytes + k] != char(POISON)) return SHARED_OVERRUN;
  return machine.is_misaligned ? MISALIGNED : NONE;
}
