/* An MPI program of its own, divided in time: each rank hands over its half of a unit field and of a plane wave. */
#define OUTBOARD_LATTICE_IMPLEMENTATION
#include <outboard_lattice.h>

#include <complex.h>
#include <mpi.h>

enum { T = 8, SLICE = 64, SITES = T / 2 * SLICE };
static double complex links[SITES][4][3][3], eta[SITES][12], psi[SITES][12];

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  ob_lattice lattice = {.size = {T, 4, 4, 4}, .grid = {2, 1, 1, 1}, .device = "cpu"};
  ob_quark quark = {.kappa = 0.1};
  for (int site = 0; site < SITES; site++) {
    for (int k = 0; k < 12; k++) links[site][k / 3][k % 3][k % 3] = 1;
    eta[site][0] = cexp(I * acos(-1) / T * ((rank * SITES + site) / SLICE));
  }
  int early = ob_solve(&quark, NULL, 1, (double *)eta, (double *)psi, NULL);
  int status = ob_set_gauge(&lattice, (double *)links, NULL) || ob_solve(&quark, NULL, 1, (double *)eta, (double *)psi, NULL);
  printf("%d %d %.12f\n", early, status, creal(psi[0][0] / eta[0][0]));
  MPI_Finalize();
  return 0;
}
