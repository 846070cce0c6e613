/* The types, constants and services that McStas's components expect, and the link to the parent process.
 * Nothing here depends on the instrument. Our own names start with _ob_, out of the way of the user's. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define __NO_STRING_INLINES /* older glibc's macros for strcmp and its like would hide them from the translator */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#undef bsearch /* so would newer glibc's for these */
#undef memchr
#undef strchr
#undef strpbrk
#undef strrchr
#undef strstr

#define FLAVOR "mcstas"
#define FLAVOR_UPPER "MCSTAS"
#define MCCODE_NAME "mcstas"
#define MCCODE_VERSION "3.7.25"
#define MCCODE_STRING "outboard, as McStas 3.7.25"
#define __MCCODE_VERSION__ 307025L
#define MCCODE_PARTICLE "neutron"
#define MCCODE_PARTICLE_CODE 2112
#define MCCODE_R_H "outboard"
#define MCSTAS_R_H "outboard"
#define MC_PATHSEP_C '/'
#define MC_PATHSEP_S "/"
#define CHAR_BUF_LENGTH 1024
#define _OB_TEXT_LENGTH 16384
#ifndef USE_OFF
#define USE_OFF
#endif
#undef FUNNEL

#define PI M_PI
#define DEG2RAD (PI / 180)
#define RAD2DEG (180 / PI)
#define MIN2RAD (PI / 10800)
#define RAD2MIN (10800 / PI)
#define FWHM2RMS 0.424660900144
#define RMS2FWHM 2.35482004503
#define HBAR 1.05457168e-34
#define MNEUTRON 1.67492728e-27
#define GRAVITY 9.81
#define NA 6.02214179e23
#define K2V 629.622368
#define Q2V K2V
#define AA2MS K2V
#define V2K 1.58825361e-3
#define V2Q V2K
#define MS2AA V2K
#define SE2V 437.393377
#define VS2E 5.22703725e-6
#define UNSET __builtin_nan("0x6E6F74736574")

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define SQR(a) ((a) * (a))
#define SIGN(a) ((a) > 0 ? 1 : -1)
#define str_comp strcmp
#define str_len strlen

typedef double MCNUM;
typedef struct { MCNUM x, y, z; } Coords;
typedef MCNUM Rotation[3][3];
typedef uint64_t randstate_t;

int is_unset(double), is_set(double), is_valid(double);
int all_set(int count, ...), any_set(int count, ...), all_unset(int count, ...), any_unset(int count, ...);
char *stracpy(char *to, const char *from, size_t limit);

/* The heap, which notes its blocks until the first ray, so that translated code can have copies of them. */
__attribute__((__malloc__)) void *_ob_malloc(size_t size), *_ob_calloc(size_t count, size_t size);
void *_ob_realloc(void *block, size_t size), _ob_free(void *block);
#define malloc _ob_malloc
#define calloc _ob_calloc
#define realloc _ob_realloc
#define free _ob_free

/* Zeroed arrays whose elements are contiguous. */
typedef double *DArray1d, **DArray2d, ***DArray3d;
typedef int *IArray1d, **IArray2d, ***IArray3d;
void *_ob_array(size_t element, int dimensions, long nx, long ny, long nz);
void _ob_free_array(void *array, int dimensions);
#define create_darr1d(nx) ((DArray1d)_ob_array(sizeof(double), 1, nx, 1, 1))
#define create_darr2d(nx, ny) ((DArray2d)_ob_array(sizeof(double), 2, nx, ny, 1))
#define create_darr3d(nx, ny, nz) ((DArray3d)_ob_array(sizeof(double), 3, nx, ny, nz))
#define create_iarr1d(nx) ((IArray1d)_ob_array(sizeof(int), 1, nx, 1, 1))
#define create_iarr2d(nx, ny) ((IArray2d)_ob_array(sizeof(int), 2, nx, ny, 1))
#define create_iarr3d(nx, ny, nz) ((IArray3d)_ob_array(sizeof(int), 3, nx, ny, nz))
#define destroy_darr1d(array) _ob_free_array(array, 1)
#define destroy_darr2d(array) _ob_free_array(array, 2)
#define destroy_darr3d(array) _ob_free_array(array, 3)
#define destroy_iarr1d destroy_darr1d
#define destroy_iarr2d destroy_darr2d
#define destroy_iarr3d destroy_darr3d

/* The run. Ray counts are those of the whole job, on any number of ranks. */
extern int mcgravitation, mcdotrace, mcdisable_output_files, _ob_rank, _ob_ranks;
extern long mcseed, MONND_BUFSIZ;
extern unsigned long long mcncount, mcrun_num;
extern char instrument_source[], *instrument_exe, *mcformat, *_ob_directory;
#define dirname _ob_directory
static inline unsigned long long mcget_ncount(void) { return mcncount; }
static inline unsigned long long mcget_run_num(void) { return mcrun_num; }
static inline void mcset_ncount(unsigned long long count) { mcncount = count; }
static inline int save(FILE *unused) { return 0; } /* monitors are saved once, at the end */
char *mcfull_file(const char *name, const char *extension);
FILE *mcnew_file(const char *name, const char *extension, int *existed);
FILE *_ob_fopen(const char *path, const char *mode);
#define fopen _ob_fopen
int _ob_remove(const char *path), _ob_unlink(const char *path), _ob_rename(const char *from, const char *to);
int _ob_system(const char *command);
FILE *_ob_popen(const char *command, const char *mode);
#define remove _ob_remove
#define unlink _ob_unlink
#define rename _ob_rename
#define system _ob_system
#define popen _ob_popen

/* These stand before McStas's own readers, which `source.py` renames, and say how the file will be read. */
enum { _OB_NO_TABLE = -1, _OB_IN_PARTS = -2, _OB_EACH_BLOCK = -3, _OB_MESH = -4, _OB_COATED_MESH = -5 };
extern int _ob_table_use;
#define _OB_TABLE_READER \
  long _ob_read_table(t_Table *, char *, long, long *, long); \
  long Table_Read_Offset(t_Table *table, char *file, long block, long *offset, long most_rows) { \
    _ob_table_use = most_rows || (offset && block != 1) ? _OB_IN_PARTS : offset ? _OB_EACH_BLOCK : MAX(block, 0); \
    long count = _ob_read_table(table, file, block, offset, most_rows); \
    return _ob_table_use = _OB_NO_TABLE, count; \
  }
#define _OB_MESH_READER(name, use) \
  FILE *_ob_##name(char *, long *, long *); \
  FILE *name(char *file, long *vertices, long *faces) { \
    _ob_table_use = use; \
    FILE *opened = _ob_##name(file, vertices, faces); \
    return _ob_table_use = _OB_NO_TABLE, opened; \
  }

int _ob_sum_over_ranks(double *values, long count);
#ifdef USE_MPI
#define mpi_node_rank _ob_rank
#define mpi_node_count _ob_ranks
#define mpi_node_root 0
#define MPI_MASTER(...) { if (_ob_rank == 0) { __VA_ARGS__; } }
#define MPI_Barrier(world) _ob_sum_over_ranks(NULL, 0)
#define mc_MPI_Sum _ob_sum_over_ranks
#else
#define MPI_MASTER(...) __VA_ARGS__
#endif

/* What a component gets back for the data that it puts out. */
typedef char _ob_line[CHAR_BUF_LENGTH];
typedef struct mcdetector_struct {
  _ob_line filename, component, title, options, format, ncount, signal, statistics, variables;
  _ob_line xlabel, ylabel, zlabel, xvar, yvar, zvar, position, nexuscomp, instrument, type, user, date, limits, values;
  double Position[3];
  MCNUM Rotation[3][3];
  double xmin, xmax, ymin, ymax, zmin, zmax;
  double intensity, error, events, min, max, mean, centerX, halfwidthX, centerY, halfwidthY;
  int rank;
  char istransposed;
  long m, n, p, date_l;
  double *p0, *p1, *p2;
} MCDETECTOR;

#define _OB_AUTHOR const char *component, Coords position, Rotation rotation
#define _OB_BINS double *counts, double *weights, double *squares, const char *file
#define _OB_GRID const char *title, const char *xlabel, const char *ylabel, double xmin, double xmax, double ymin, \
                 double ymax, long nx, long ny
double mcestimate_error(double count, double weight, double square);
MCDETECTOR mcdetector_out_0D(const char *title, double count, double weight, double square, _OB_AUTHOR, int index);
MCDETECTOR mcdetector_out_1D(const char *title, const char *xlabel, const char *ylabel, const char *variable,
                             double xmin, double xmax, long nx, _OB_BINS, _OB_AUTHOR, int index);
MCDETECTOR mcdetector_out_2D(_OB_GRID, _OB_BINS, _OB_AUTHOR, int index);
MCDETECTOR mcdetector_out_2D_list(_OB_GRID, _OB_BINS, _OB_AUTHOR, const char *options, int index);
MCDETECTOR mcdetector_out_list(const char *title, const char *label, const char *columns, long nx, long ny,
                               double *events, const char *file, _OB_AUTHOR, const char *options, int index);
#define _OB_CURRENT NAME_CURRENT_COMP, POS_A_CURRENT_COMP, ROT_A_CURRENT_COMP, INDEX_CURRENT_COMP
#define DETECTOR_OUT(...) mcdetector_out_0D(NAME_CURRENT_COMP, __VA_ARGS__, _OB_CURRENT)
#define DETECTOR_OUT_0D(...) mcdetector_out_0D(__VA_ARGS__, _OB_CURRENT)
#define DETECTOR_OUT_1D(...) mcdetector_out_1D(__VA_ARGS__, _OB_CURRENT)
#define DETECTOR_OUT_2D(...) mcdetector_out_2D(__VA_ARGS__, _OB_CURRENT)

/* METADATA blocks. A key is "instance" or "instance:name". */
typedef struct metadata_table_struct { char *source, *name, *type, *value; } metadata_table_t;
char *metadata_table_key_component(char *key), *metadata_table_key_literal(char *key);
int metadata_table_defined(int count, metadata_table_t *table, char *key);
int metadata_table_print_component_keys(int count, metadata_table_t *table, char *key);
char *metadata_table_name(int count, metadata_table_t *table, char *key);
char *metadata_table_type(int count, metadata_table_t *table, char *key);
char *metadata_table_literal(int count, metadata_table_t *table, char *key);

enum instr_formal_types { instr_type_int, instr_type_string, instr_type_char, instr_type_vector, instr_type_double };
struct mcinputtable_struct { char *name; void *par; enum instr_formal_types type; char *val, *unit; };
extern struct _ob_input_type { void (*printer)(char *text, void *value); } mcinputtypes[];

#include "drawing.h"
#define SIG_MESSAGE(...)
#define DEBUG_STATE()
#define DEBUG_SCATTER()
#define DEBUG_ABSORB()

/* What every instance starts with. `_index` counts from 1. The relative frame is that of the instance before. */
#define _OB_FRAME_FIELDS \
  Coords _position_relative; \
  Rotation _rotation_relative; \
  int _rotation_is_identity; \
  long _index; \
  Coords _position_absolute, _ob_gravity; \
  Rotation _rotation_absolute; \
  char _name[256], _type[256];
typedef struct { _OB_FRAME_FIELDS } _ob_frame;

/* Rays go through the instances from `start` up to `stop`, counted from 0. `number` picks their buffers. */
struct _ob_stretch { long number, start, stop; };

/* The program as the server sees it. `process.py` describes the conversation and the shared memory. */
struct _ob_program {
  int parameter_count;
  struct mcinputtable_struct *parameters;
  void (*seed)(void), (*set_up)(void), (*initialise)(void), (*save)(void), (*finally)(void);
  void (*before_draft)(void), (*draft)(void), (*display)(long index);
  void (*trace)(struct _ob_stretch stretch, long long first, long long count);
};
extern volatile int64_t *_ob_shared; /* the instance at work, from 1, or 0 for the instrument's own code */
extern long _ob_batch; /* that a draft follows, from 0; or -1 before any ray, when it tells only the monitors' sizes */
extern int _ob_is_last_batch;
extern int _ob_worker; /* not 0 in a copy that traces a share of the rays */
int _ob_begins(int author); /* whether its SAVE or FINALLY is to run */
int _ob_main(const struct _ob_program *program, char **arguments);
void _ob_hand_over(long long rays);
void _ob_log(const double *entry); /* or, with NULL, sends those that wait */
void _ob_fail(const char *format, ...) __attribute__((noreturn));
void _ob_put_number(int, double), _ob_put_text(int, const char *), _ob_put_numbers(long count, const double *);
void _ob_put_pointer(int, const void *), _ob_put_other(int, ...);
void _ob_list_addresses(void), _ob_put_place(const volatile void *address, long size);
void _ob_set_text(char *to, const char *from);
double *_ob_keep_numbers(long count, const double *values);
double *_ob_copy_numbers(double *to, long count, const double *values);
