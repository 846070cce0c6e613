/* Lets the parent read and write our memory, and tells it what INITIALIZE has allocated. Part of server.c. */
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

/* The kernel refuses to write to a pipe from memory that is not there. */
static int probe[2];
static int is_readable(const char *byte) {
  if (!probe[1] && pipe(probe)) return 0;
  return write(probe[1], byte, 1) == 1 && read(probe[0], &(char){0}, 1) == 1;
}

static void serve_memory(const int64_t *command) {
  char *start = (char *)command[1];
  if (command[0] == INITIALISE) notes_blocks = 0;
  if (command[0] == ADDRESSES) _ob_list_addresses(), put('v', block_count * sizeof *blocks, blocks);
  if (command[0] == POKE) receive(start, command[2]);
  if (command[0] == PEEK) is_readable(start) && is_readable(start + command[2] - 1) ? put('b', command[2], start) : _ob_put_other(0);
}

#define malloc _ob_malloc
#define calloc _ob_calloc
#define realloc _ob_realloc
#define free _ob_free
