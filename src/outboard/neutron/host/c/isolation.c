/* Keeps a draft or a worker from changing anything outside its own process. Part of server.c.
 *
 * In a draft the usual calls pretend to succeed, so that SAVE goes on to put out its data. A worker reports them and
 * ends. On Linux, the kernel also refuses the other ways to change a file or start a program, which covers libraries
 * that were compiled without our names. */
#undef remove
#undef unlink
#undef rename
#undef system
#undef popen

static int nothing; /* a descriptor of /dev/null */

static void report_change(int unused) { reply("changes"), _exit(0); }

/* Asked before each change. */
static int pretends(void) {
  if (_ob_worker && !drafting) report_change(0);
  return drafting;
}

int _ob_remove(const char *path) { return pretends() ? 0 : remove(path); }
int _ob_unlink(const char *path) { return pretends() ? 0 : unlink(path); }
int _ob_rename(const char *from, const char *to) { return pretends() ? 0 : rename(from, to); }
int _ob_system(const char *command) { return pretends() ? 0 : system(command); }
FILE *_ob_popen(const char *command, const char *mode) {
  return pretends() ? fdopen(dup(nothing), mode) : popen(command, mode);
}

#if defined __linux__ && __has_include(<linux/seccomp.h>) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define FAIL BPF_STMT(BPF_RET | BPF_K, drafting ? SECCOMP_RET_ERRNO | EROFS : SECCOMP_RET_TRAP)
#define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), FAIL
#define REFUSE_TO_WRITE(call, flags) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 4), LOAD(args[flags]), \
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1), FAIL, ALLOW

static void refuse_changes(void) {
  struct sock_filter rules[] = {
      LOAD(nr), REFUSE_TO_WRITE(openat, 2), REFUSE(execve), REFUSE(unlinkat), REFUSE(mkdirat), REFUSE(mknodat),
      REFUSE(linkat), REFUSE(symlinkat), REFUSE(truncate), REFUSE(fchmodat),
#ifdef SYS_renameat
      REFUSE(renameat),
#endif
#ifdef SYS_renameat2
      REFUSE(renameat2),
#endif
#ifdef SYS_open /* newer architectures have only the calls above */
      REFUSE_TO_WRITE(open, 1), REFUSE(creat), REFUSE(unlink), REFUSE(rename), REFUSE(mkdir), REFUSE(rmdir),
      REFUSE(mknod), REFUSE(link), REFUSE(symlink), REFUSE(chmod),
#endif
      ALLOW};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof rules / sizeof *rules, rules});
}
#else
static void refuse_changes(void) {}
#endif

static void isolate(int command) {
  int kept = command == SNAPSHOT ? fileno(commands) : -1; /* for sums over the ranks */
  drafting = command;
  if (!_ob_worker) nothing = open("/dev/null", O_RDWR);
  for (int file = 0, last = 0; file < last + 256; file++) /* the lowest free descriptor is always the next one given */
    if (fcntl(file, F_GETFD) >= 0 && (last = file) != fileno(replies) && file != kept) dup2(nothing, file);
  refuse_changes();
}
