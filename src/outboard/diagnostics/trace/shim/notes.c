/* The notes of a process: what it is, what it loads, and what it starts. A note is three NUL-terminated fields. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

int started;
static char folder[PATH_MAX - 200], stem[PATH_MAX - 20];

int file_name(char *path, size_t size, const char *suffix) {
    start();
    return *folder && snprintf(path, size, "%s.%s", stem, suffix) > 0;
}

/* The file is opened each time, since a program may close descriptors that it does not know. */
void note(const char *kind, long number, const char *text) {
    int saved = errno;
    char path[PATH_MAX], digits[24];
    int file = file_name(path, sizeof path, "notes") ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file >= 0) {
        snprintf(digits, sizeof digits, "%ld", number);
        struct iovec fields[] = {
            {(void *)kind, strlen(kind) + 1}, {digits, strlen(digits) + 1}, {(void *)text, strlen(text) + 1}};
        while (writev(file, fields, 3) < 0 && errno == EINTR) continue;
        close(file);
    }
    errno = saved;
}

static void note_variable(const char *kind, const char *const *names) {
    for (; *names; names++)
        if (getenv(*names)) {
            note(kind, atol(getenv(*names)), *names);
            return;
        }
}

static void introduce(const char *how) {
    char host[65] = "", program[PATH_MAX] = "";
    gethostname(host, sizeof host - 1);
    snprintf(stem, sizeof stem, "%s/%s.%d.%llu", folder, host, getpid(), (unsigned long long)now());
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) *program = 0;
    note("format", 1, host);
    note(how, getpid(), program);
    note_variable("rank", (const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", 0});
    note_variable("ranks", (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", 0});
}

static void after_fork(void) {
    forget_counts();
    forget_cuda_devices();
    introduce("fork");
}

/* Other libraries' constructors run before ours and may offload, so every note calls this too. */
__attribute__((constructor)) void start(void) {
    if (started) return;
    started = 1;
    const char *wanted = getenv("OUTBOARD_TRACE_FOLDER");
    if (!wanted) return;
    snprintf(folder, sizeof folder, "%s", wanted);
    introduce("start");
    pthread_atfork(0, 0, after_fork);
    note_libraries();
}

/* dl_iterate_phdr holds a lock, which guards these statics. */
static int note_library(struct dl_phdr_info *library, size_t size, void *is_first) {
    static unsigned long long loads;
    static uint64_t noted[4096];
    if (*(int *)is_first) {
        if (library->dlpi_adds == loads) return 1;
        loads = library->dlpi_adds;
        *(int *)is_first = 0;
    }
    uint64_t hash = 1;
    for (const char *letter = library->dlpi_name; *letter; letter++) hash = hash * 1099511628211u + *letter;
    if (noted[hash % COUNT(noted)] == hash) return 0;
    noted[hash % COUNT(noted)] = hash;
    char path[PATH_MAX];
    if (*library->dlpi_name == '/') note("library", 0, library->dlpi_name);
    else if (*library->dlpi_name && realpath(library->dlpi_name, path)) note("library", 0, path);
    return 0;
}

__attribute__((destructor)) void note_libraries(void) {
    int is_first = 1, saved = errno;
    if (*folder) dl_iterate_phdr(note_library, &is_first);
    errno = saved;
}
