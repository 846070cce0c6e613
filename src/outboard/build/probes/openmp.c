/* Does an OpenMP target region run on a device, and is its answer right? Valid as C and as C++. */
#include <math.h>
#include <omp.h>
#include <stdio.h>

enum { N = 1000 };

int main(void) {
    static double x[N];
    double sum = 0;
    int device = 0;
    for (int i = 0; i < N; i++) x[i] = (double)i * i;
#pragma omp target teams distribute parallel for num_teams(4) map(tofrom : x, device, sum) reduction(+ : sum)
    for (int i = 0; i < N; i++) {
        if (i == 0) device = !omp_is_initial_device();
        x[i] = sqrt(x[i]);
        sum += x[i];
    }
    printf("outboard-probe device=%d right=%d\n", device, sum == N * (N - 1) / 2 && x[N - 1] == N - 1);
    return 0;
}
