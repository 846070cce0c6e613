/* A C program hands over its gauge field and gets a solve back.
 *
 *   cc examples/lattice_solve.c $(outboard lattice c-flags) -o solve && ./solve
 *
 * The links are exp(i a lambda_3) in direction x, and 1 otherwise. A plane wave then solves the Dirac equation, and the
 * program compares with that. It changes kappa, and then the links, between solves.
 */
#define OUTBOARD_LATTICE_IMPLEMENTATION
#include <outboard_lattice.h>

#include <complex.h>
#include <math.h>
#include <stdio.h>

enum { T = 8, L = 4, VOLUME = T * L * L * L };
static double complex links[VOLUME][4][3][3], eta[VOLUME][4][3], psi[VOLUME][4][3];

static void check(int status) {
  if (status == OB_OK) return;
  fprintf(stderr, "error: %s\n", ob_error());
  exit(status);
}

static void set_links(double a) {
  ob_lattice lattice = {.size = {T, L, L, L}, .boundary = "periodic"};
  for (int site = 0; site < VOLUME; site++)
    for (int mu = 0; mu < 4; mu++)
      for (int c = 0; c < 3; c++) links[site][mu][c][c] = mu == 1 && c < 2 ? cexp(I * (c ? -a : a)) : 1;
  check(ob_set_gauge(&lattice, (double *)links, NULL));
}

/* The lowest antiperiodic wave in colour 0, for which |psi| / |eta| is 1 / |D(p)| with p = (pi / T, a, 0, 0). */
static int solve(double kappa, double a) {
  const double p = acos(-1) / T;
  ob_quark quark = {.kappa = kappa, .csw = 1.5};
  ob_solver solver = {.method = "bicgstab", .precision = "single"};
  ob_outcome outcome;
  double norm = 0;
  for (int site = 0; site < VOLUME; site++) eta[site][0][0] = cexp(I * p * (site / (L * L * L)));
  check(ob_solve(&quark, &solver, 1, (double *)eta, (double *)psi, &outcome));
  for (int site = 0; site < VOLUME; site++)
    for (int spin = 0; spin < 4; spin++) norm += pow(cabs(psi[site][spin][0]), 2) / VOLUME;
  double exact = 1 / (pow(0.5 / kappa - 2 - cos(p) - cos(a), 2) + pow(sin(p), 2) + pow(sin(a), 2));
  printf("kappa %g, a %g: |psi|^2 / |eta|^2 = %.9f, exact %.9f; %d iterations, residual %.1e\n", kappa, a, norm, exact,
         outcome.iterations, outcome.residual);
  return !(fabs(norm / exact - 1) < 1e-8);
}

int main(void) {
  set_links(0.3);
  int wrong = solve(0.12, 0.3) + solve(0.11, 0.3);
  set_links(0.7);
  wrong += solve(0.11, 0.7);
  check(ob_free_gauge());
  return wrong;
}
