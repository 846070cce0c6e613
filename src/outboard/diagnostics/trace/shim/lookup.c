/* Standing in where functions are looked up at run time, as the CUDA driver's and libgomp's plugins' always are. */
#include "shim.h"

#include <pthread.h>
#include <string.h>

#ifdef __aarch64__
#define FIRST_GLIBC "GLIBC_2.17"
#else
#define FIRST_GLIBC "GLIBC_2.2.5"
#endif

typedef void *Dlsym(void *, const char *);
typedef void *Dlopen(const char *, int);

static __attribute__((noinline)) Dlsym *loaders_dlsym(void) {
    static Dlsym *function;
    if (!function) function = (Dlsym *)dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
    return function;
}

void *real_dlsym(void *handle, const char *name) {
    void *volatile found = loaders_dlsym()(handle, name); /* no tail call: RTLD_NEXT is to count from this library */
    return found;
}

static __attribute__((noinline)) Dlopen *next_dlopen(void) {
    static Dlopen *function;
    if (!function) function = (Dlopen *)real_dlsym(RTLD_NEXT, "dlopen");
    return function;
}

void *open_loaded(const char *name) { return next_dlopen()(name, RTLD_LAZY | RTLD_NOLOAD); }

/* RTLD_NEXT misses a runtime that came in behind an RTLD_LOCAL library, as under Python, where there may be several. */
void *symbol_near(const void *address, const char *name) {
    Dl_info place;
    void *found = real_dlsym(RTLD_NEXT, name);
    void *library = !found && dladdr(address, &place) ? open_loaded(place.dli_fname) : 0;
    if (library) {
        found = real_dlsym(library, name);
        dlclose(library);
    }
    if (found && dladdr(found, &place)) open_loaded(place.dli_fname); /* we keep the address, so it must stay loaded */
    return found;
}

/* One name can stand for several functions: versions, per-thread streams, two plugins. Each gets a thunk. */
static struct { const Hook *hook; void *real; } bound[128];
#define SIXTEEN(g, n) g(n##0) g(n##1) g(n##2) g(n##3) g(n##4) g(n##5) g(n##6) g(n##7) \
                      g(n##8) g(n##9) g(n##a) g(n##b) g(n##c) g(n##d) g(n##e) g(n##f)
#define EVERY(g) SIXTEEN(g, 0x0) SIXTEEN(g, 0x1) SIXTEEN(g, 0x2) SIXTEEN(g, 0x3) \
                 SIXTEEN(g, 0x4) SIXTEEN(g, 0x5) SIXTEEN(g, 0x6) SIXTEEN(g, 0x7)
#define DEFINE(n) static Word thunk_##n(WORDS) { return bound[n].hook->handle(bound[n].hook, bound[n].real, PACKED); }
#define ADDRESS(n) (void *)thunk_##n,
EVERY(DEFINE)
static void *const thunks[] = {EVERY(ADDRESS)};

void *wrap(const Hook *hook, void *real) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!hook || !real) return real;
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < COUNT(thunks) && bound[i].real && (bound[i].real != real || bound[i].hook != hook)) i++;
    if (i < COUNT(thunks)) bound[i].hook = hook, bound[i].real = real;
    pthread_mutex_unlock(&lock);
    if (i < COUNT(thunks)) return thunks[i];
    note("lost", 0, "it looked up more driver functions than can be wrapped");
    return real;
}

static __attribute__((noinline)) const Hook *hook_for(void *handle, const char *name) {
    if (started) note_libraries(); /* a library that is opened at run time is about to be used */
    if (handle == RTLD_NEXT) return 0;
    return name[0] == 'c' && name[1] == 'u' ? cuda_hook(name) : name[0] == 'G' ? gcc_hook(name) : 0;
}

static __attribute__((noinline)) void *wrapped(const Hook *hook, void *handle, const char *name) {
    Dl_info ours, found;
    void *real = real_dlsym(handle, name);
    if (real && dladdr(real, &found) && dladdr(thunks, &ours) && found.dli_fbase == ours.dli_fbase)
        real = driver_function(name);
    return wrap(hook, real);
}

/* The loader takes the search path, and the meaning of RTLD_NEXT, from the return address. So in this function and
 * the next the last call must be a tail call: they keep no local whose address is taken, and are built with -O2. */
EXPORT void *dlsym(void *handle, const char *name) {
    const Hook *hook = hook_for(handle, name);
    if (hook) return wrapped(hook, handle, name);
    return loaders_dlsym()(handle, name);
}

static __attribute__((noinline)) void *opened_instead(const char *name, int mode) {
    if (name && mode & RTLD_DEEPBIND) note("deepbind", 0, name);
    /* libomptarget reaches OMPT by opening this name, which is often on no search path though the library is loaded. */
    return name && !strcmp(name, "libomp.so") ? open_loaded("libomp.so.5") : 0;
}

EXPORT void *dlopen(const char *name, int mode) {
    void *library = opened_instead(name, mode);
    if (library) return library;
    return next_dlopen()(name, mode);
}
