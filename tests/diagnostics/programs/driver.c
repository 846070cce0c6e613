/* A stand-in for libcuda.so.1 with two GPUs. It runs no kernel, but keeps its own counts, and writes them at exit
 * to the file named by DRIVER_LOG. It is enough for the real NVIDIA plugins of libgomp and libomptarget.
 * DRIVER_GPUS gives it another number of GPUs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int launches, to_device, from_device, device, has_context, capturing, last_grid;
static struct { char *start; size_t size; } blocks[4096];
static int block_count;

__attribute__((destructor)) static void report(void) {
    FILE *log = getenv("DRIVER_LOG") ? fopen(getenv("DRIVER_LOG"), "w") : 0;
    if (log) fprintf(log, "%d %d %d %d", launches, to_device, from_device, last_grid), fclose(log);
}

#define NOTHING(name) int name(void) { return 0; }
#define ANSWERS(name, type, value) int name(type *out) { return *out = value, 0; }
NOTHING(cuInit) NOTHING(cuCtxDestroy_v2) NOTHING(cuCtxPushCurrent_v2) NOTHING(cuCtxPopCurrent_v2)
NOTHING(cuCtxSynchronize) NOTHING(cuEventCreate) NOTHING(cuEventDestroy_v2) NOTHING(cuEventElapsedTime)
NOTHING(cuEventQuery) NOTHING(cuEventRecord) NOTHING(cuEventSynchronize) NOTHING(cuLinkAddData) NOTHING(cuLinkCreate)
NOTHING(cuLinkComplete) NOTHING(cuLinkDestroy) NOTHING(cuMemAllocHost_v2) NOTHING(cuMemcpyDtoDAsync_v2)
NOTHING(cuMemFree_v2) NOTHING(cuMemFreeHost) NOTHING(cuMemGetInfo_v2) NOTHING(cuMemHostGetDevicePointer_v2)
NOTHING(cuModuleLoad) NOTHING(cuModuleLoadData) NOTHING(cuModuleUnload) NOTHING(cuStreamDestroy_v2)
NOTHING(cuStreamQuery) NOTHING(cuStreamSynchronize) NOTHING(cuStreamWaitEvent) NOTHING(cuDeviceTotalMem_v2)
NOTHING(cuMemcpy2D_v2) NOTHING(cuMemcpy3D_v2) NOTHING(cuMemcpy) NOTHING(cuMemAllocManaged) NOTHING(cuMemAllocAsync)
NOTHING(cuMemFreeAsync) NOTHING(cuDevicePrimaryCtxGetState) NOTHING(cuDevicePrimaryCtxSetFlags_v2)
NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuDeviceCanAccessPeer) NOTHING(cuCtxEnablePeerAccess)
NOTHING(cuMemcpyPeerAsync) NOTHING(cuCtxGetLimit) NOTHING(cuCtxSetLimit) NOTHING(cuEventDestroy) NOTHING(cuCtxSetCurrent)
NOTHING(cuMemAddressReserve) NOTHING(cuMemAddressFree) NOTHING(cuMemGetAllocationGranularity) NOTHING(cuMemMap)
NOTHING(cuMemUnmap) NOTHING(cuMemCreate) NOTHING(cuMemRelease) NOTHING(cuMemSetAccess) NOTHING(cuMemGetInfo)
ANSWERS(cuModuleLoadDataEx, void *, malloc(1)) ANSWERS(cuDevicePrimaryCtxRetain, void *, (has_context = 1, &device))
ANSWERS(cuDeviceGetCount, int, getenv("DRIVER_GPUS") ? atoi(getenv("DRIVER_GPUS")) : 2)
ANSWERS(cuDriverGetVersion, int, 13000) ANSWERS(cuFuncGetAttribute, int, 1024)
ANSWERS(cuCtxGetCurrent, void *, has_context ? &device : 0) ANSWERS(cuStreamCreate, void *, malloc(1))

int cuModuleGetGlobal_v2(void) { return 500; }
int cuGetErrorString(int error, const char **text) { return *text = "stand-in error", 0; }
int cuDeviceGet(int *out, int ordinal) { return *out = ordinal, 0; }
int cuDeviceGetName(char *name, int size) { return snprintf(name, size, "Stand-in GPU"), 0; }
int cuDeviceGetPCIBusId(char *id, int size, int which) { return snprintf(id, size, "0000:0%d:00.0", which + 1), 0; }
int cuCtxCreate_v2(void **out, unsigned flags, int which) { return *out = &device, device = which, has_context = 1, 0; }
int cuCtxGetDevice(int *out) { return *out = device, has_context ? 0 : 201; }
int cuModuleGetFunction(void **out, void *module, const char *name) { return *out = strdup(name), 0; }
int cuStreamAddCallback(void *stream, void (*then)(void *, int, void *), void *data) { return then(stream, 0, data), 0; }
int cuStreamBeginCapture_v2(void) { return capturing = 1, 0; }
int cuStreamEndCapture(void *stream, void **graph) { return capturing = 0, *graph = malloc(1), 0; }
int cuStreamIsCapturing(void *stream, int *status) { return *status = capturing, 0; }
int cuGraphLaunch(void) { return launches++, 0; }

int cuDeviceGetAttribute(int *out, int which) { /* the warp size, the processors, and compute capability 8.0 */
    return *out = which == 10 ? 32 : which == 16 ? 2 : which == 75 ? 8 : which == 76 ? 0 : 65536, 0;
}

int cuMemAlloc_v2(char **out, size_t size) {
    *out = blocks[block_count].start = calloc(1, size);
    blocks[block_count++].size = size;
    return 0;
}

int cuMemGetAddressRange_v2(char **start, size_t *size, char *pointer) {
    for (int i = 0; i < block_count; i++)
        if (pointer >= blocks[i].start && pointer < blocks[i].start + blocks[i].size)
            return *start = blocks[i].start, *size = blocks[i].size, 0;
    return 1;
}

int cuPointerGetAttribute(unsigned *type, int attribute, char *pointer) {
    char *start;
    size_t size;
    return cuMemGetAddressRange_v2(&start, &size, pointer) ? 1 : (*type = 2, 0);
}

#define COPY(name, counter) int name(void *to, void *from, size_t size) { return memcpy(to, from, size), counter++, 0; }
COPY(cuMemcpyHtoD_v2, to_device) COPY(cuMemcpyHtoDAsync_v2, to_device)
COPY(cuMemcpyDtoH_v2, from_device) COPY(cuMemcpyDtoHAsync_v2, from_device)

int cuLaunchKernel(const char *name, unsigned grid, unsigned y, unsigned z, unsigned block, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **arguments, void **extra) {
    if (block > 1024) return 1;
    if (!strcmp(name, "checked") && (shared != 48 || *(int *)arguments[0] != 42 || extra)) abort();
    return launches += !capturing, last_grid = grid, 0;
}

int cuLaunchKernelEx(const unsigned *sizes, const char *name, void **arguments, void **extra) {
    return cuLaunchKernel(name, sizes[0], 1, 1, sizes[3], 1, 1, sizes[6], 0, arguments, extra);
}

int cuGetProcAddress_v2(const char *name, void **out) {
    *out = !strcmp(name, "cuLaunchKernel") ? (void *)cuLaunchKernel
           : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress_v2 : 0;
    return 0;
}
