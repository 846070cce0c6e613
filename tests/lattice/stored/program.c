/* Written against version 1 of outboard_lattice.h. It sets every field of every struct by position, so a field that
 * moves changes its figures. program.txt holds what outboard 0.1.0 printed for the solves. */
#define OUTBOARD_LATTICE_IMPLEMENTATION
#include <outboard_lattice.h>

#include <complex.h>

enum { T = 4, L = 4, MOST = T * 2 * L * L * L };
static double complex links[MOST][4][3][3], eta[MOST][12], psi[MOST][12];
static double angles[MOST][4];

/* `width` is the extent in x. `mirror` is the sign of the phases beyond x = L. */
static int set(const ob_lattice *lattice, int width, int mirror) {
  for (int site = 0; site < T * width * L * L; site++)
    for (int mu = 0; mu < 4; mu++) {
      int t = site / (width * L * L), x = site / (L * L) % width;
      double a = 0.4 * sin(1 + 7 * mu + t + 3 * (x % L) + 5 * (site % (L * L))) * (x < L ? 1 : mirror);
      links[site][mu][0][0] = cexp(I * a), links[site][mu][1][1] = cexp(-I * a), links[site][mu][2][2] = 1;
      angles[site][mu] = a / 3;
    }
  return ob_set_gauge(lattice, (double *)links, (double *)angles);
}

static void solve(const ob_lattice *lattice, int width, const ob_quark *quark) {
  const ob_solver solver = {"cg", "double", 18, 1e-13, 999};
  const int source = width * L * L, last = 3 * source + 1;
  ob_outcome outcome = {0, 1};
  int status = set(lattice, width, -1);
  eta[source][0] = 1;
  status += ob_solve(quark, &solver, 1, (double *)eta, (double *)psi, &outcome);
  eta[source][0] = 0;
  printf("%d %d %.12e %.12e %.12e\n", status, outcome.iterations > 0 && outcome.residual <= 1e-13,
         creal(psi[source][0]), cimag(psi[source + 1][0]), cabs(psi[last][0]));
}

int main(void) {
  const ob_lattice fixed = {{T, L, L, L}, {1, 1, 1, 1}, "open-sf", {0.9, 0.1}, 0, "cpu"};
  const ob_lattice doubled = {{T, L, L, L}, {1, 1, 1, 1}, "periodic", {0, 0}, 1, "cpu"};
  const ob_quark every = {0.11, 1.3, 0.9, 1.2, 0.05, {0.4, -1.1, 2.3}, 0.8, 2, 1, 1}, neutral = {.kappa = 0.12};
  solve(&fixed, L, &every);
  solve(&doubled, 2 * L, &neutral);
  int status = set(&doubled, 2 * L, 1); /* a copy in place of the conjugate, which 0.1.0 accepted */
  printf("%d %s\n", status, ob_error());
  return ob_free_gauge();
}
