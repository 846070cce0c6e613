/* The ray, and the macros by which components move it. The program has defined `struct _struct_particle`, and fills
 * the table `_ob_variables` later. */

typedef struct _struct_particle _class_particle;
_class_particle _ob_idle_ray, *_particle = &_ob_idle_ray; /* whose random numbers code outside TRACE draws */

#include "geometry.h"
#include "random.h"

/* Stands for the call that gives NCrystal a generator of its own, whose numbers would depend on earlier rays. */
static inline double _ob_draw_idle(void) { return rand01(); }
#define _OB_LEND_GENERATOR(seed) ncrystal_setrandgen(_ob_draw_idle)

static inline _class_particle mcsetstate(double x, double y, double z, double vx, double vy, double vz, double t,
                                         double sx, double sy, double sz, double p, int gravity, void *magnet,
                                         int backwards) {
  return (_class_particle){x, y, z, vx, vy, vz, t, sx, sy, sz, p, .randstate = {1, 0x9e3779b97f4a7c15u},
                           .mcMagnet = magnet, .mcgravitation = gravity, .allow_backprop = backwards, ._index = 1};
}
static inline _class_particle mcgenstate(void) {
  return mcsetstate(0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, mcgravitation, NULL, 0);
}
static inline _class_particle mcgetstate(_class_particle ray, double *x, double *y, double *z, double *vx, double *vy,
                                         double *vz, double *t, double *sx, double *sy, double *sz, double *p) {
  *x = ray.x, *y = ray.y, *z = ray.z, *vx = ray.vx, *vy = ray.vy, *vz = ray.vz;
  *t = ray.t, *sx = ray.sx, *sy = ray.sy, *sz = ray.sz, *p = ray.p;
  return ray;
}

static inline void _ob_save(_class_particle *to, const _class_particle *from) {
  to->x = from->x, to->y = from->y, to->z = from->z, to->vx = from->vx, to->vy = from->vy, to->vz = from->vz;
  to->t = from->t, to->sx = from->sx, to->sy = from->sy, to->sz = from->sz, to->p = from->p;
}
static inline void particle_restore(_class_particle *ray, const _class_particle *saved) {
  _ob_save(ray, saved);
  ray->_absorbed = ray->_restore = 0;
}
static inline int _ob_finite(const _class_particle *ray) {
  return isfinite(((ray->x + ray->y) + (ray->z + ray->t)) + ((ray->vx + ray->vy) + (ray->vz + ray->p)));
}

/* The entries that `trails.py` describes. */
enum { _OB_SCATTERED = 1, _OB_LEFT, _OB_RESTORED, _OB_LOST };
#ifdef _OB_LOGS
static __attribute__((noinline)) void _OB_LOG(_class_particle *ray, int kind) {
  static double entries;
  _ob_log((double[]){ray->x, ray->y, ray->z, ray->vx, ray->vy, ray->vz, ray->t, ray->sx, ray->sy, ray->sz, ray->p, kind,
                     *_ob_shared - 1, ray->_ob_trail, ray->_uid});
  ray->_ob_trail = --entries;
}
#else
#define _OB_LOG(ray, kind) ((void)0)
#endif
static inline void SCATTER_func(_class_particle *ray) {
  if (!ray->_absorbed) ray->_scattered++, _OB_LOG(ray, _OB_SCATTERED);
}

static inline void _ob_shift(_class_particle *ray, Coords by) {
  coords_get(coords_add((Coords){ray->x, ray->y, ray->z}, by), &ray->x, &ray->y, &ray->z);
}
static inline void mccoordschange(Coords shift, Rotation turn, _class_particle *ray) {
  mccoordschange_polarisation(turn, &ray->x, &ray->y, &ray->z);
  _ob_shift(ray, shift);
  mccoordschange_polarisation(turn, &ray->vx, &ray->vy, &ray->vz);
  if (ray->sx || ray->sy || ray->sz) mccoordschange_polarisation(turn, &ray->sx, &ray->sy, &ray->sz);
}

/* A ray's variables by name. The eleven numbers and three temporaries come first, then the USERVARS. */
struct _ob_variable { const char *name; size_t offset, size; double (*read)(const void *); };
static const struct _ob_variable *_ob_variables;
static int _ob_variable_count;
#define _OB_BUILT_IN_VARIABLES 14
#define _OB_NUMBER_TYPES(each) \
  each(double, double) each(float, float) each(int, int) each(long, long) each(long long, long_long) \
  each(short, short) each(char, char) each(signed char, signed_char) each(unsigned char, unsigned_char) \
  each(unsigned short, unsigned_short) each(unsigned, unsigned) each(unsigned long, unsigned_long) \
  each(unsigned long long, unsigned_long_long) each(_Bool, _Bool) each(long double, long_double)
#define _OB_READER(type, name) static inline double _ob_read_##name(const void *at) { return *(const type *)at; }
#define _OB_PICK_READER(type, name) type: _ob_read_##name,
#define _OB_PICK_NUMBER(type, name) type: _ob_put_number,
_OB_NUMBER_TYPES(_OB_READER)
#define _OB_VARIABLE(name) \
  {#name, offsetof(_class_particle, name), sizeof _ob_idle_ray.name, \
   _Generic(_ob_idle_ray.name, _OB_NUMBER_TYPES(_OB_PICK_READER) default: _ob_read_double)}

static inline const struct _ob_variable *_ob_find_variable(const char *name, int *failed) {
  const struct _ob_variable *found = NULL;
  for (int k = _ob_variable_count; k-- && !found;)
    if (*_ob_variables[k].name == *name && !strcmp(_ob_variables[k].name, name)) found = &_ob_variables[k];
  if (failed) *failed = !found;
  return found;
}
static inline void *particle_getvar_void(_class_particle *ray, const char *name, int *failed) {
  const struct _ob_variable *variable = _ob_find_variable(name, failed);
  return variable ? (char *)ray + variable->offset : NULL;
}
static inline double particle_getvar(_class_particle *ray, const char *name, int *failed) {
  const struct _ob_variable *variable = _ob_find_variable(name, failed);
  return variable ? variable->read((char *)ray + variable->offset) : 0;
}
static inline int particle_setvar_void(_class_particle *ray, const char *name, const void *value) {
  const struct _ob_variable *variable = _ob_find_variable(name, NULL);
  if (variable) memcpy((char *)ray + variable->offset, value, variable->size);
  return !variable;
}
static inline double particle_getuservar_byid(_class_particle *ray, int id, int *failed) {
  int k = _OB_BUILT_IN_VARIABLES + id, known = id >= 0 && k < _ob_variable_count;
  if (failed) *failed = !known;
  return known ? _ob_variables[k].read((char *)ray + _ob_variables[k].offset) : 0;
}
#define _get_particle_var(name, ray) particle_getvar_void(ray, name, NULL)

#define NAME_INSTRUMENT instrument_name
#define NAME_CURRENT_COMP (_comp->_name)
#define TYPE_CURRENT_COMP (_comp->_type)
#define INDEX_CURRENT_COMP (_comp->_index)
#define POS_A_CURRENT_COMP (_comp->_position_absolute)
#define POS_R_CURRENT_COMP (_comp->_position_relative)
#define ROT_A_CURRENT_COMP (_comp->_rotation_absolute)
#define ROT_R_CURRENT_COMP (_comp->_rotation_relative)
#define POS_A_COMP_INDEX(index) (_instrument_var._position_absolute[index])
#define POS_R_COMP_INDEX(index) (_instrument_var._position_relative[index])
#define INSTRUMENT_GETPAR(name) (_instrument_var._parameters._ob_##name)
#define COMP_GETPAR2(instance, name) (_##instance##_var._parameters.name)
#define COMP_GETPAR(instance, name) COMP_GETPAR2(instance, name)
#define COMP_GETPAR3(type, instance, name) &(((_class_##type##_parameters *)_getvar_parameters(instance))->name)

/* These use the bare names x, vx, ABSORB and so on, which the program defines for TRACE and libraries may define too. */
#define _OB_RESTORE(index, ...) RESTORE = (index);
#define _OB_RAY_NUMBER() (_particle->_uid)
#define SCATTER0 do SCATTERED++, _OB_LOG(_particle, _OB_SCATTERED); while (0)
#define SCATTER SCATTER0
#define ALLOW_BACKPROP do allow_backprop = 1; while (0)
#define DISALLOW_BACKPROP do allow_backprop = 0; while (0)
#define MAGNET_OFF do mcMagnet = NULL; while (0)
#define PROP_MAGNET(duration) ((void)0)

#define mcPROP_DT(duration) \
  do { \
    if (mcMagnet && (duration) > 0) PROP_MAGNET(duration); \
    x += vx * (duration), y += vy * (duration), z += vz * (duration), t += (duration); \
    if (!isfinite(p)) ABSORB; \
  } while (0)
#define PROP_GRAV_DT(duration, along_x, along_y, along_z) \
  do { \
    if ((duration) < 0 && !allow_backprop) ABSORB; \
    x += (vx + (along_x) * (duration) / 2) * (duration), vx += (along_x) * (duration); \
    y += (vy + (along_y) * (duration) / 2) * (duration), vy += (along_y) * (duration); \
    z += (vz + (along_z) * (duration) / 2) * (duration), vz += (along_z) * (duration); \
    t += (duration), allow_backprop = 0; \
  } while (0)
#define _OB_GRAVITY double _ob_gx, _ob_gy, _ob_gz; coords_get(_comp->_ob_gravity, &_ob_gx, &_ob_gy, &_ob_gz)
#define PROP_DT(duration) \
  do { \
    if ((duration) < 0 && !allow_backprop) { RESTORE = 1; ABSORB; } \
    if (mcgravitation) { _OB_GRAVITY; PROP_GRAV_DT(duration, _ob_gx, _ob_gy, _ob_gz); } \
    else mcPROP_DT(duration); \
    allow_backprop = 0; \
  } while (0)
#define _OB_STRAIGHT_TO_PLANE(place, speed) \
  do { \
    double _ob_time = -place / speed; \
    if (!speed || (_ob_time < 0 && !allow_backprop)) ABSORB; \
    mcPROP_DT(_ob_time); \
    place = 0, allow_backprop = 0; \
  } while (0)
#define _OB_TO_PLANE(place, speed, pull) \
  do { \
    if (!mcgravitation) { _OB_STRAIGHT_TO_PLANE(place, speed); break; } \
    _OB_GRAVITY; \
    double _ob_fall = 0; \
    if (solve_2nd_order(&_ob_fall, NULL, -pull / 2, -speed, -place)) { \
      PROP_GRAV_DT(_ob_fall, _ob_gx, _ob_gy, _ob_gz); \
      place = 0; \
    } \
    allow_backprop = 0; \
  } while (0)
#define PROP_X0 _OB_TO_PLANE(x, vx, _ob_gx)
#define PROP_Y0 _OB_TO_PLANE(y, vy, _ob_gy)
#define PROP_Z0 _OB_TO_PLANE(z, vz, _ob_gz)
#define mcPROP_X0 _OB_STRAIGHT_TO_PLANE(x, vx)
#define mcPROP_Y0 _OB_STRAIGHT_TO_PLANE(y, vy)
#define mcPROP_Z0 _OB_STRAIGHT_TO_PLANE(z, vz)
