/* LLVM's libomptarget. Its launch functions return 0 for a launch, and otherwise the host version runs next, if
 * there is one: that is the only signal that counts fallbacks. Copies and the kind of device come from OMPT. */
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static struct { char name[80]; int noted; } devices[64];
static __thread int device_number __attribute__((tls_model("initial-exec"))) = -1;
static __thread uint64_t copy_start __attribute__((tls_model("initial-exec")));

/* Intel's runtime tells OMPT nothing of a device. The note has 1 for a GPU, 0 for a CPU, and -1 if that is open. */
static int note_intel_device(const void *runtime, int number) {
    enum { NAME = 0, PLUGIN = 14 };
    int (*ask)(int, int, size_t, void *, size_t *) = symbol_near(runtime, "ompx_get_device_info");
    char name[256] = "", plugin[64] = "";
    if (!ask || ask(number, NAME, sizeof name - 1, name, 0)) return 0;
    ask(number, PLUGIN, sizeof plugin - 1, plugin, 0);
    const char *type = getenv("LIBOMPTARGET_DEVICETYPE");
    note("intel-device", type && !strcasecmp(type, "cpu") ? 0 : strncasecmp(plugin, "level", 5) ? -1 : 1, name);
    return 1;
}

static Word launch(const char *symbol, int key_at, Word *arguments, const void *caller) {
    const void *key = (const void *)arguments[key_at];
    void *real = runtime_function(key, symbol);
    if (thread.region) return call(real, arguments); /* one entry point calling another */
    Region region;
    device_number = -1;
    enter(&region, find_kernel(key, "openmp", 0));
    int failed = (int)call(real, arguments);
    if (failed) note_caller(region.kernel, caller);
    leave(&region, failed ? FELL_BACK : LAUNCHED);
    if (!failed && (unsigned)device_number >= COUNT(devices)) {
        static int noted;
        if (!region.named_device && !noted++) note("no-ompt", 0, "");
    } else if (!failed && !region.named_device && !devices[device_number].noted) {
        devices[device_number].noted = 1;
        if (!note_intel_device(real, device_number)) note("llvm-device", device_number, devices[device_number].name);
    }
    return failed;
}

#define LAUNCH(symbol, key_at) \
    EXPORT Word symbol(WORDS) { return launch(#symbol, key_at, PACKED, __builtin_return_address(0)); }
LAUNCH(__tgt_target_kernel, 4)
LAUNCH(__tgt_target_kernel_nowait, 4)
LAUNCH(__tgt_target_mapper, 2) /* Clang 12 to 14 */
LAUNCH(__tgt_target_nowait_mapper, 2)
LAUNCH(__tgt_target_teams_mapper, 2)
LAUNCH(__tgt_target_teams_nowait_mapper, 2)

typedef struct {
    int32_t image_count;
    void *images;
    Word *entries, *entries_end;
} Descriptor;

/* Kernel names come from here, so stripped programs have them too. */
EXPORT void __tgt_register_lib(Descriptor *library) {
    for (Word *entry = library->entries; entry < library->entries_end;) {
        /* An entry is {address, name, size, flags}; from LLVM 20 it is seven words, and starts with a zero. */
        Word *fields = *entry ? entry : entry + 2;
        if (!fields[2]) name_kernel((void *)fields[0], (char *)fields[1]);
        entry += *entry ? 4 : 7;
    }
    ((void (*)(Descriptor *))runtime_function(library, "__tgt_register_lib"))(library);
}

/* OMPT, with the numbers that the OpenMP 5.1 specification gives. */
enum { BEGIN = 1, END = 2, DEVICE_INITIALIZE = 12, TARGET_EMI = 33, TARGET_DATA_OP_EMI = 34 };

static void on_device(int number, const char *type) {
    if ((unsigned)number < COUNT(devices)) snprintf(devices[number].name, sizeof devices[number].name, "%s", type);
}

static void on_target(int kind, int endpoint, int number) { device_number = number; }

static void on_data(int endpoint, void *task, void *target, void *id, int operation, void *source, int source_device,
                    void *destination, int destination_device, size_t bytes) {
    int kind = operation & 15; /* 16 is added for the asynchronous forms */
    if (kind != 2 && kind != 3) return;
    if (endpoint & BEGIN) {
        thread.nested++;
        copy_start = now();
    }
    if (endpoint & END) {
        thread.nested--;
        count_copy(kind == 2 ? TO_DEVICE : FROM_DEVICE, bytes, copy_start);
    }
}

static int initialize(void *(*lookup)(const char *), int initial_device, void *data) {
    int (*set_callback)(int, void *) = (int (*)(int, void *))lookup("ompt_set_callback");
    set_callback(DEVICE_INITIALIZE, (void *)on_device);
    set_callback(TARGET_EMI, (void *)on_target);
    set_callback(TARGET_DATA_OP_EMI, (void *)on_data);
    return 1;
}

static void finalize(void *data) {}

/* OMPT takes only one tool, and the user's own comes first. */
EXPORT void *ompt_start_tool(unsigned version, const char *runtime) {
    static struct { void *initialize, *finalize; uint64_t data; } tool = {(void *)initialize, (void *)finalize, 0};
    void *(*other)(unsigned, const char *) = (void *(*)(unsigned, const char *))real_dlsym(RTLD_NEXT, "ompt_start_tool");
    void *theirs = other ? other(version, runtime) : 0;
    const char *listed = getenv("OMP_TOOL_LIBRARIES");
    return theirs || (listed && *listed) ? theirs : &tool;
}
