/* The files that an instrument's C opens. The parent hears of each that is read, and may send a table's text in a form
 * that McStas's reader cannot mistake. Part of server.c. */
#undef fopen

int _ob_table_use = _OB_NO_TABLE;

/* Another message may be half gathered, so this one is written past it. */
static void announce(const char *path) {
  int64_t number = sizeof(double), length = strlen(path), kind = 4, size = 3 * 9 + number + length + kind;
  double use = _ob_table_use;
  fflush(stdout);
  fwrite(&size, sizeof size, 1, replies);
  put_item(replies, 's', length, path), put_item(replies, 'd', number, &use), put_item(replies, 's', kind, "open");
  fflush(replies);
}

static FILE *as_the_parent_says(FILE *file) {
  int64_t size;
  receive(&size, sizeof size);
  if (!size) return file;
  fclose(file);
  char *text = malloc(size);
  if (!text || !(file = fmemopen(NULL, size + 1, "w+"))) _ob_fail("There is no memory for a table.\n");
  receive(text, size);
  fwrite(text, size, 1, file);
  free(text);
  rewind(file);
  return file;
}

FILE *_ob_fopen(const char *path, const char *mode) {
  int writes = strpbrk(mode, "wa+") != NULL;
  FILE *file = writes && pretends() ? fdopen(dup(nothing), mode) : fopen(path, mode);
  struct stat facts;
  if (!file || writes || drafting || !replies || fstat(fileno(file), &facts) || !S_ISREG(facts.st_mode)) return file;
  char *whole = realpath(path, NULL);
  announce(whole ? whole : path);
  free(whole);
  return as_the_parent_says(file);
}
#define fopen _ob_fopen
