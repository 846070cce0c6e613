/* The counts of a process: totals per kernel, which are exact, and for a timeline the first events. */
#include "shim.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { KERNELS = 8192, KEYS = 1 << 17, TINY_NANOSECONDS = 50000, LARGE_COPY = 4096 };

typedef struct {
    uint64_t start, nanoseconds, value; /* value: a kernel's index, or the bytes of a copy */
    uint32_t kind, thread;              /* kind: an Outcome, or OUTCOMES plus a Direction */
} Event;

typedef struct {
    uint64_t epoch, kernel_count, event_count, event_limit, late_launches, copies[2], bytes[2];
    Kernel kernels[KERNELS]; /* the first takes all that do not fit */
    Event events[];
} Counts;

/* What we know of a handle by which a runtime knows a kernel. */
typedef struct {
    const void *key;
    char *name;
    Kernel *kernel;
    const char *symbol;
    void *function;
} Entry;

__thread Thread thread;
static Counts *counts;
static Entry entries[KEYS];
static size_t entry_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* never held across a call into the loader */

static uint64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

uint64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static Counts *create_counts(void) {
    const char *wanted = getenv("OUTBOARD_TRACE_EVENTS");
    uint64_t events = wanted ? strtoull(wanted, 0, 10) : 0;
    size_t size = sizeof(Counts) + events * sizeof(Event);
    char path[PATH_MAX];
    Counts *fresh = MAP_FAILED;
    int file = file_name(path, sizeof path, "counts") ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    /* Reserving the space now keeps a full disk from becoming a SIGBUS in the program. */
    if (file >= 0 && !posix_fallocate(file, 0, size)) fresh = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    if (fresh == MAP_FAILED) {
        static Counts unseen;
        note("lost", 0, "its counts could not be written");
        fresh = &unseen, events = 0;
    }
    fresh->epoch = read_clock(CLOCK_REALTIME) - now();
    fresh->event_limit = events;
    fresh->kernel_count = 1;
    return fresh;
}

static Counts *open_counts(void) {
    if (!LOAD(counts)) {
        start();
        pthread_mutex_lock(&lock);
        if (!counts) STORE(counts, create_counts());
        pthread_mutex_unlock(&lock);
    }
    return counts;
}

/* A forked child must not add to its parent's file. */
void forget_counts(void) {
    pthread_mutex_init(&lock, 0);
    for (size_t i = 0; counts && i < KEYS; i++)
        if (entries[i].kernel) entries[i].kernel = 0;
    counts = 0;
    thread = (Thread){0};
}

/* Entries are never removed, so finding one needs no lock. Null when the table is full. */
static Entry *entry_for(const void *key) {
    for (size_t i = (uint64_t)key * 0x9E3779B97F4A7C15u >> 47; key; i = (i + 1) % KEYS) {
        const void *there = LOAD(entries[i].key);
        if (!there) {
            if (ADD(entry_count, 1) > KEYS * 3 / 4) break;
            if (__atomic_compare_exchange_n(&entries[i].key, &there, key, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
                return &entries[i];
        }
        if (there == key) return &entries[i];
    }
    return 0;
}

/* After a module is unloaded, a handle may come back as another kernel. */
void name_kernel(const void *key, const char *name) {
    Entry *entry = entry_for(key);
    pthread_mutex_lock(&lock);
    if (entry && name && (!entry->name || strcmp(entry->name, name))) {
        STORE(entry->name, strdup(name));
        STORE(entry->kernel, 0);
    }
    pthread_mutex_unlock(&lock);
}

Kernel *find_kernel(const void *key, const char *model, const char *(*ask_name)(const void *)) {
    Entry *entry = entry_for(key);
    Kernel *kernel = entry ? LOAD(entry->kernel) : 0;
    if (kernel) return kernel;
    Counts *all = open_counts();
    if (!entry) return all->kernels;
    const char *name = LOAD(entry->name) ? entry->name : ask_name ? ask_name(key) : 0;
    Dl_info place = {0};
    char path[PATH_MAX] = "";
    if (dladdr(key, &place) && !realpath(place.dli_fname, path)) *path = 0;
    pthread_mutex_lock(&lock);
    if (!entry->kernel) {
        long index = all->kernel_count < KERNELS ? all->kernel_count++ : 0;
        if (index) {
            note("model", index, model);
            note("name", index, name ? name : "");
            note("file", index, path);
            char offset[24];
            snprintf(offset, sizeof offset, "%zu", place.dli_fbase ? (size_t)((char *)key - (char *)place.dli_fbase) : 0);
            note("offset", index, offset);
        }
        STORE(entry->kernel, &all->kernels[index]);
    }
    kernel = entry->kernel;
    pthread_mutex_unlock(&lock);
    return kernel;
}

/* Where a kernel's first declined launch returns to, as an offset and a file. The main program's file is left empty. */
void note_caller(const Kernel *kernel, const void *address) {
    Dl_info place;
    struct link_map *library;
    if (LOAD(kernel->outcomes[FELL_BACK]) || !dladdr1(address, &place, (void **)&library, RTLD_DL_LINKMAP)) return;
    char text[24 + PATH_MAX];
    char *path = text + sprintf(text, "%zu ", (size_t)((char *)address - (char *)place.dli_fbase));
    if (!*library->l_name || realpath(library->l_name, path)) note("caller", kernel - counts->kernels, text);
}

/* The runtime's own `symbol`, as the library that holds `key` would have been bound to it without us. */
void *runtime_function(const void *key, const char *symbol) {
    Entry *entry = entry_for(key);
    if (entry && LOAD(entry->symbol) == symbol) return entry->function;
    void *function = symbol_near(key, symbol);
    if (!function) {
        fprintf(stderr, "outboard trace: no loaded library defines %s\n", symbol);
        _exit(127);
    }
    pthread_mutex_lock(&lock);
    if (entry && !entry->symbol) {
        entry->function = function;
        STORE(entry->symbol, symbol);
    }
    pthread_mutex_unlock(&lock);
    return function;
}

static void add_event(uint32_t kind, uint64_t start, uint64_t end, uint64_t value) {
    if (!counts->event_limit) return;
    if (!thread.id) thread.id = syscall(SYS_gettid);
    uint64_t index = ADD(counts->event_count, 1);
    if (index < counts->event_limit) counts->events[index] = (Event){start, end - start, value, kind, thread.id};
}

void enter(Region *region, Kernel *kernel) {
    ADD(kernel->entered, 1);
    if (thread.waiting_copies) {
        ADD(kernel->copies[TO_DEVICE], thread.waiting_copies);
        ADD(kernel->bytes[TO_DEVICE], thread.waiting_bytes);
        thread.waiting_copies = thread.waiting_bytes = 0;
    }
    *region = (Region){.kernel = kernel, .start = now()};
    thread.region = region;
}

void leave(Region *region, enum Outcome outcome) {
    uint64_t end = now();
    Kernel *kernel = region->kernel;
    if (thread.region != region) return; /* a forked child, leaving its parent's region */
    thread.region = 0;
    ADD(kernel->outcomes[outcome], 1);
    thread.previous = outcome == LAUNCHED ? kernel : 0;
    thread.previous_copied = region->copied;
    if (outcome == LAUNCHED) {
        ADD(kernel->nanoseconds, end - region->start);
        /* The time of a call that does not wait says nothing of the work, so then the size of the grid decides. */
        if (region->asynchronous ? region->small : end - region->start < TINY_NANOSECONDS) ADD(kernel->tiny, 1);
        if (region->copied) ADD(kernel->with_copy, 1);
    }
    add_event(outcome, region->start, end, kernel - counts->kernels);
}

void count_copy(enum Direction direction, uint64_t bytes, uint64_t start) {
    Counts *all = open_counts();
    ADD(all->copies[direction], 1);
    ADD(all->bytes[direction], bytes);
    Kernel *owner = thread.region ? thread.region->kernel : direction == FROM_DEVICE ? thread.previous : 0;
    if (owner) {
        ADD(owner->copies[direction], 1);
        ADD(owner->bytes[direction], bytes);
    } else if (direction == TO_DEVICE) {
        thread.waiting_copies++;
        thread.waiting_bytes += bytes;
    }
    if (thread.region) { /* runtimes copy a kernel's arguments in, which no program can avoid */
        thread.region->copied |= direction == FROM_DEVICE || bytes >= LARGE_COPY;
    } else if (thread.previous && !thread.previous_copied) {
        thread.previous_copied = 1;
        ADD(thread.previous->with_copy, 1);
    }
    add_event(OUTCOMES + direction, start, now(), bytes);
}

void count_late_launch(void) { ADD(open_counts()->late_launches, 1); }
