/* Copies of the program that go on as servers, with pipes and shared memory of their own. Part of server.c.
 *
 * Copy 0 is made before any ray and traces none; the workers are made from it. A worker may change nothing outside its
 * own process, and ends with the reply "changes" if it tries. */
#include <sys/socket.h>

int _ob_worker;
static int memory_file, carrier; /* the shared memory, and the socket that brings a copy's descriptors */
static char *chosen;             /* for each author, whether its SAVE and FINALLY run; or NULL */

static void map_memory(int flags) {
  size_t size = lseek(memory_file, 0, SEEK_END);
  _ob_shared = mmap((void *)_ob_shared, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, memory_file, 0);
  if (_ob_shared == MAP_FAILED) _ob_fail("cannot map shared memory: %s\n", strerror(errno));
}

/* What copies would have to share with us: the name of a file that is open, and the count of our threads. */
static void put_holdings(void) {
  int ours[] = {0, 1, 2, fileno(commands), fileno(replies), memory_file, carrier, probe[0], probe[1]}, found = -1;
  for (int file = 0, last = 0; file < last + 256 && found < 0; file++) {
    if (fcntl(file, F_GETFD) >= 0) found = last = file;
    for (size_t k = 0; k < sizeof ours / sizeof *ours; k++) found = ours[k] == file ? -1 : found;
  }
  char link[64], name[4096] = "";
  struct stat tasks;
  snprintf(link, sizeof link, "/proc/self/fd/%d", found);
  _ob_put_text(0, found < 0 ? "" : readlink(link, name, sizeof name - 1) > 0 ? name : "a file");
  _ob_put_number(0, stat("/proc/self/task", &tasks) ? 1 : (int)tasks.st_nlink - 2);
}

/* Returns 1 in the copy. The original gives its process id, which is -1 if there is none. */
static int make_copy(int number) {
  int places[] = {fileno(commands), fileno(replies), memory_file, 1, 2}, given[5];
  union { struct cmsghdr head; char room[CMSG_SPACE(sizeof given)]; } control;
  struct iovec byte = {&(char){0}, 1};
  struct msghdr parcel = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  if (recvmsg(carrier, &parcel, 0) != 1 || parcel.msg_flags & MSG_CTRUNC) _ob_fail("It has too many files open.\n");
  memcpy(given, CMSG_DATA(&control.head), sizeof given);
  fflush(NULL);
  pid_t copy = fork();
  for (int k = 0; k < 5; k++) {
    if (copy == 0) dup2(given[k], places[k]);
    close(given[k]);
  }
  if (copy) return _ob_put_number(0, copy), 0;
  die_with_parent();
  map_memory(MAP_FIXED);
  if (!(_ob_worker = number)) return 1;
  srand(mcseed + number);
  nothing = open("/dev/null", O_RDWR); /* for its drafts, while it still may */
  signal(SIGSYS, report_change), refuse_changes();
  return 1;
}

static void serve_copies(const int64_t *command) {
  if (command[0] == HOLDINGS) put_holdings();
  if (command[0] == CHOOSE) receive(chosen = realloc(chosen, command[1]), command[1]);
  if (command[0] != REAP) return;
  if (command[2]) kill(command[1], SIGKILL);
  int status = wait_for(command[1]);
  _ob_put_number(0, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
}

/* Once authors are chosen, what each prints follows its number between two zero bytes. */
int _ob_begins(int author) {
  *_ob_shared = author;
  if (chosen && chosen[author]) printf("%c%d%c", 0, author, 0), fprintf(stderr, "%c%d%c", 0, author, 0);
  return !chosen || chosen[author];
}
