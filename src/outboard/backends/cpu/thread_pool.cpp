// The threads that run a launch's tasks. One pool serves the process; a launch that finds it busy runs alone.
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// From Python's stable ABI, which the process has.
extern "C" {
__attribute__((weak)) int PyGILState_Ensure(), PyErr_CheckSignals();
__attribute__((weak)) void PyGILState_Release(int), Py_DecRef(void*);
__attribute__((weak)) void PyErr_Fetch(void**, void**, void**), PyErr_Restore(void*, void*, void*);
__attribute__((weak)) void *PyBytes_FromStringAndSize(const void*, long), *PyObject_CallFunctionObjArgs(void*, ...);
}

namespace {

using namespace ob;

constexpr int MAX_THREADS = 1024;
constexpr int SPINS_BEFORE_SLEEP = 40000;  // about a millisecond; waking takes as long as many a launch
// A thread's last few tasks are left to it for some 30 microseconds, since their data are in its cache.
constexpr int FEW_TASKS = 2, PATIENCE = 48;
constexpr size_t STACK_BYTES = 16 << 20;
constexpr i64 SIGNAL_NANOSECONDS = 50'000'000;  // between looks at Python's signals, each of which takes its lock
constexpr int LONGEST_PERIOD = 1024, CLOSURE_LINES = 6;

enum State { IDLE, ASLEEP, OFFERED, WORKING };

// All that a thread is told lies in one cache line, since each line that moves between cores can take 200 ns.
// A thread starts on its own share, which keeps data in the same cache from launch to launch, then helps the others.
struct alignas(128) Desk {
  State state;
  int reach;  // the desks whose tasks it may take
  i64 serial, next, stop, scratch_bytes;
  Launch* launch;
  Task* task;
  const void* closure;
  sem_t bell;
};

struct Pool {
  Desk desks[MAX_THREADS];
  i64 launches;
  int busy, workers;
} pool;

pthread_key_t scratch_key;

template <class T> T load(T& value) { return __atomic_load_n(&value, __ATOMIC_SEQ_CST); }
template <class T> void store(T& place, T value) { __atomic_store_n(&place, value, __ATOMIC_SEQ_CST); }
bool replace(State& state, State old, State with) { return __sync_bool_compare_and_swap(&state, old, with); }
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

// Runs Python, which may launch a kernel of its own. If it raises, the launch ends with that exception.
template <class F> void in_python(Launch* launch, F has_succeeded) {
  void* scratch = pthread_getspecific(scratch_key);
  pthread_setspecific(scratch_key, nullptr);
  int state = PyGILState_Ensure();
  if (!has_succeeded()) {
    void* error[3];
    PyErr_Fetch(error, error + 1, error + 2);
    bool is_first = __sync_bool_compare_and_swap(&launch->status, 0, PYTHON_RAISED);
    for (int k = 0; k < 3; k++)
      if (is_first) launch->details[k] = (i64)error[k];
      else Py_DecRef(error[k]);
  }
  PyGILState_Release(state);
  free(pthread_getspecific(scratch_key));
  pthread_setspecific(scratch_key, scratch);
}

// Returns the time. Only the main thread runs Python's handlers.
i64 handle_signals(Launch* launch) {
  static thread_local i64 due;
  timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  i64 now = clock.tv_sec * 1'000'000'000ll + clock.tv_nsec;
  if (now > due) {
    due = now + SIGNAL_NANOSECONDS;
    if (PyErr_CheckSignals && syscall(SYS_gettid) == getpid()) in_python(launch, [] { return !PyErr_CheckSignals(); });
  }
  return now;
}

// Aims at fifty calls between two looks at the signals.
void pace(Launch* launch, Pacer* pacer) {
  i64 now = handle_signals(launch), period = pacer->period;
  if (pacer->last) period = period * (SIGNAL_NANOSECONDS / 50) / (now - pacer->last + 1);
  int next = period < 1 ? 1 : period > LONGEST_PERIOD ? LONGEST_PERIOD : period;
  *pacer = {load(launch->status) ? 0 : next, next, now};
}

bool print(Launch* launch, const i64* words, i64 count) {
  in_python(launch, [&] {
    void* line = PyBytes_FromStringAndSize(words, count * sizeof *words);
    void* result = line ? PyObject_CallFunctionObjArgs(launch->printer, line, nullptr) : nullptr;
    Py_DecRef(line);
    Py_DecRef(result);
    return result != nullptr;
  });
  return load(launch->status);
}

void work(i64 thread, char* scratch) {
  const Desk& own = pool.desks[thread];
  for (i64 k = 0, patience = PATIENCE; k < own.reach; k++) {
    Desk& desk = pool.desks[k ? (thread + k) % own.reach : thread];
    if (load(desk.serial) != own.serial) continue;  // it is not laid yet
    for (i64 left; k && patience && (left = desk.stop - load(desk.next)) > 0 && left <= FEW_TASKS; patience--) {
      if (&desk != pool.desks && load(desk.state) != WORKING) break;
      for (int spin = 0; spin < 32; spin++) pause_briefly(spin);
    }
    for (i64 task; load(desk.next) < desk.stop && (task = add(desk.next, 1)) < desk.stop;) {
      if (load(own.launch->status)) return;
      own.task(own.closure, task, scratch);
      if (!thread) handle_signals(own.launch);
    }
  }
}

void* worker(void* argument) {
  for (Desk& desk = pool.desks[(i64)argument];;) {
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP && load(desk.state) == IDLE; spin++) pause_briefly(spin);
    if (replace(desk.state, OFFERED, WORKING)) {
      for (int line = 0; line < CLOSURE_LINES; line++) __builtin_prefetch((const char*)desk.closure + 64 * line);
      if (char* scratch = scratch_of(desk.scratch_bytes)) work((i64)argument, scratch);
      store(desk.state, IDLE);
    } else if (replace(desk.state, IDLE, ASLEEP)) {
      while (sem_wait(&desk.bell)) continue;
    }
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
  for (pthread_t id; pool.workers < workers; pool.workers++) {
    sem_init(&pool.desks[pool.workers + 1].bell, 0, 0);
    if (pthread_create(&id, &attributes, worker, (void*)(pool.workers + 1ll))) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  pthread_attr_destroy(&attributes);
}

// A forked child has none of its parent's threads.
void start_afresh() {
  for (Desk& desk : pool.desks) desk.state = IDLE;
  pool.busy = pool.workers = 0;
}

__attribute__((constructor)) void set_up() {
  pthread_key_create(&scratch_key, free);
  pthread_atfork(nullptr, nullptr, start_afresh);
}

bool run(Launch* launch, Task* task, const void* closure, i64 tasks, i64 scratch_bytes) {
  char* scratch = scratch_of(scratch_bytes);
  if (!scratch) return false;
  i64 threads = launch->threads < tasks ? launch->threads : tasks;
  if (threads <= 1 || __atomic_exchange_n(&pool.busy, 1, __ATOMIC_ACQUIRE)) {
    for (i64 k = 0; k < tasks && !launch->status; k++) task(closure, k, scratch);
    return true;
  }
  if (pool.workers < threads - 1) hire(threads - 1);
  pool.launches++;
  for (i64 t = 0; t < threads; t++) {
    Desk& desk = pool.desks[t];
    desk.launch = launch, desk.task = task, desk.closure = closure, desk.scratch_bytes = scratch_bytes;
    desk.next = tasks * t / threads, desk.stop = tasks * (t + 1) / threads;
    desk.reach = t && tasks == threads ? 1 : threads;
    __atomic_store_n(&desk.serial, pool.launches, __ATOMIC_RELEASE);
    if (t && __atomic_exchange_n(&desk.state, OFFERED, __ATOMIC_SEQ_CST) == ASLEEP) sem_post(&desk.bell);
  }
  work(0, scratch);
  for (i64 t = 1, spin = 0; t < threads; t++) {
    State& state = pool.desks[t].state;
    if (load(state) == OFFERED) replace(state, OFFERED, IDLE);
    for (; load(state) == WORKING; spin++)
      if (spin < 2 * SPINS_BEFORE_SLEEP) pause_briefly(spin);
      else usleep(50), handle_signals(launch);
  }
  __atomic_store_n(&pool.busy, 0, __ATOMIC_RELEASE);
  return true;
}

}  // namespace

extern "C" const ob::Services outboard_services = {run, pace, print, blocks::take, blocks::give};

// Called with Python's lock held.
extern "C" void outboard_raise(ob::Launch* launch) {
  PyErr_Restore((void*)launch->details[0], (void*)launch->details[1], (void*)launch->details[2]);
}
