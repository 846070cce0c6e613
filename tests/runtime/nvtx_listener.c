/* Stands where Nsight Systems does: NVTX loads it through NVTX_INJECTION64_PATH, and it prints each range. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { CALLBACKS = 1, CORE2 = 5, RANGE_PUSH = 4, RANGE_POP = 5, REGISTER_STRING = 10, CREATE_DOMAIN = 12 };

struct attributes {
  uint16_t version, size;
  uint32_t category, color_type, color, payload_type, reserved;
  uint64_t payload;
  int32_t message_type;
  const char *message;
};

struct callbacks {
  size_t size;
  int (*table_of)(int module, void ****table, unsigned *size);
};

static void *keep(void *domain, const char *text) { return strdup(text); }
static void *create(const char *name) { return strdup(name ? name : ""); }
static int push(void *domain, const struct attributes *range) { return printf("push %s\n", range->message), 0; }
static int pop(void *domain) { return puts("pop"), 0; }

int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t)) {
  void ***table;
  unsigned size;
  if (!((const struct callbacks *)export_table(CALLBACKS))->table_of(CORE2, &table, &size)) return 0;
  *table[RANGE_PUSH] = push, *table[RANGE_POP] = pop, *table[REGISTER_STRING] = keep, *table[CREATE_DOMAIN] = create;
  return 1;
}
