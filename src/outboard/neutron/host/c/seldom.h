/* The rest of what McStas's runtime offers. Its own components hardly use these, but people's do. */

#define MCCODE_DATE "outboard"
#define MCCODE_LIBENV "MCSTAS"
#define MCCODE_R_IO_H "outboard"
#define MCCODE_metadata_R_H "outboard"
#define MPI_REDUCE_BLOCKSIZE 100000
#define MC_NUSERVAR 10
#define mcstatic
#define test_printf while (0) printf
#define DEBUG_INSTR()
#define DEBUG_INSTR_END()
#define DEBUG_COMPONENT(name, position, rotation)
#define DEBUG_COMP(name)
#define DEBUG_ENTER()
#define DEBUG_LEAVE()
#define MAGNET_ON do mcMagnet = (void *)1; while (0)

#define _OB_SPARE static __attribute__((unused))
_OB_SPARE int traceenabled, defaultmain = 1, mcusedefaults, mcappend, mcallowbackprop;
_OB_SPARE char instrument_code[] = "", *mcsig_message = "", *siminfo_name = "mccode";
_OB_SPARE FILE *siminfo_file; /* NULL, as in McStas when it writes no index */

static inline int nans_match(double a, double b) { return memcmp(&a, &b, sizeof a) == 0; }

/* The roots of a t² + b t + c, and their count. `first` is the earliest positive root, if there is one. Here an `a` or
 * a root below 1e-10 counts as 0. */
static inline int solve_2nd_order_old(double *first, double *second, double a, double b, double c) {
  double roots[2] = {0, 0}, discriminant = b * b - 4 * a * c;
  int count = fabs(a) < 1e-10 ? b != 0 : 2 * (discriminant >= 0);
  for (int k = 0; k < 2 && count; k++) {
    roots[k] = count == 1 ? -c / b : (-b + (k ? 1 : -1) * sqrt(discriminant)) / (2 * a);
    if (count == 2 && fabs(roots[k]) < 1e-10) roots[k] = 0;
  }
  if (!first) return 0;
  int earliest = roots[1] > 0 && (roots[0] <= 0 || roots[1] < roots[0]);
  *first = roots[earliest];
  if (second) *second = roots[!earliest];
  return count;
}

static inline void rot_print(Rotation r) {
  for (int k = 0; k < 3; k++) printf("[ %4.2f %4.2f %4.2f ]\n%s", r[k][0], r[k][1], r[k][2], k == 2 ? "\n" : "");
}
static inline void mccoordschanges(Coords shift, Rotation turn, double *x, double *y, double *z, double *vx, double *vy,
                                   double *vz, double *sx, double *sy, double *sz) {
  coords_get(coords_add(rot_apply(turn, (Coords){*x, *y, *z}), shift), x, y, z);
  if (vx && vy && vz) mccoordschange_polarisation(turn, vx, vy, vz);
  if (sx && sy && sz) mccoordschange_polarisation(turn, sx, sy, sz);
}

/* McStas's generators by name. All are ours, so their numbers are as random as McStas's but not the same. */
#define RANDSTATE_LEN 2
#define _random() _ob_bits(state)
#define _randnorm _randnorm2
#define mt_random() ((uint32_t)(random() >> 32))
#define mt_srandom srandom
static inline void mt_srandom_empty(void) {}
static inline uint64_t *kiss_srandom(uint64_t *state, uint64_t seed) { return _ob_seed(state, _ob_key(seed, 0), 0), state; }
static inline uint64_t kiss_random(uint64_t *state) { return _ob_bits(state); }
static inline randstate_t _hash(randstate_t bits) { return _ob_scramble(bits); }

static inline int particle_setvar_void_array(_class_particle *ray, const char *name, const void *values, int count) {
  const struct _ob_variable *variable = _ob_find_variable(name, NULL);
  if (variable) memcpy((char *)ray + variable->offset, values, MIN(variable->size, count * sizeof(double)));
  return !variable;
}
static inline void particle_uservar_init(_class_particle *ray) {
  for (int k = _OB_BUILT_IN_VARIABLES; k < _ob_variable_count; k++)
    memset((char *)ray + _ob_variables[k].offset, 0, _ob_variables[k].size);
}

static inline void metadata_table_print_all_keys(int count, metadata_table_t *table) {
  for (int k = 0; k < count; k++) printf("%s::%s ", table[k].source, table[k].name);
  puts("");
}
static inline int metadata_table_print_all_components(int count, metadata_table_t *table) {
  int owners = 0;
  for (int k = 0; k < count; k++)
    if (!metadata_table_defined(k, table, table[k].source)) printf(owners++ ? " %s" : "%s", table[k].source);
  puts("");
  return owners;
}
