/* Vectors, frames, and where a straight flight meets a shape. */

static inline Coords coords_set(MCNUM x, MCNUM y, MCNUM z) { return (Coords){x, y, z}; }
static inline Coords coords_get(Coords a, MCNUM *x, MCNUM *y, MCNUM *z) { return *x = a.x, *y = a.y, *z = a.z, a; }
static inline Coords coords_scale(Coords a, double by) { return (Coords){a.x * by, a.y * by, a.z * by}; }
static inline Coords coords_neg(Coords a) { return (Coords){-a.x, -a.y, -a.z}; }
static inline double coords_sp(Coords a, Coords b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline double coords_len(Coords a) { return sqrt(coords_sp(a, a)); }
static inline int coords_test_zero(Coords a) { return !a.x && !a.y && !a.z; }
static inline void coords_print(Coords a) { printf("(%f, %f, %f)\n", a.x, a.y, a.z); }
static inline Coords coords_xp(Coords a, Coords b) {
  return (Coords){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/* A z that is zero but for rounding becomes zero, so that components stacked in a plane all see the ray. */
static inline double _ob_snap(double z) { return fabs(z) < 1e-14 ? 0 : z; }
static inline Coords coords_add(Coords a, Coords b) { return (Coords){a.x + b.x, a.y + b.y, _ob_snap(a.z + b.z)}; }
static inline Coords coords_sub(Coords a, Coords b) { return coords_add(a, coords_neg(b)); }

static inline Coords _ob_unit(Coords a) {
  double length = coords_len(a);
  return length ? (Coords){a.x / length, a.y / length, a.z / length} : a;
}
static inline Coords _ob_mix(double i, Coords a, double j, Coords b, double k, Coords c) {
  return (Coords){i * a.x + j * b.x + k * c.x, i * a.y + j * b.y + k * c.y, i * a.z + j * b.z + k * c.z};
}
static inline void coords_norm(Coords *a) { *a = _ob_unit(*a); }
static inline Coords coords_mirror(Coords a, Coords normal) {
  return _ob_mix(1, a, -2 * coords_sp(a, normal) / coords_sp(normal, normal), normal, 0, a);
}
/* Rodrigues's formula. */
static inline Coords _ob_turn(Coords a, double angle, Coords axis) {
  Coords n = _ob_unit(axis);
  return _ob_mix(cos(angle), a, sin(angle), coords_xp(n, a), (1 - cos(angle)) * coords_sp(n, a), n);
}

static inline double scalar_prod(double ax, double ay, double az, double bx, double by, double bz) {
  return ax * bx + ay * by + az * bz;
}
static inline void vec_prod_func(double *x, double *y, double *z, double ax, double ay, double az, double bx, double by,
                                 double bz) {
  coords_get(coords_xp((Coords){ax, ay, az}, (Coords){bx, by, bz}), x, y, z);
}
static inline void norm_func(double *x, double *y, double *z) { coords_get(_ob_unit((Coords){*x, *y, *z}), x, y, z); }
#define vec_prod(i, j, k, ...) vec_prod_func(&(i), &(j), &(k), __VA_ARGS__)
#define NORM(i, j, k) norm_func(&(i), &(j), &(k))
#define _OB_ASSIGN(i, j, k, vector) \
  do { \
    double _ob_i, _ob_j, _ob_k; \
    coords_get(vector, &_ob_i, &_ob_j, &_ob_k); \
    (i) = _ob_i, (j) = _ob_j, (k) = _ob_k; \
  } while (0)
#define rotate(i, j, k, a, b, c, angle, ...) \
  _OB_ASSIGN(i, j, k, _ob_turn(coords_set(a, b, c), angle, coords_set(__VA_ARGS__)))
#define mirror(i, j, k, a, b, c, ...) _OB_ASSIGN(i, j, k, coords_mirror(coords_set(a, b, c), coords_set(__VA_ARGS__)))

/* A unit vector at right angles to (x, y, z) and to the axis along which that is shortest. */
static inline void normal_vec(double *nx, double *ny, double *nz, double x, double y, double z) {
  Coords normal = {y, -x, 0};
  if (fmin(fabs(x), fabs(y)) < fabs(z)) normal = fabs(x) < fabs(y) ? (Coords){0, z, -y} : (Coords){z, 0, -x};
  coords_get(_ob_unit(normal), nx, ny, nz);
}

static inline Coords rot_apply(Rotation r, Coords a) {
  return (Coords){r[0][0] * a.x + r[0][1] * a.y + r[0][2] * a.z, r[1][0] * a.x + r[1][1] * a.y + r[1][2] * a.z,
                  r[2][0] * a.x + r[2][1] * a.y + r[2][2] * a.z};
}
static inline Coords _ob_column(Rotation r, int k) { return (Coords){r[0][k], r[1][k], r[2][k]}; }
static inline int rot_test_identity(Rotation r) { return r[0][0] + r[1][1] + r[2][2] == 3; }
static inline void rot_copy(Rotation to, Rotation from) { memmove(to, from, sizeof(Rotation)); }
static inline void rot_transpose(Rotation from, Rotation to) {
  for (int k = 0; k < 3; k++) coords_get(_ob_column(from, k), &to[k][0], &to[k][1], &to[k][2]);
}
static inline void rot_mul(Rotation a, Rotation b, Rotation to) {
  for (int k = 0; k < 3; k++) coords_get(rot_apply(a, _ob_column(b, k)), &to[0][k], &to[1][k], &to[2][k]);
}
/* The frame turns about x, then its new y, then its newest z. */
static inline void rot_set_rotation(Rotation to, double a, double b, double c) {
  Rotation about_x = {{1, 0, 0}, {0, cos(a), sin(a)}, {0, -sin(a), cos(a)}};
  Rotation about_y = {{cos(b), 0, -sin(b)}, {0, 1, 0}, {sin(b), 0, cos(b)}};
  Rotation about_z = {{cos(c), sin(c), 0}, {-sin(c), cos(c), 0}, {0, 0, 1}}, both;
  rot_mul(about_y, about_x, both);
  rot_mul(about_z, both, to);
}
static inline void mccoordschange_polarisation(Rotation r, double *x, double *y, double *z) {
  coords_get(rot_apply(r, (Coords){*x, *y, *z}), x, y, z);
}

static inline int inside_rectangle(double x, double y, double width, double height) {
  return fabs(x) < width / 2 && fabs(y) < height / 2;
}

/* The roots of a t² + b t + c, and their count. `first` is the earliest positive root, if there is one. As in McStas,
 * `second` repeats `first` unless that is the root of smaller size. */
static inline int solve_2nd_order(double *first, double *second, double a, double b, double c) {
  double unused;
  if (!second) second = &unused;
  if (fabs(b) < DBL_EPSILON) b = copysign(0, b);
  if (fabs(c) < DBL_EPSILON) c = 0;
  *second = 0;
  if (fabs(a) < DBL_EPSILON) return b ? (*first = -c / b, 1) : 0;
  double discriminant = b * b - 4 * a * c, large, small;
  if (!(discriminant >= 0)) return *first = 0, 0;
  if (c) large = -(b + copysign(sqrt(discriminant), b)) / (2 * a), small = c / (a * large);
  else large = signbit(b) ? 0 : -b / a, small = signbit(b) ? -b / a : 0;
  *first = small > 0 && (small < large || large <= 0) ? small : large;
  *second = large;
  return 2;
}

/* Notes the times at which a flight crosses the two faces u = ±du/2, leaving out a time of exactly 0. */
static inline void _ob_cross_faces(double times[2], double u, double vu, double du, double a, double va, double da,
                                   double b, double vb, double db) {
  for (int side = -1; side <= 1; side += 2) {
    double time = (side * du / 2 - u) / vu;
    int crosses = (time != 0) & inside_rectangle(a + time * va, b + time * vb, da, db);
    times[1] = crosses & (times[0] != 0) ? time : times[1];
    times[0] = crosses & (times[0] == 0) ? time : times[0];
  }
}
static inline int box_intersect(double *in, double *out, double x, double y, double z, double vx, double vy, double vz,
                                double dx, double dy, double dz) {
  double times[2] = {0, 0};
  _ob_cross_faces(times, x, vx, dx, y, vy, dy, z, vz, dz);
  _ob_cross_faces(times, y, vy, dy, x, vx, dx, z, vz, dz);
  _ob_cross_faces(times, z, vz, dz, x, vx, dx, y, vy, dy);
  if (!times[0]) return 0;
  *in = MIN(times[0], times[1]), *out = MAX(times[0], times[1]);
  return 1;
}

/* A cylinder along y. A hit is 1, plus 2 or 4 if it enters by the top or bottom, plus 8 or 16 if it leaves so. */
static inline int cylinder_intersect(double *in, double *out, double x, double y, double z, double vx, double vy,
                                     double vz, double radius, double height) {
  double a = vx * vx + vz * vz, b = x * vx + z * vz, discriminant = b * b - a * (x * x + z * z - radius * radius);
  if (!(discriminant >= 0)) return *in = *out = 0, 0;
  if (!a && !vy) return 0;
  double top = height / 2, root = sqrt(discriminant);
  double early = a ? (-b - root) / a : (-copysign(top, vy) - y) / vy;
  double late = a ? (-b + root) / a : (copysign(top, vy) - y) / vy;
  int side_in = (y + vy * early > top) - (y + vy * early < -top);
  int side_out = (y + vy * late > top) - (y + vy * late < -top);
  if (side_in && side_in == side_out) return 0;
  *in = side_in ? (side_in * top - y) / vy : early;
  *out = side_out ? (side_out * top - y) / vy : late;
  return 1 + 2 * (side_in > 0) + 4 * (side_in < 0) + 8 * (side_out > 0) + 16 * (side_out < 0);
}

static inline int sphere_intersect(double *in, double *out, double x, double y, double z, double vx, double vy,
                                   double vz, double radius) {
  Coords r = {x, y, z}, v = {vx, vy, vz};
  double a = coords_sp(v, v), b = coords_sp(r, v), discriminant = b * b - a * (coords_sp(r, r) - radius * radius);
  if (discriminant < 0) return 0;
  *in = (-b - sqrt(discriminant)) / a, *out = (-b + sqrt(discriminant)) / a;
  return 1;
}

/* The plane through w with normal n: 1 if it lies ahead, -1 if behind, 0 if the flight is parallel. */
static inline int plane_intersect(double *time, double x, double y, double z, double vx, double vy, double vz,
                                  double nx, double ny, double nz, double wx, double wy, double wz) {
  double approach = scalar_prod(nx, ny, nz, vx, vy, vz);
  if (fabs(approach) < FLT_EPSILON) return 0;
  *time = scalar_prod(nx, ny, nz, wx - x, wy - y, wz - z) / approach;
  return *time < 0 ? -1 : 1;
}
