// Runs one launch under an emulator: arm_driver KERNEL.so POOL.so MEMORY ADDRESS BYTES
// MEMORY is a file that holds the launch's frame, then its arrays. The test has it mapped at the same address.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  void *kernel = dlopen(argv[1], RTLD_NOW), *pool = dlopen(argv[2], RTLD_NOW), *address = (void*)atol(argv[4]);
  if (!kernel || !pool) return fprintf(stderr, "%s\n", dlerror()), 1;
  void** frame = mmap(address, atol(argv[5]), PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[3], O_RDWR), 0);
  if (frame != address) return fprintf(stderr, "cannot map the arrays at %p\n", address), 1;
  frame[0] = dlsym(pool, "outboard_services");
  ((int (*)(void*))dlsym(kernel, "outboard_launch"))(frame);
  return 0;
}
