/* Wilson-clover solves for C programs, on any of outboard's devices. Version 2, which only adds to version 1.
 *
 * In one source file, define OUTBOARD_LATTICE_IMPLEMENTATION and include this header first. That file needs C99; the
 * declarations are C89. `outboard lattice c-flags` prints the flags. The solver runs in the calling process, in an
 * embedded Python that starts at the first call and stays.
 *
 * Under MPI, call MPI_Init first, and make every call on all ranks of MPI_COMM_WORLD. Ranks fill the grid with z
 * fastest. Arrays hold a rank's own sites in the order ((t X + x) Y + y) Z + z, and complex numbers as two doubles:
 *
 *   links    [site][mu][row][column]   U(x, mu) in SU(3), without boundary signs or theta phases; mu = 0 is time
 *   angles   [site][mu]                the U(1) field, real
 *   spinors  [count][site][spin][colour]
 *
 * With C* boundaries these sites are those of the lattice doubled in x, as openQxD holds it. The second half must
 * be the conjugate of the first, with its angles negated; ob_set_gauge checks that.
 *
 * openQCD and openQxD call ob_set_gauge_openqcd instead, and then keep their own order of the sites and of the ranks.
 */
#ifndef OUTBOARD_LATTICE_H
#define OUTBOARD_LATTICE_H

#ifdef __cplusplus
extern "C" {
#endif

enum { OB_OK, OB_NOT_CONVERGED, OB_BAD_INPUT, OB_UNAVAILABLE };

/* In these three structs, a pointer or a setting left at 0 takes its default. */
typedef struct {
  int size[4];          /* the physical lattice: t, x, y, z */
  int grid[4];          /* ranks along each axis; required under MPI */
  const char *boundary; /* "periodic", "open", "sf" or "open-sf" */
  double phi_prime[2];
  int cstar;
  const char *device; /* such as "cpu" or "cuda" */
} ob_lattice;

typedef struct {
  double kappa, csw;
  double cf, cf_prime; /* by default 1, and cf */
  double mu, theta[3], u1csw;
  int charge, eoflg, exponential;
} ob_quark;

typedef struct {
  const char *method;    /* "multigrid", "bicgstab", "cg" or "gcr"; by default the solve chooses */
  const char *precision; /* of the iteration: "double", "single" or "half" */
  int compression;       /* 18, 12, 8, 13 or 9 */
  double tolerance;      /* 1e-10 */
  int max_iterations;
} ob_solver;

typedef struct {
  int iterations;  /* of all sources */
  double residual; /* their largest, relative, recomputed in double */
} ob_outcome;

/* Copies a gauge field, in place of any earlier one. `angles` may be NULL. After a failure there is no field. */
int ob_set_gauge(const ob_lattice *lattice, const double *links, const double *angles);

/* How openQCD and openQxD hold their fields, in their own names. */
typedef struct {
  const int *ipt; /* as geometry() leaves it */
  int cpr[4];     /* this rank's place in the grid */
  int stride;     /* spinors from one field to the next: NSPIN in a workspace. By default VOLUME */
} ob_openqcd;

/* The same from udfld(), without the quarks' phases (after unset_ud_phase), and adfld() or NULL. Until the next field,
 * ob_solve takes and gives arrays of spinor_dble in the caller's order. */
int ob_set_gauge_openqcd(const ob_lattice *lattice, const ob_openqcd *layout, const void *ud, const double *ad);

/* Solves Dw psi = eta for `count` sources. `solver` and `outcome` may be NULL. A failure leaves `psi` as it was. */
int ob_solve(const ob_quark *quark, const ob_solver *solver, int count, const double *eta, double *psi,
             ob_outcome *outcome);

/* Releases the gauge field, the operator and multigrid's subspaces. */
int ob_free_gauge(void);

/* The cause of the last failure. */
const char *ob_error(void);

#ifdef __cplusplus
}
#endif
#endif

#if defined(OUTBOARD_LATTICE_IMPLEMENTATION) && !defined(OUTBOARD_LATTICE_IMPLEMENTED)
#define OUTBOARD_LATTICE_IMPLEMENTED
#include <Python.h>

static const unsigned char ob_python[] = {OB_PYTHON}; /* a path, as numbers, which need no quoting in a shell or a makefile */
static char ob_message[1024];

static int ob_fail(int status, const char *message) {
  snprintf(ob_message, sizeof ob_message, "%s", message ? message : "Python did not start");
  return status;
}

/* The environment variable OUTBOARD_PYTHON overrides the interpreter that printed the flags. */
static int ob_start(void) {
  if (Py_IsInitialized()) return OB_OK;
  const char *python = getenv("OUTBOARD_PYTHON");
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.install_signal_handlers = config.configure_c_stdio = 0;
  if (!python) python = (const char *)ob_python;
  PyStatus status = PyConfig_SetBytesString(&config, &config.executable, python);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) return ob_fail(OB_UNAVAILABLE, status.err_msg);
  PyEval_SaveThread();
  return OB_OK;
}

static int ob_call(const char *name, const void *a, const void *b, size_t c, const void *d, void *e, void *f) {
  typedef unsigned long long word;
  int status = ob_start();
  if (status != OB_OK) return status;
  PyGILState_STATE lock = PyGILState_Ensure();
  PyObject *module = PyImport_ImportModule("outboard.lattice.embedding"), *result = NULL;
  const char *message = NULL;
  if (module)
    result = PyObject_CallMethod(module, "call", "sKKKKKK", name, (word)(size_t)a, (word)(size_t)b, (word)c,
                                 (word)(size_t)d, (word)(size_t)e, (word)(size_t)f);
  if (result && PyArg_ParseTuple(result, "is", &status, &message)) {
    ob_fail(status, message);
  } else {
    PyErr_Print();
    status = ob_fail(OB_UNAVAILABLE, "Python failed, as printed above; set OUTBOARD_PYTHON to one that has outboard");
  }
  Py_XDECREF(result);
  Py_XDECREF(module);
  PyGILState_Release(lock);
  return status;
}

int ob_set_gauge(const ob_lattice *lattice, const double *links, const double *angles) {
  return ob_call("set_gauge", lattice, links, (size_t)angles, NULL, NULL, NULL);
}

int ob_set_gauge_openqcd(const ob_lattice *lattice, const ob_openqcd *layout, const void *ud, const double *ad) {
  return ob_call("set_gauge_openqcd", lattice, layout, (size_t)ad, ud, NULL, NULL);
}

int ob_solve(const ob_quark *quark, const ob_solver *solver, int count, const double *eta, double *psi,
             ob_outcome *outcome) {
  return ob_call("solve", quark, solver, count < 0 ? 0 : (size_t)count, eta, psi, outcome);
}

int ob_free_gauge(void) { return ob_call("free_gauge", NULL, NULL, 0, NULL, NULL, NULL); }

const char *ob_error(void) { return ob_message; }
#endif
