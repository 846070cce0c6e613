/* The library that `outboard trace` preloads. It stands between a program and its offload runtimes, and counts.
 *
 * Each process writes two files, which records.py reads: notes, appended as things happen, and counts, in shared
 * memory. Neither is buffered, so both survive a crash. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define ADD(counter, amount) __atomic_fetch_add(&(counter), (amount), __ATOMIC_RELAXED)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* All the functions that we wrap take only integers and pointers, and their signatures change between releases.
 * On x86-64 and AArch64 it is safe to pass on sixteen words, whatever the callee expects. */
typedef uintptr_t Word;
#define WORDS                                                                                                    \
    Word w0, Word w1, Word w2, Word w3, Word w4, Word w5, Word w6, Word w7, Word w8, Word w9, Word w10, Word w11, \
        Word w12, Word w13, Word w14, Word w15
#define PACKED (Word[]){w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13, w14, w15}
static inline Word call(void *function, const Word *w) {
    return ((Word(*)(WORDS))function)(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
                                      w[13], w[14], w[15]);
}

enum Direction { TO_DEVICE, FROM_DEVICE };
/* DEFERRED is a `nowait` region that libgomp queued. The order is that of Kernel.outcomes, and of an event's kind. */
enum Outcome { LAUNCHED, FELL_BACK, FAILED, DEFERRED, OUTCOMES };

typedef struct {
    uint64_t entered, outcomes[OUTCOMES], nanoseconds, tiny, with_copy, copies[2], bytes[2];
} Kernel;

typedef struct {
    Kernel *kernel;
    uint64_t start;
    int on_device, asynchronous, small, copied, named_device;
} Region;

typedef struct {
    Region *region;   /* the target region that this thread is inside */
    int nested;       /* inside a call that is already counted, so that the layers below it are not counted again */
    Kernel *previous; /* the last launch, which copies back belong to */
    int previous_copied;
    uint64_t waiting_copies, waiting_bytes; /* copies to the device, which belong to the next launch */
    uint32_t id;
} Thread;
extern __thread Thread thread __attribute__((tls_model("initial-exec")));

/* notes.c */
extern int started;
void start(void);
void note(const char *kind, long number, const char *text);
void note_libraries(void);
int file_name(char *path, size_t size, const char *suffix);

/* counts.c */
uint64_t now(void);
void forget_counts(void);
void name_kernel(const void *key, const char *name);
Kernel *find_kernel(const void *key, const char *model, const char *(*ask_name)(const void *));
void note_caller(const Kernel *kernel, const void *address);
void *runtime_function(const void *key, const char *symbol);
void enter(Region *region, Kernel *kernel);
void leave(Region *region, enum Outcome outcome);
void count_copy(enum Direction direction, uint64_t bytes, uint64_t start);
void count_late_launch(void);

/* lookup.c. A hook wraps a function that is looked up by name at run time. */
typedef struct Hook {
    const char *name;
    Word (*handle)(const struct Hook *hook, void *real, Word *arguments);
    int detail, size_at, stream_at;
} Hook;
void *real_dlsym(void *handle, const char *name);
void *open_loaded(const char *name);
void *symbol_near(const void *address, const char *name);
void *wrap(const Hook *hook, void *real);

/* cuda.c and gcc.c */
const Hook *cuda_hook(const char *name);
const Hook *gcc_hook(const char *name);
void *driver_function(const char *name);
void forget_cuda_devices(void);
