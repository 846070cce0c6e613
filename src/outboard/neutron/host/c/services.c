/* Unset parameters, strings, arrays and METADATA. Part of server.c. */

int is_unset(double value) { return memcmp(&value, &(double){UNSET}, sizeof value) == 0; }
int is_set(double value) { return !is_unset(value); }
int is_valid(double value) { return !isnan(value) || is_unset(value); }

#define COUNT_UNSET(name, test) \
  int name(int count, ...) { \
    va_list values; \
    va_start(values, count); \
    int unset = 0; \
    for (int k = 0; k < count; k++) unset += is_unset(va_arg(values, double)); \
    va_end(values); \
    return test; \
  }
COUNT_UNSET(all_set, unset == 0)
COUNT_UNSET(any_set, unset < count)
COUNT_UNSET(all_unset, unset == count)
COUNT_UNSET(any_unset, unset > 0)

char *stracpy(char *to, const char *from, size_t limit) {
  if (!to || !from) return NULL;
  size_t length = strnlen(from, limit);
  memmove(to, from, length);
  to[length] = 0;
  return to;
}

void _ob_set_text(char *to, const char *from) {
  if (from && strlen(from) >= _OB_TEXT_LENGTH) _ob_fail("A string may have %d characters.\n", _OB_TEXT_LENGTH - 1);
  strcpy(to, from ? from : "");
}

static void *zeros(long count, size_t size) {
  void *block = calloc(count ? count : 1, size);
  if (!block) _ob_fail("There is no memory for an array of %ld elements.\n", count);
  return block;
}

double *_ob_copy_numbers(double *to, long count, const double *values) { return memcpy(to, values, 8 * count); }

/* Zeros follow the values, for a component that reads more of them than it was given. */
double *_ob_keep_numbers(long count, const double *values) {
  return _ob_copy_numbers(zeros(count + 16, sizeof(double)), count, values);
}

static void *rows_of(char *block, long count, size_t row_size) {
  void **rows = zeros(count, sizeof(void *));
  for (long k = 0; k < MAX(count, 1); k++) rows[k] = block + k * row_size;
  return rows;
}

void *_ob_array(size_t element, int dimensions, long nx, long ny, long nz) {
  void *block = zeros(nx * ny * nz, element);
  if (dimensions == 3) return rows_of(rows_of(block, nx * ny, nz * element), nx, ny * sizeof(void *));
  return dimensions == 2 ? rows_of(block, nx, ny * element) : block;
}

void _ob_free_array(void *array, int dimensions) {
  if (array && dimensions > 1) _ob_free_array(*(void **)array, dimensions - 1);
  free(array);
}

static void print_int(char *text, void *value) { sprintf(text, "%d", *(int *)value); }
static void print_double(char *text, void *value) { sprintf(text, "%g", *(double *)value); }
static void print_string(char *text, void *value) { label(text, *(char **)value, ""); }
struct _ob_input_type mcinputtypes[] = {
    [instr_type_int] = {print_int}, [instr_type_double] = {print_double}, [instr_type_string] = {print_string}};

char *metadata_table_key_component(char *key) { return key && *key ? strndup(key, strcspn(key, ":")) : NULL; }
char *metadata_table_key_literal(char *key) { return key && strchr(key, ':') ? strdup(strrchr(key, ':') + 1) : NULL; }

static int matches(metadata_table_t *entry, char *key) {
  size_t length = strcspn(key, ":");
  if (strlen(entry->source) != length || strncmp(entry->source, key, length)) return 0;
  return !key[length] || !strcmp(entry->name, strrchr(key, ':') + 1);
}

int metadata_table_defined(int count, metadata_table_t *table, char *key) {
  int found = 0;
  for (int k = 0; k < count; k++) found += !key || !*key || matches(&table[k], key);
  return found;
}

int metadata_table_print_component_keys(int count, metadata_table_t *table, char *key) {
  for (int k = 0; k < count; k++)
    if (matches(&table[k], key)) printf("%s\n", table[k].name);
  return metadata_table_defined(count, table, key);
}

#define METADATA_FIELD(function, field) \
  char *function(int count, metadata_table_t *table, char *key) { \
    for (int k = 0; k < count; k++) \
      if (key && matches(&table[k], key)) return strdup(table[k].field); \
    return NULL; \
  }
METADATA_FIELD(metadata_table_name, name)
METADATA_FIELD(metadata_table_type, type)
METADATA_FIELD(metadata_table_literal, value)
