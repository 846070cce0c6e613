/* Random numbers by xoroshiro128++ (Blackman and Vigna), and random directions. Each ray carries its own state. */

/* The finaliser of SplitMix64: a bijection in which each bit of the input changes half of the output. */
static inline uint64_t _ob_scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
  return bits ^ bits >> 31;
}
/* `place` separates the uses of one stream. Different (key, stream) never share a state. */
static inline uint64_t _ob_key(uint64_t seed, uint64_t place) {
  return _ob_scramble(_ob_scramble(seed + 0x9e3779b97f4a7c15u) + place * 0xd1342543de82ef95u);
}
static inline void _ob_seed(randstate_t *state, uint64_t key, uint64_t stream) {
  state[0] = _ob_scramble(stream + key);
  state[1] = _ob_scramble(state[0] ^ key);
}
static inline uint64_t _ob_roll(uint64_t bits, int by) { return bits << by | bits >> (64 - by); }
static inline uint64_t _ob_bits(randstate_t *state) {
  uint64_t a = state[0], b = state[1], both = a ^ b;
  state[0] = _ob_roll(a, 49) ^ both ^ both << 21;
  state[1] = _ob_roll(both, 28);
  return _ob_roll(a + b, 17) + a;
}

/* Never 0 or 1. */
static inline double _rand01(randstate_t *state) { return ((int64_t)(_ob_bits(state) >> 12) + 0.5) * 0x1p-52; }
static inline double _rand01_opague(void *state) { return _rand01(state); }
static inline double _randpm1(randstate_t *state) { return 2 * _rand01(state) - 1; }
static inline double _rand0max(double high, randstate_t *state) { return high * _rand01(state); }
static inline double _randminmax(double low, double high, randstate_t *state) {
  return low + _rand0max(high - low, state);
}
static inline double _randtriangle(randstate_t *state) {
  double first = _rand01(state);
  return first - _rand01(state);
}
/* A uniform point in the unit disc; returns its squared radius. */
static inline double _ob_in_disc(double *u, double *v, randstate_t *state) {
  do *u = _randpm1(state), *v = _randpm1(state);
  while (*u * *u + *v * *v >= 1);
  return *u * *u + *v * *v;
}
static inline double _randnorm2(randstate_t *state) {
  double u, v, square = _ob_in_disc(&u, &v, state);
  return u * sqrt(-2 * log(square) / square);
}

/* What translated code calls in place of the C library's generators. */
static inline int _ob_rand(_class_particle *ray) { return _ob_bits(ray->randstate) >> 33 & RAND_MAX; }
static inline long _ob_lrand48(_class_particle *ray) { return _ob_bits(ray->randstate) >> 33; }
static inline double _ob_drand48(_class_particle *ray) { return _rand01(ray->randstate); }

#define MC_RAND_MAX UINT64_MAX
#define random() _ob_bits(_particle->randstate)
#define srandom(seed) _ob_seed(_particle->randstate, _ob_key(seed, 0), 0)
#define rand01() _rand01(_particle->randstate)
#define randpm1() _randpm1(_particle->randstate)
#define rand0max(high) _rand0max(high, _particle->randstate)
#define randminmax(low, high) _randminmax(low, high, _particle->randstate)
#define randtriangle() _randtriangle(_particle->randstate)
#define randnorm() _randnorm2(_particle->randstate)

#define _OB_AIM double *x, double *y, double *z, double *solid_angle, double ax, double ay, double az

/* Uniform over the cone that a disc at the aim point subtends, and as long as the aim. A radius of 0 gives the whole
 * sphere, and a negative one the cone whose half angle is the supplement. */
static inline void _randvec_target_circle(_OB_AIM, double radius, _class_particle *_particle) {
  Coords aim = {ax, ay, az}, across;
  double length = coords_len(aim), u, v, square = _ob_in_disc(&u, &v, _particle->randstate);
  double cap = radius ? 1 - copysign(length, radius) / sqrt(length * length + radius * radius) : 2;
  if (solid_angle) *solid_angle = 2 * PI * cap;
  double drop = cap * square, spread = sqrt(cap * (2 - drop)); /* 1 - cos θ, and sin θ over the radius of (u, v) */
  normal_vec(&across.x, &across.y, &across.z, ax, ay, az);
  coords_get(_ob_mix(1 - drop, aim, spread * u * length, across, spread * v, coords_xp(aim, across)), x, y, z);
}

/* Uniform over a range of longitude and latitude, in radians, about the aim. Longitude is horizontal. */
static inline void _randvec_target_rect_angular(_OB_AIM, double width, double height, Rotation frame,
                                                _class_particle *_particle) {
  if (!width || !height) return _randvec_target_circle(x, y, z, solid_angle, ax, ay, az, 0, _particle);
  Coords aim = {ax, ay, az}, level = _ob_unit(coords_xp(aim, _ob_column(frame, 1)));
  if (coords_test_zero(level)) level = _ob_column(frame, 0);
  if (solid_angle) *solid_angle = 2 * fabs(width * sin(height / 2));
  double longitude = randpm1() * width / 2, rise = randpm1() * sin(height / 2), run = sqrt(1 - rise * rise);
  coords_get(_ob_mix(run * cos(longitude), aim, run * sin(longitude) * coords_len(aim), level, rise,
                     coords_xp(aim, level)), x, y, z);
}

/* A uniform point on a rectangle that faces the aim and has a horizontal width. Its solid angle as seen from `from`
 * is weighted by the cosine to the aim, `order` times. */
static inline void _randvec_target_rect_real(_OB_AIM, double width, double height, Rotation frame, double from_x,
                                             double from_y, double from_z, int order, _class_particle *_particle) {
  if (!width || !height) return _randvec_target_circle(x, y, z, solid_angle, ax, ay, az, 0, _particle);
  Coords aim = {ax, ay, az}, level = coords_xp(aim, _ob_column(frame, 1));
  level = coords_scale(level, 1 / coords_len(level));
  double length = coords_len(aim), u = randpm1() * width / 2, v = randpm1() * height / 2;
  Coords point = coords_get(_ob_mix(1, aim, u, level, v / length, coords_xp(aim, level)), x, y, z);
  if (!solid_angle) return;
  Coords flight = {point.x - from_x, point.y - from_y, point.z - from_z};
  double square = coords_sp(flight, flight), cosine = coords_sp(flight, aim) / (length * sqrt(square));
  for (*solid_angle = width * height / square; order > 0; order--) *solid_angle *= cosine;
}

#define randvec_target_circle(...) _randvec_target_circle(__VA_ARGS__, _particle)
#define randvec_target_sphere randvec_target_circle
#define randvec_target_rect_angular(...) _randvec_target_rect_angular(__VA_ARGS__, _particle)
#define randvec_target_rect_real(...) _randvec_target_rect_real(__VA_ARGS__, _particle)
#define randvec_target_rect(...) _randvec_target_rect_real(__VA_ARGS__, 0, 0, 0, 1, _particle)
