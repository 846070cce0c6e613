/* Lets the parent read and write our memory, and tells it what INITIALIZE has allocated. Part of server.c. */
#include <sys/syscall.h>

#undef malloc
#undef calloc
#undef realloc
#undef free

static int64_t (*blocks)[2]; /* in the order of events: an address, and a size or -1 for one that was freed */
static long block_count, block_room;
static int notes_blocks = 1;

static void *noted(void *block, int64_t size) {
  if (!notes_blocks || !block) return block;
  for (long k = block_count; size < 0 && k-- > MAX(block_count - 64, 0);)
    if (blocks[k][0] == (int64_t)block) {
      memmove(blocks + k, blocks + k + 1, (--block_count - k) * sizeof *blocks);
      return block;
    }
  if (block_count == block_room && !(blocks = realloc(blocks, (block_room = 2 * block_room + 1024) * sizeof *blocks)))
    _ob_fail("There is no memory left.\n");
  blocks[block_count][0] = (int64_t)block, blocks[block_count++][1] = size;
  return block;
}

void *_ob_malloc(size_t size) { return noted(malloc(size), size); }
void *_ob_calloc(size_t count, size_t size) { return noted(calloc(count, size), count * size); }
void *_ob_realloc(void *block, size_t size) { return noted(realloc(noted(block, -1), size), size); }
void _ob_free(void *block) { free(noted(block, -1)); }

void _ob_put_place(const volatile void *address, long size) { _ob_put_numbers(2, (double[]){(uintptr_t)address, size}); }

/* Copies through a pipe, since the kernel refuses memory that is not there. The range may span several objects, so
   the call goes round the C library, where a sanitizer would take it for an overrun. */
static int probe[2];
static void peek(const char *start, long size) {
  char *copy = malloc(size);
  long done = 0, sent;
  if (!copy || (!probe[1] && pipe(probe))) _ob_fail("There is no memory or file descriptor left.\n");
  while (done < size && (sent = syscall(SYS_write, probe[1], start + done, MIN(size - done, PIPE_BUF))) > 0)
    done += read(probe[0], copy + done, sent);
  done == size ? put('b', size, copy) : _ob_put_other(0);
  free(copy);
}

/* A list is told by its count, the size of one number and whether they are real. Addresses with amounts follow. */
static void add_list(void) {
  int64_t list[3];
  struct { void *at; double amount; } entries[512], *each;
  receive(list, sizeof list);
  for (; list[0] > 0; list[0] -= 512) {
    int count = list[0] < 512 ? list[0] : 512;
    receive(entries, count * sizeof *entries);
    for (each = entries; each < entries + count; each++) {
      if (list[2] && list[1] == sizeof(double)) *(double *)each->at += each->amount;
      else if (list[2] && list[1] == sizeof(float)) *(float *)each->at += (float)each->amount;
      else if (list[2]) *(long double *)each->at += each->amount;
      else if (list[1] == 8) *(uint64_t *)each->at += (int64_t)each->amount;
      else if (list[1] == 4) *(uint32_t *)each->at += (int64_t)each->amount;
      else if (list[1] == 2) *(uint16_t *)each->at += (int64_t)each->amount;
      else *(uint8_t *)each->at += (int64_t)each->amount;
    }
  }
}

static void serve_memory(const int64_t *command) {
  char *start = (char *)command[1];
  if (command[0] == INITIALISE) notes_blocks = 0;
  if (command[0] == ADDRESSES) _ob_list_addresses(), put('v', block_count * sizeof *blocks, blocks);
  if (command[0] == POKE) receive(start, command[2]);
  for (int64_t k = 0; command[0] == ADD && k < command[1]; k++) add_list();
  if (command[0] == PEEK) peek(start, command[2]);
}

#define malloc _ob_malloc
#define calloc _ob_calloc
#define realloc _ob_realloc
#define free _ob_free
