// The threads that run a launch's tasks. One pool serves the process; a launch that finds it busy runs alone.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

using i64 = long long;
using Task = void(const void* closure, i64 task, char* scratch);

namespace {

constexpr int MAX_THREADS = 1024;
constexpr int SPINS_BEFORE_SLEEP = 4000;  // of the order of 100 microseconds
constexpr size_t STACK_BYTES = 16 << 20;

struct Pool {
  // Thread t starts on its own share, which keeps data in the same cache from launch to launch, then helps the others.
  struct alignas(64) Share { i64 next, stop; } shares[MAX_THREADS];
  Task* task;
  const void* closure;
  i64 threads, scratch_bytes;
  alignas(64) i64 launches;
  alignas(64) int open, working, sleeping;
  int busy, workers;
  pthread_mutex_t lock;
  pthread_cond_t wake;
} pool;

pthread_key_t scratch_key;

template <class T> T load(T& value) { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
template <class T> void store(T& place, T value) { __atomic_store_n(&place, value, __ATOMIC_SEQ_CST); }
template <class T> T add(T& place, int step) { return __atomic_fetch_add(&place, step, __ATOMIC_SEQ_CST); }

void pause_briefly(int spin) {
  if (spin % 256 == 255) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// This thread's scratch, or null if memory has run out. Its size is kept in the 64 bytes before it.
char* scratch_of(i64 bytes) {
  i64* block = (i64*)pthread_getspecific(scratch_key);
  if (bytes < 0) return nullptr;
  if (!block || *block < bytes || *block > 4 * bytes + (64 << 20)) {
    free(block);
    if (posix_memalign((void**)&block, 64, bytes + 64)) block = nullptr;
    pthread_setspecific(scratch_key, block);
    if (!block) return nullptr;
    *block = bytes;
  }
  return (char*)block + 64;
}

void work(i64 thread, char* scratch) {
  for (i64 k = 0; k < pool.threads; k++) {
    Pool::Share& share = pool.shares[(thread + k) % pool.threads];
    for (i64 task; load(share.next) < share.stop && (task = add(share.next, 1)) < share.stop;)
      pool.task(pool.closure, task, scratch);
  }
}

void* worker(void* argument) {
  for (i64 thread = (i64)argument, seen = 0;;) {
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP && load(pool.launches) == seen; spin++) pause_briefly(spin);
    if (load(pool.launches) == seen) {
      pthread_mutex_lock(&pool.lock);
      add(pool.sleeping, 1);
      while (load(pool.launches) == seen) pthread_cond_wait(&pool.wake, &pool.lock);
      add(pool.sleeping, -1);
      pthread_mutex_unlock(&pool.lock);
    }
    seen = load(pool.launches);
    add(pool.working, 1);
    if (load(pool.open) && thread < pool.threads)
      if (char* scratch = scratch_of(pool.scratch_bytes)) work(thread, scratch);
    add(pool.working, -1);
  }
}

// If the system refuses a thread, the others take its share.
void hire(i64 workers) {
  sigset_t all, before;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // signals belong to Python's threads
  for (pthread_t id; pool.workers < workers && !pthread_create(&id, &attributes, worker, (void*)(pool.workers + 1ll));)
    pool.workers++;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
}

// A forked child has none of its parent's threads.
void start_afresh() {
  pool.launches = pool.open = pool.working = pool.sleeping = pool.busy = pool.workers = 0;
  pthread_mutex_init(&pool.lock, nullptr);
  pthread_cond_init(&pool.wake, nullptr);
}

__attribute__((constructor)) void set_up() {
  start_afresh();
  pthread_key_create(&scratch_key, free);
  pthread_atfork(nullptr, nullptr, start_afresh);
}

}  // namespace

extern "C" bool outboard_run(Task* task, const void* closure, i64 tasks, i64 threads, i64 scratch_bytes) {
  char* scratch = scratch_of(scratch_bytes);
  if (!scratch) return false;
  if (threads > tasks) threads = tasks;
  if (threads <= 1 || __atomic_exchange_n(&pool.busy, 1, __ATOMIC_ACQUIRE)) {
    for (i64 k = 0; k < tasks; k++) task(closure, k, scratch);
    return true;
  }
  pool.task = task, pool.closure = closure, pool.threads = threads, pool.scratch_bytes = scratch_bytes;
  for (i64 t = 0; t < threads; t++) pool.shares[t] = {tasks * t / threads, tasks * (t + 1) / threads};
  store(pool.open, 1);
  add(pool.launches, 1);
  if (pool.workers < threads - 1) hire(threads - 1);
  if (load(pool.sleeping)) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
  }
  work(0, scratch);
  store(pool.open, 0);
  for (i64 spin = 0; load(pool.working); spin++)
    if (spin < 20 * SPINS_BEFORE_SLEEP) pause_briefly(spin);
    else usleep(50);
  __atomic_store_n(&pool.busy, 0, __ATOMIC_RELEASE);
  return true;
}
