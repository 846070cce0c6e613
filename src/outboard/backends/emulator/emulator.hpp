// What the emulator's scheduler and an emulated kernel share.
namespace emulator {

struct Index { unsigned x; };

struct Machine {
  Index thread, block, block_size, grid_size;
  unsigned warp_size;
  bool is_misaligned;  // some access was
  char* shared;
  void (*barrier)(int line);
  unsigned long long (*shuffle_down)(unsigned long long bits, int distance);
};

using Kernel = void(Machine*, const void* arguments);

}  // namespace emulator
