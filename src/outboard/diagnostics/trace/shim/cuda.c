/* The CUDA driver, however it is reached: by linking, by dlsym, or by cuGetProcAddress, as the CUDA runtime does.
 * Numbers and layouts are those of cuda.h. A call returns 0 for success. */
#include "shim.h"

#include <stdio.h>
#include <string.h>

enum { NOT_INITIALIZED = 3, MEMORY_TYPE = 2, HOST = 1, UNIFIED = 4, PER_THREAD_STREAM = 2, SMALL_GRID = 1024 };
enum { BY_POINTERS = 2, PLANE, VOLUME, BATCH };   /* after the two Directions: how a copy tells which way it goes */
enum { PLAIN, CONFIGURED, GRAPH };                /* how a launch passes its arguments */

void *driver_function(const char *name) {
    static void *driver;
    void *next = real_dlsym(RTLD_NEXT, name);
    if (!next && !driver) driver = open_loaded("libcuda.so.1");
    return next || !driver ? next : real_dlsym(driver, name);
}

/* Ask the driver something ourselves. An old one may lack the function. */
#define ASK(name, ...)                                                           \
    ({                                                                           \
        static void *function;                                                   \
        if (!function) function = driver_function(#name);                        \
        function ? (int)call(function, (Word[16]){__VA_ARGS__}) : NOT_INITIALIZED; \
    })

static int ever_captured;
static char noted_devices[64];

void forget_cuda_devices(void) { memset(noted_devices, 0, sizeof noted_devices); }

static void note_device(void) {
    int device = 0, count = 0;
    if (ASK(cuCtxGetDevice, (Word)&device) || (unsigned)device >= sizeof noted_devices || noted_devices[device]) return;
    noted_devices[device] = 1;
    char name[100] = "NVIDIA GPU", bus[32] = "", both[140];
    ASK(cuDeviceGetName, (Word)name, sizeof name, device);
    if (ASK(cuDeviceGetPCIBusId, (Word)bus, sizeof bus, device)) snprintf(bus, sizeof bus, "device %d", device);
    ASK(cuDeviceGetCount, (Word)&count);
    snprintf(both, sizeof both, "%s at %s", name, bus);
    note("cuda-device", count, both);
}

/* Work that is being captured into a graph does not run now. */
static int captured(Word stream) {
    int status = 0;
    return ever_captured && !ASK(cuStreamIsCapturing, stream ? stream : PER_THREAD_STREAM, (Word)&status) && status;
}

static Word inner(void *real, Word *arguments) {
    thread.nested++;
    int error = (int)call(real, arguments);
    thread.nested--;
    return error;
}

static const char *ask_name(const void *handle) {
    const char *name = 0;
    if (ASK(cuFuncGetName, (Word)&name, (Word)handle)) ASK(cuKernelGetName, (Word)&name, (Word)handle);
    return name;
}

static const char *graph_name(const void *handle) { return "(CUDA graph)"; }

static Word launch(const Hook *hook, void *real, Word *arguments) {
    const struct { unsigned sizes[6], shared; Word stream; } *config = (void *)arguments[0];
    int configured = hook->detail == CONFIGURED;
    if ((configured && !config) || (thread.nested && !thread.region)) return call(real, arguments);
    if (captured(configured ? config->stream : arguments[hook->stream_at])) return inner(real, arguments);
    double threads = 1;
    for (int i = 0; i < 6; i++) threads *= configured ? config->sizes[i] : (unsigned)arguments[1 + i];
    /* Inside a target region, the region is what counts, and the driver only tells us more about it. */
    Region own, *region = thread.region ? thread.region : &own;
    if (region == &own) {
        enter(&own, find_kernel((void *)arguments[configured], "cuda", hook->detail == GRAPH ? graph_name : ask_name));
        own.asynchronous = 1;
    }
    region->small = hook->detail != GRAPH && threads <= SMALL_GRID;
    Word error = inner(real, arguments);
    if (region == &own) leave(&own, error ? FAILED : LAUNCHED);
    if (!error) note_device();
    region->named_device = !error;
    return error;
}

static int on_host(unsigned type, Word pointer) {
    return type == UNIFIED ? ASK(cuPointerGetAttribute, (Word)&type, MEMORY_TYPE, pointer) || type == HOST : type == HOST;
}

static void count_between(int to_host, int from_host, uint64_t bytes, uint64_t start) {
    if (to_host != from_host) count_copy(to_host ? FROM_DEVICE : TO_DEVICE, bytes, start);
}

static Word copy(const Hook *hook, void *real, Word *a) {
    if (thread.nested || (hook->stream_at && captured(a[hook->stream_at]))) return inner(real, a);
    uint64_t start = now();
    Word error = inner(real, a);
    if (error) return error;
    /* CUDA_MEMCPY2D and CUDA_MEMCPY3D, as words: a source, a destination of the same shape, then the extents. */
    const Word *source = (Word *)a[0];
    int is_volume = hook->detail == VOLUME, side = is_volume ? 11 : 7, type = is_volume ? 4 : 2;
    switch (hook->detail) {
    case TO_DEVICE:
    case FROM_DEVICE:
        count_copy(hook->detail, a[hook->size_at], start);
        break;
    case BY_POINTERS:
        count_between(on_host(UNIFIED, a[0]), on_host(UNIFIED, a[1]), a[2], start);
        break;
    case BATCH:
        for (Word i = 0, *to = (Word *)a[0], *from = (Word *)a[1], *sizes = (Word *)a[2]; i < a[3]; i++)
            count_between(on_host(UNIFIED, to[i]), on_host(UNIFIED, from[i]), sizes[i], start);
        break;
    default:
        count_between(on_host(source[side + type], source[side + type + 2]), on_host(source[type], source[type + 2]),
                      source[2 * side] * source[2 * side + 1] * (is_volume ? source[2 * side + 2] : 1), start);
    }
    return 0;
}

static Word get_kernel(const Hook *hook, void *real, Word *arguments) {
    Word error = inner(real, arguments);
    if (!error) name_kernel(*(void **)arguments[0], (char *)arguments[2]);
    return error;
}

static Word begin_capture(const Hook *hook, void *real, Word *arguments) {
    ever_captured = 1;
    return inner(real, arguments);
}

static Word get_address(const Hook *hook, void *real, Word *arguments) {
    Word error = inner(real, arguments);
    void **function = (void **)arguments[1];
    if (!error && function) *function = wrap(cuda_hook((char *)arguments[0]), *function);
    return error;
}

static const Hook hooks[] = {
    {"cuLaunchKernel", launch, PLAIN, .stream_at = 8},
    {"cuLaunchCooperativeKernel", launch, PLAIN, .stream_at = 8},
    {"cuLaunchKernelEx", launch, CONFIGURED},
    {"cuGraphLaunch", launch, GRAPH, .stream_at = 1},
    {"cuMemcpyHtoD", copy, TO_DEVICE, 2},
    {"cuMemcpyHtoDAsync", copy, TO_DEVICE, 2, 3},
    {"cuMemcpyHtoA", copy, TO_DEVICE, 3},
    {"cuMemcpyHtoAAsync", copy, TO_DEVICE, 3, 4},
    {"cuMemcpyDtoH", copy, FROM_DEVICE, 2},
    {"cuMemcpyDtoHAsync", copy, FROM_DEVICE, 2, 3},
    {"cuMemcpyAtoH", copy, FROM_DEVICE, 3},
    {"cuMemcpyAtoHAsync", copy, FROM_DEVICE, 3, 4},
    {"cuMemcpy", copy, BY_POINTERS},
    {"cuMemcpyAsync", copy, BY_POINTERS, .stream_at = 3},
    {"cuMemcpy2D", copy, PLANE},
    {"cuMemcpy2DUnaligned", copy, PLANE},
    {"cuMemcpy2DAsync", copy, PLANE, .stream_at = 1},
    {"cuMemcpy3D", copy, VOLUME},
    {"cuMemcpy3DAsync", copy, VOLUME, .stream_at = 1},
    {"cuMemcpyBatchAsync", copy, BATCH},
    {"cuModuleGetFunction", get_kernel},
    {"cuLibraryGetKernel", get_kernel},
    {"cuStreamBeginCapture", begin_capture},
    {"cuStreamBeginCaptureToGraph", begin_capture},
    {"cuGetProcAddress", get_address},
};

/* Suffixes such as _v2 and _ptsz do not move the arguments that we read. */
const Hook *cuda_hook(const char *name) {
    size_t length = strcspn(name, "_");
    for (size_t i = 0; i < COUNT(hooks); i++)
        if (!strncmp(name, hooks[i].name, length) && !hooks[i].name[length]) return &hooks[i];
    return 0;
}

/* For programs that link to the driver. */
#define LINKED(name)                                                            \
    EXPORT Word name(WORDS) {                                                   \
        static Word (*function)(WORDS);                                         \
        if (!function) function = wrap(cuda_hook(#name), driver_function(#name)); \
        return function ? call(function, PACKED) : NOT_INITIALIZED;             \
    }
#define BLOCKING(name) LINKED(name) LINKED(name##_ptds)
#define STREAMED(name) LINKED(name) LINKED(name##_ptsz)
STREAMED(cuLaunchKernel) STREAMED(cuLaunchCooperativeKernel) STREAMED(cuLaunchKernelEx) STREAMED(cuGraphLaunch)
BLOCKING(cuMemcpyHtoD_v2) STREAMED(cuMemcpyHtoDAsync_v2) BLOCKING(cuMemcpyHtoA_v2) STREAMED(cuMemcpyHtoAAsync_v2)
BLOCKING(cuMemcpyDtoH_v2) STREAMED(cuMemcpyDtoHAsync_v2) BLOCKING(cuMemcpyAtoH_v2) STREAMED(cuMemcpyAtoHAsync_v2)
BLOCKING(cuMemcpy) STREAMED(cuMemcpyAsync) STREAMED(cuMemcpyBatchAsync) STREAMED(cuMemcpyBatchAsync_v2)
BLOCKING(cuMemcpy2D_v2) BLOCKING(cuMemcpy2DUnaligned_v2) STREAMED(cuMemcpy2DAsync_v2)
BLOCKING(cuMemcpy3D_v2) STREAMED(cuMemcpy3DAsync_v2)
STREAMED(cuStreamBeginCapture_v2) STREAMED(cuStreamBeginCaptureToGraph)
LINKED(cuModuleGetFunction) LINKED(cuLibraryGetKernel) LINKED(cuGetProcAddress) LINKED(cuGetProcAddress_v2)
