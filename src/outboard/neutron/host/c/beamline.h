/* Placing instances and passing rays along them. The program has defined `_instrument_var` and the _OB_ sizes. */

static _ob_frame _ob_origin = {._rotation_absolute = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
static _ob_frame *_ob_frames[_OB_INSTANCES + 1] = {&_ob_origin};
static void *_ob_parameters[_OB_INSTANCES + 1];
static const char *_ob_names[] = {"", _OB_NAMES};
int mcNUMCOMP = _OB_INSTANCES;

static inline int _getcomp_index(const char *name) {
  for (int k = 1; k <= _OB_INSTANCES; k++)
    if (!strcmp(_ob_names[k], name)) return k;
  return -1;
}
static inline void *_getvar_parameters(const char *name) { return _ob_parameters[MAX(_getcomp_index(name), 0)]; }
static inline double index_getdistance(int a, int b) {
  return coords_len(coords_sub(POS_A_COMP_INDEX(a), POS_A_COMP_INDEX(b)));
}
static inline double getdistance(const char *a, const char *b) {
  return index_getdistance(_getcomp_index(a), _getcomp_index(b));
}
#define setpos_getdistance getdistance

#ifdef __clang__
#define _OB_UNOPTIMISED __attribute__((optnone, noinline))
#else
#define _OB_UNOPTIMISED __attribute__((optimize("O0")))
#endif
#define _OB_PUT(value) \
  _Generic((value), _OB_NUMBER_TYPES(_OB_PICK_NUMBER) char *: _ob_put_text, const char *: _ob_put_text, \
           void *: _ob_put_pointer, default: _ob_put_other)(0, (value))

/* r in `to` = turn (r in `from`) + the result. */
static inline Coords _ob_between(_ob_frame *from, _ob_frame *to, Rotation turn) {
  Rotation back;
  rot_transpose(from->_rotation_absolute, back);
  rot_mul(to->_rotation_absolute, back, turn);
  return rot_apply(to->_rotation_absolute, coords_sub(from->_position_absolute, to->_position_absolute));
}

/* `given` is AT and then ROTATED, in the frames of the instances `at` and `rotated`; 0 is ABSOLUTE. */
static __attribute__((noinline)) void _ob_place(_ob_frame *frame, void *parameters, int index, const char *type,
                                                const double *given, int at, int rotated) {
  Rotation turn, back;
  _ob_frames[frame->_index = index] = frame;
  _ob_parameters[index] = parameters;
  stracpy(frame->_name, _ob_names[index], 255);
  stracpy(frame->_type, type, 255);
  rot_set_rotation(turn, given[3] * DEG2RAD, given[4] * DEG2RAD, given[5] * DEG2RAD);
  rot_mul(turn, _ob_frames[rotated]->_rotation_absolute, frame->_rotation_absolute);
  rot_transpose(_ob_frames[at]->_rotation_absolute, back);
  Coords offset = rot_apply(back, (Coords){given[0], given[1], given[2]});
  POS_A_COMP_INDEX(index) = frame->_position_absolute = coords_add(_ob_frames[at]->_position_absolute, offset);
  frame->_position_relative = _ob_between(_ob_frames[index - 1], frame, frame->_rotation_relative);
  POS_R_COMP_INDEX(index) = frame->_position_relative;
  frame->_rotation_is_identity = rot_test_identity(frame->_rotation_relative);
  frame->_ob_gravity = rot_apply(frame->_rotation_absolute, (Coords){0, -GRAVITY, 0});
  _ob_put_numbers(3, (double *)&frame->_position_absolute);
  _ob_put_numbers(9, (double *)frame->_rotation_absolute);
}

static void _ob_seed_idle_ray(void) {
  _ob_idle_ray = mcgenstate();
  _ob_seed(_ob_idle_ray.randstate, _ob_key(mcseed, 0), 0);
}

/* Inlining this for hundreds of instances would cost more compiling than it saves. */
#if _OB_HOST_INSTANCES > 48
static __attribute__((noinline))
#else
static inline
#endif
void _ob_enter(_ob_frame *frame, _class_particle *ray) {
  if (frame->_rotation_is_identity) _ob_shift(ray, frame->_position_relative);
  else mccoordschange(frame->_position_relative, frame->_rotation_relative, ray);
}
/* The shared memory: see `process.py`. */
#define _OB_TRAFFIC ((int64_t *)_ob_shared + 1)
#define _OB_ARRIVE(index) (*_ob_shared = _particle->_index = index, _OB_TRAFFIC[3 * index - 3]++)
#define _OB_LOSE(index) \
  do { _OB_TRAFFIC[3 * index - 2]++, _OB_TRAFFIC[3 * index - 1] += !isfinite(p); _OB_LOG(_particle, _OB_LOST); return; } while (0)
static inline double *_ob_buffer(long number) {
  return (double *)_OB_TRAFFIC + 3 * _OB_INSTANCES + number * (_OB_ROWS + 2) * _OB_CAPACITY;
}

static inline void _ob_skip(int from, int to, _class_particle *ray) {
  /* The ray counts as arriving at each, as it does in the kernels. */
  while (from < to) _OB_TRAFFIC[3 * from]++, _ob_enter(_ob_frames[++from], ray);
}

static struct _ob_stretch _ob_now;
static long _ob_waiting[_OB_STRETCHES + 1];
static inline void _ob_flush(long stretch) {
  long rays = _ob_waiting[stretch];
  _ob_waiting[stretch] = 0;
  if (rays) _ob_hand_over(rays);
}

#define _OB_LOAD(row, name) ray->name = column[row * _OB_CAPACITY];
#define _OB_STORE(row, name) column[row * _OB_CAPACITY] = ray->name;
static inline uint64_t _ob_load(long stretch, long number, _class_particle *ray) {
  const double *column = _ob_buffer(2 * stretch) + number;
  uint64_t stream;
  _OB_EACH_ROW(_OB_LOAD)
  memcpy(&ray->_uid, column + _OB_ROWS * _OB_CAPACITY, 8);
  memcpy(&stream, column + (_OB_ROWS + 1) * _OB_CAPACITY, 8);
  return stream;
}
static inline void _ob_store(const _class_particle *ray, uint64_t stream) {
  long stretch = _ob_now.number;
  double *column = _ob_buffer(2 * stretch + 1) + _ob_waiting[stretch];
  _OB_EACH_ROW(_OB_STORE)
  memcpy(column + _OB_ROWS * _OB_CAPACITY, &ray->_uid, 8);
  memcpy(column + (_OB_ROWS + 1) * _OB_CAPACITY, &stream, 8);
  if (++_ob_waiting[stretch] == _OB_CAPACITY) _ob_flush(stretch);
}

/* A leg runs from the start of a stretch, or from a SPLIT, to the next SPLIT. `entry` is 0, or where a ray that skips
 * the leg's first instances takes up its journey. */
typedef void _ob_leg(_class_particle *ray, uint64_t stream, int entry);

static inline void _ob_split(_ob_leg *leg, int index, int copies, _class_particle *ray, uint64_t stream, int entry) {
  *_ob_shared = index;
  if (copies < 1) _ob_fail("Its SPLIT count is %d, and must be at least 1.\n", copies);
  ray->p /= copies;
  uint64_t key = _ob_key(mcseed, 2 * index + 1);
  for (int k = 0; k < copies; k++) {
    _class_particle copy = *ray;
    _ob_seed(copy.randstate, key, stream * copies + k);
    leg(&copy, stream * copies + k, entry);
  }
}

/* An instance's random numbers depend on the seed and the ray's stream alone, so its translation draws the same.
 * `use` is 0, or 1 and 2 for the WHEN and the EXTEND of a native instance. */
static inline uint64_t _ob_own_key(long seed, long index, long use) { return _ob_key(seed, (use + 1) << 32 | index); }
static uint64_t _ob_keys[_OB_INSTANCES + 1];
#define _OB_RESEED(index) _ob_seed(_particle->randstate, _ob_keys[index], _ob_stream)

/* Translated code starts with this. */
static inline void _ob_take_over(_class_particle *ray, long index, long use, long seed, long origin, long stream) {
  ray->_uid = origin, ray->_index = index, ray->mcgravitation = mcgravitation;
  _ob_seed(ray->randstate, _ob_own_key(seed, index, use), stream);
}

/* A stretch that starts the instrument makes its rays from nothing. Later ones may run while this one hands over.
 * A function that is not given the ray draws from the idle one, which is therefore seeded for each ray too. */
static inline void _ob_run(_ob_leg *leg, int entry, struct _ob_stretch stretch, long long first, long long count) {
  struct _ob_stretch waiting = _ob_now;
  uint64_t key = _ob_key(mcseed, 2 * stretch.start + 2);
  randstate_t *idle = _ob_idle_ray.randstate, before[] = {idle[0], idle[1]};
  _ob_now = stretch;
  for (long k = stretch.start; k < stretch.stop; k++) _ob_keys[k + 1] = _ob_own_key(mcseed, k + 1, 0);
  for (long long k = first; k < first + count; k++) {
    _class_particle ray = mcgenstate();
    uint64_t stream = stretch.start ? _ob_load(stretch.number, k, &ray) : (ray._uid = k);
    _ob_seed(ray.randstate, key, stream), _ob_seed(idle, ~key, stream);
    leg(&ray, stream, entry);
  }
  _ob_flush(stretch.number);
  _ob_log(NULL);
  _ob_now = waiting, idle[0] = before[0], idle[1] = before[1];
}
