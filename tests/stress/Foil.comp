/* Scatters a share of the rays, and counts them. */
DEFINE COMPONENT Foil
SETTING PARAMETERS (share=0.25, int bins=4, string file="foil.dat", vector tilt={0.1, 0.2}, radius/"m"=0.5)
SHARE
%{
  double foil_kick(double size) { return size * 0.01; }
%}
USERVARS
%{
  int kicked;
%}
DECLARE
%{
  DArray1d N;
  DArray1d I;
  DArray1d I2;
%}
INITIALIZE
%{
  if (bins < 1 || bins > 1000) exit(fprintf(stderr, "%s: bins is out of range\n", NAME_CURRENT_COMP));
  N = create_darr1d(bins);
  I = create_darr1d(bins);
  I2 = create_darr1d(bins);
%}
TRACE
%{
  PROP_Z0;
  if (x * x + y * y > radius * radius) ABSORB;
  int i = floor((x / radius + 1) * bins / 2);
  if (i >= 0 && i < bins) { N[i]++; I[i] += p; I2[i] += p * p; }
  if (rand01() < share) { vx += foil_kick(vz) * tilt[0]; SCATTER; }
%}
SAVE
%{
  DETECTOR_OUT_1D("Foil", "x [m]", "Intensity", "x", -radius, radius, bins, N, I, I2, file);
%}
FINALLY
%{
  destroy_darr1d(N);
%}
MCDISPLAY
%{
  circle("xy", 0, 0, 0, radius);
%}
END
