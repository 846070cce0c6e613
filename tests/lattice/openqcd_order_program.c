/* Holds its fields as openQCD does, with the even sites first in a scrambled order, and its ranks in reverse.
 * Its arguments name the links and two sources, whole and in order. The next two take its parts of the solutions. */
#define OUTBOARD_LATTICE_IMPLEMENTATION
#include <outboard_lattice.h>

#include <mpi.h>

enum { T = 8, L = 4, WHOLE = T * L * L * L, VOLUME = WHOLE / 2, NSPIN = VOLUME + 7 };
static double links[WHOLE][4][18], sources[2][WHOLE][24], ud[VOLUME / 2][4][2][18], eta[2][NSPIN][24], psi[2][NSPIN][24];
static int ipt[VOLUME];

int main(int argc, char **argv) {
  int rank, extents[4] = {T, L, L, L}, strides[4] = {L * L * L, L * L, L, 1};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!fread(links, sizeof links, 1, fopen(argv[1], "rb")) || !fread(sources, sizeof sources, 1, fopen(argv[2], "rb"))) return 9;
  ob_lattice lattice = {.size = {T, L, L, L}, .grid = {2, 1, 1, 1}, .device = "cpu"};
  ob_openqcd layout = {.ipt = ipt, .cpr = {1 - rank, 0, 0, 0}, .stride = NSPIN};
  ob_quark quark = {.kappa = 0.11, .csw = 1.3};
  if (ob_set_gauge_openqcd(&lattice, &layout, ud, NULL) != OB_BAD_INPUT || !strstr(ob_error(), "geometry()")) return 8;
  for (int n = 0; n < VOLUME; n++) {
    int site = layout.cpr[0] * VOLUME + n, odd = (site / strides[0] + site / strides[1] + site / L + site) % 2;
    ipt[n] = odd * VOLUME / 2 + n / 2 * 37 % (VOLUME / 2);
    for (int k = 0; k < 2; k++) memcpy(eta[k][ipt[n]], sources[k][site], sizeof sources[0][0]);
    for (int mu = 0; odd && mu < 4; mu++) {
      int behind = site + strides[mu] * (site / strides[mu] % extents[mu] ? -1 : extents[mu] - 1);
      memcpy(ud[ipt[n] - VOLUME / 2][mu][0], links[site][mu], sizeof links[0][0]);
      memcpy(ud[ipt[n] - VOLUME / 2][mu][1], links[behind][mu], sizeof links[0][0]);
    }
  }
  if (ob_set_gauge_openqcd(&lattice, &layout, ud, NULL) || ob_solve(&quark, NULL, 2, **eta, **psi, NULL)) return puts(ob_error());
  FILE *out = fopen(argv[3 + layout.cpr[0]], "wb");
  for (int k = 0; k < 2; k++)
    for (int n = 0; n < VOLUME; n++) fwrite(psi[k][ipt[n]], sizeof psi[0][0], 1, out);
  fclose(out);
  return MPI_Finalize();
}
