/* GCC's libgomp, for OpenMP and OpenACC. Its entry points return nothing, and a device being present proves nothing.
 * So a region counts as launched only if libgomp passes it to a device's plugin. */
#include "shim.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { NOWAIT = 1, LAUNCH_DIMENSIONS = 1, LAUNCH_ASYNC = 2, LAUNCH_WAIT = 3, INLINE_LIMIT = 0xffff };

static void finish(Region *region, Region *outer, enum Outcome otherwise) {
    leave(region, region->on_device ? LAUNCHED : otherwise);
    thread.region = outer; /* on the host, one region can hold another */
}

EXPORT void GOMP_target_ext(WORDS) {
    void *body = (void *)w1, *real = runtime_function(body, "GOMP_target_ext");
    Region region, *outer = thread.region;
    enter(&region, find_kernel(body, "openmp", 0));
    call(real, PACKED);
    finish(&region, outer, w6 & NOWAIT ? DEFERRED : FELL_BACK);
}

#define EIGHT(list, n) list[n], list[n + 1], list[n + 2], list[n + 3], list[n + 4], list[n + 5], list[n + 6], list[n + 7]
#define THIRTY_TWO(list, n) EIGHT(list, n), EIGHT(list, n + 8), EIGHT(list, n + 16), EIGHT(list, n + 24)

EXPORT void GOACC_parallel_keyed(int flags, void *body, size_t count, void *addresses, void *sizes, void *kinds, ...) {
    /* The rest is a list of tags that ends with 0. A tag holds a code, and a number that says how many words follow. */
    unsigned words[128] = {0}, used = 0, tag;
    va_list rest;
    va_start(rest, kinds);
    while ((tag = va_arg(rest, unsigned))) {
        unsigned code = tag >> 28, number = tag & INLINE_LIMIT;
        unsigned more = code == LAUNCH_DIMENSIONS ? (unsigned)__builtin_popcount(number)
                        : code == LAUNCH_ASYNC    ? number == INLINE_LIMIT
                        : code == LAUNCH_WAIT && (short)number > 0 ? number : 0;
        if (used + more + 2 > COUNT(words)) {
            fputs("outboard trace: an OpenACC region waits for more than 120 queues, which is the limit\n", stderr);
            _exit(127);
        }
        for (words[used++] = tag; more; more--) words[used++] = va_arg(rest, unsigned);
    }
    va_end(rest);
    __typeof__(GOACC_parallel_keyed) *real = runtime_function(body, "GOACC_parallel_keyed");
    Region region, *outer = thread.region;
    enter(&region, find_kernel(body, "openacc", 0));
    real(flags, body, count, addresses, sizes, kinds, THIRTY_TWO(words, 0), THIRTY_TWO(words, 32), THIRTY_TWO(words, 64),
         THIRTY_TWO(words, 96));
    finish(&region, outer, FELL_BACK);
}

static Word run(const Hook *hook, void *real, Word *arguments) {
    static int noted;
    Region late = {0}, *outer = thread.region, *region = thread.region = outer ? outer : &late;
    region->on_device = 1;
    region->asynchronous = hook->detail;
    Word result = call(real, arguments);
    thread.region = outer;
    if (!outer) count_late_launch();
    Dl_info plugin;
    if (!region->named_device && !noted++ && dladdr(real, &plugin)) note("gcc-device", 0, plugin.dli_fname);
    return result;
}

static Word copy(const Hook *hook, void *real, Word *arguments) {
    uint64_t start = now();
    thread.nested++;
    Word result = call(real, arguments);
    thread.nested--;
    if ((char)result) count_copy(hook->detail, arguments[3], start);
    return result;
}

const Hook *gcc_hook(const char *name) {
    static const Hook hooks[] = {
        {"GOMP_OFFLOAD_run", run},
        {"GOMP_OFFLOAD_async_run", run, 1},
        {"GOMP_OFFLOAD_openacc_exec", run},
        {"GOMP_OFFLOAD_openacc_async_exec", run, 1},
        {"GOMP_OFFLOAD_host2dev", copy, TO_DEVICE},
        {"GOMP_OFFLOAD_dev2host", copy, FROM_DEVICE},
        {"GOMP_OFFLOAD_openacc_async_host2dev", copy, TO_DEVICE},
        {"GOMP_OFFLOAD_openacc_async_dev2host", copy, FROM_DEVICE},
    };
    for (size_t i = 0; i < COUNT(hooks); i++)
        if (!strcmp(name, hooks[i].name)) return &hooks[i];
    return 0;
}
