/* The child's side of the conversation that `process.py` describes. */
#include "base.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

enum {
  INITIALISE, TRACE, RESUME, SAVE, FINALLY, ADDRESSES, PEEK, POKE, ADD,
  HOLDINGS, FORK, REAP, CHOOSE, DRAFT, SNAPSHOT, DISPLAY
};

int mcgravitation, mcdotrace, mcdisable_output_files, _ob_rank, _ob_ranks, _ob_is_last_batch;
long _ob_batch, mcseed, MONND_BUFSIZ = 10000000;
unsigned long long mcncount, mcrun_num;
char instrument_source[4096], *instrument_exe, *mcformat = "McCode", *_ob_directory;
volatile int64_t *_ob_shared;

static const struct _ob_program *program;
static FILE *commands, *replies, *message;
static char *message_bytes;
static size_t message_size;
static int tracing, drafting; /* the command, in a copy that runs DRAFT or SNAPSHOT */

static void put_item(FILE *to, char tag, int64_t size, const void *bytes) {
  fputc(tag, to);
  fwrite(&size, sizeof size, 1, to);
  if (size && !fwrite(bytes, size, 1, to)) exit(fputs("out of memory\n", stderr));
}

static void put(char tag, int64_t size, const void *bytes) {
  if (!message) message = open_memstream(&message_bytes, &message_size);
  put_item(message, tag, size, bytes);
}

void _ob_put_number(int unused, double value) { put('d', sizeof value, &value); }
void _ob_put_other(int unused, ...) { put('n', 0, NULL); }
void _ob_put_numbers(long count, const double *values) { put(values ? 'v' : 'n', values ? 8 * count : 0, values); }
void _ob_put_pointer(int unused, const void *pointer) { pointer ? _ob_put_other(0) : _ob_put_number(0, 0); }
void _ob_put_text(int unused, const char *text) { text ? put('s', strlen(text), text) : _ob_put_number(0, 0); }

/* The kind goes last, so that a message can be gathered before its kind is known. */
static void reply(const char *kind) {
  _ob_put_text(0, kind);
  fclose(message);
  message = NULL;
  int64_t size = message_size;
  fflush(stdout);
  fwrite(&size, sizeof size, 1, replies);
  fwrite(message_bytes, size, 1, replies);
  fflush(replies);
  free(message_bytes);
}

static void receive(void *bytes, size_t size) {
  if (size && !fread(bytes, size, 1, commands)) _exit(0);
}

static void die_with_parent(void) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

static int wait_for(pid_t copy) {
  int status = -1;
  while (copy > 0 && waitpid(copy, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

#include "isolation.c"
#include "memory.c"
#include "forks.c"

/* SAVE and MCDISPLAY may change or free anything, or crash, so a copy of this process runs them. Returns its status.
 *
 * A draft puts out some monitors for their sizes or errors. A snapshot puts out all, as the end of the run would. */
static int in_a_copy(const int64_t *command) {
  if (command[0] == DRAFT) _ob_batch = command[1], _ob_is_last_batch = command[2], program->before_draft();
  fflush(NULL); /* SAVE may read back what TRACE has written */
  pid_t copy = fork();
  if (copy == 0) {
    die_with_parent();
    if (command[0] == DISPLAY) {
      mcdotrace = 1;
      program->display(command[1]);
      fflush(stdout);
    } else {
      isolate(command[0]);
      command[0] == DRAFT ? program->draft() : program->save();
    }
    _exit(0);
  }
  return wait_for(copy);
}

static void serve(void) {
  for (int64_t command[6];;) {
    receive(command, sizeof command);
    if (command[0] == RESUME) return;
    if (command[0] == INITIALISE && command[1]) mcncount = command[1];
    if (command[0] == INITIALISE) program->initialise();
    if (command[0] == FORK && make_copy(command[1])) continue;
    serve_memory(command), serve_copies(command);
    if (command[0] == TRACE) {
      tracing++;
      program->trace((struct _ob_stretch){command[1], command[2], command[3]}, command[4], command[5]);
      tracing--;
    }
    if (command[0] >= DRAFT) _ob_put_number(0, in_a_copy(command));
    if (command[0] == SAVE) program->save();
    if (command[0] == FINALLY) {
      program->finally();
      fflush(NULL);
    }
    reply("done");
  }
}

/* The parent may have these rays traced through later stretches before it lets us go on. */
void _ob_hand_over(long long rays) {
  _ob_put_number(0, rays);
  reply("rays");
  serve();
}

void _ob_log(const double *entry) {
  enum { FIELDS = 15, MOST = 8192 };
  static double entries[MOST][FIELDS];
  static long count;
  if (entry) memcpy(entries[count++], entry, sizeof *entries);
  if (count == MOST || (count && !entry)) _ob_put_numbers(count * FIELDS, *entries), reply("trail"), count = 0;
}

void _ob_draw(const char *shape, const char *word, long count, const double *numbers) {
  if (!mcdotrace) return;
  printf(count < 0 ? "\nMCDISPLAY: %s %s" : word ? "\nMCDISPLAY: %s('%s'," : "\nMCDISPLAY: %s(", shape, word);
  for (long k = 0; k < count; k++) printf("%.9g%c", numbers[k], k + 1 < count ? ',' : ')');
  puts("");
}

void _ob_fail(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fflush(stdout);
  vfprintf(stderr, format, values);
  exit(1);
}

int _ob_sum_over_ranks(double *values, long count) {
  if (_ob_ranks == 1 || drafting == DRAFT) return 0;
  if (tracing) _ob_fail("It waits for the other ranks in the middle of a ray. Run it on one rank.\n");
  _ob_put_numbers(count, count ? values : &(double){0});
  reply("sum");
  receive(values, 8 * count);
  return 0;
}

static void set_parameter(struct mcinputtable_struct *parameter, const char *text) {
  if (parameter->type == instr_type_int) *(int *)parameter->par = strtod(text, NULL);
  if (parameter->type == instr_type_double) *(double *)parameter->par = strtod(text, NULL);
  if (parameter->type == instr_type_string) /* with room, because INITIALIZE may write a longer one */
    *(char **)parameter->par = strcpy(malloc(strlen(text) + _OB_TEXT_LENGTH), text);
}

static FILE *open_pipe(const char *number, const char *mode) {
  fcntl(atoi(number), F_SETFD, FD_CLOEXEC);
  return fdopen(atoi(number), mode);
}

int _ob_main(const struct _ob_program *served, char **next) {
  signal(SIGINT, SIG_IGN);
  signal(SIGTERM, SIG_IGN);
  signal(SIGHUP, SIG_IGN);
  signal(SIGUSR1, SIG_IGN);
  signal(SIGUSR2, SIG_IGN);
  die_with_parent();
  setvbuf(stdout, NULL, _IOLBF, 0);
  program = served;
  commands = open_pipe(*++next, "rb");
  replies = open_pipe(*++next, "wb");
  memory_file = atoi(*++next), carrier = atoi(*++next);
  map_memory(0);
  mcncount = strtoull(*++next, NULL, 10);
  mcseed = strtoull(*++next, NULL, 10);
  mcgravitation = atoi(*++next);
  _ob_rank = atoi(*++next);
  _ob_ranks = atoi(*++next);
  mcdisable_output_files = atoi(*++next);
  MONND_BUFSIZ = atol(*++next);
  _ob_directory = *++next;
  snprintf(instrument_source, sizeof instrument_source, "%s", *++next);
  instrument_exe = *++next;
  for (int k = 0; k < program->parameter_count; k++)
    if (**++next == '=') set_parameter(&program->parameters[k], *next + 1);
    else if (program->parameters[k].type == instr_type_string)
      set_parameter(&program->parameters[k], *(char **)program->parameters[k].par);
  program->seed();
  program->set_up();
  reply("done");
  serve();
  return 0;
}

#include "files.c"
#include "output.c"
#include "services.c"
