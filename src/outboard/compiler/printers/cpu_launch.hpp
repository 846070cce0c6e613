// What a kernel and the thread pool share.
namespace ob {

constexpr i64 OUT_OF_MEMORY = -1, PYTHON_RAISED = -2, SMALL_BLOCK = 64 << 10;

struct Launch;
using Task = void(const void* closure, i64 task, char* scratch);

// Polls come at any rate, so only every `period`th reads the clock. A countdown of 0 ends the launch.
struct Pacer {
  int countdown = 4, period = 4;
  i64 last = 0;
};

// It stands just before the memory that the pool gives.
struct Block {
  void* start;
  i64 capacity;
  bool suits(i64 bytes) const { return bytes <= capacity && capacity <= SMALL_BLOCK + bytes + bytes / 4; }
};

struct Services {
  bool (*run)(Launch*, Task*, const void* closure, i64 tasks, i64 scratch_bytes);  // false if out of memory
  void (*pace)(Launch*, Pacer*);
  bool (*print)(Launch*, const i64* words, i64 count);
  char* (*take)(i64 bytes);  // null if out of memory
  void (*give)(char*);
};

struct Launch {
  const Services* services;
  i64 threads;
  i64 status;      // 0, OUT_OF_MEMORY, PYTHON_RAISED, or 1 + the number of a failure
  i64 details[8];  // the words of its message, or Python's exception
  void* printer;   // a Python function of a line's number and words, as bytes
};

}  // namespace ob
