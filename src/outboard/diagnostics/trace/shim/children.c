/* Every program that is started is noted first. One that never introduces itself ran where we could not see:
 * it is static or set-user-ID, or its environment was cleared. */
#include "shim.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FUNCTIONS(each) each(execve) each(execvpe) each(fexecve) each(posix_spawn) each(posix_spawnp) each(system) each(popen)
#define DECLARE(name) static __typeof__(name) *next_##name;
#define FIND(name) next_##name = (__typeof__(name) *)real_dlsym(RTLD_NEXT, #name);
FUNCTIONS(DECLARE)

/* Found early, as the loader must not be called between vfork and exec. */
__attribute__((constructor)) static void find_functions(void) { FUNCTIONS(FIND) }
#define NEXT(name) (next_##name ? next_##name : (find_functions(), next_##name))

#define EXEC(name, path, ...)                    \
    note("exec", getpid(), path);                \
    int result = NEXT(name)(__VA_ARGS__);        \
    note("exec-failed", getpid(), "");           \
    return result

EXPORT int execve(const char *path, char *const argv[], char *const env[]) { EXEC(execve, path, path, argv, env); }
EXPORT int execvpe(const char *file, char *const argv[], char *const env[]) { EXEC(execvpe, file, file, argv, env); }
EXPORT int fexecve(int file, char *const argv[], char *const env[]) { EXEC(fexecve, *argv ? *argv : "", file, argv, env); }
EXPORT int execv(const char *path, char *const argv[]) { return execve(path, argv, environ); }
EXPORT int execvp(const char *file, char *const argv[]) { return execvpe(file, argv, environ); }

#define EXEC_LIST(name, function, env)                                  \
    EXPORT int name(const char *path, const char *first, ...) {         \
        va_list rest;                                                   \
        size_t count = 1;                                               \
        va_start(rest, first);                                          \
        while (va_arg(rest, char *)) count++;                           \
        va_end(rest);                                                   \
        char *argv[count + 1];                                          \
        argv[0] = (char *)first;                                        \
        va_start(rest, first);                                          \
        for (size_t i = 1; i <= count; i++) argv[i] = va_arg(rest, char *); \
        char **variables = env;                                         \
        va_end(rest);                                                   \
        return function(path, argv, variables);                         \
    }
EXEC_LIST(execl, execve, environ)
EXEC_LIST(execlp, execvpe, environ)
EXEC_LIST(execle, execve, va_arg(rest, char **))

#define SPAWN(name)                                                                                  \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,         \
                    const posix_spawnattr_t *attributes, char *const argv[], char *const env[]) {    \
        pid_t child;                                                                                 \
        int error = NEXT(name)(&child, path, actions, attributes, argv, env);                        \
        if (!error) note("exec", child, path);                                                       \
        if (!error && pid) *pid = child;                                                             \
        return error;                                                                                \
    }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)

/* These start a shell without saying its process ID. It is traced as long as it inherits our variables. */
static void check_shell(const char *command) {
    if (command && !(getenv("LD_PRELOAD") && getenv("OUTBOARD_TRACE_FOLDER"))) note("exec", 0, command);
}

EXPORT int system(const char *command) {
    check_shell(command);
    return NEXT(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode) {
    check_shell(command);
    return NEXT(popen)(command, mode);
}
