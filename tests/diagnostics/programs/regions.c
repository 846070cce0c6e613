/* OpenMP target regions whose counts are known. The first argument picks what to do. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 100 };
static double x[N];

void fill(void) {
#pragma omp target teams distribute parallel for map(tofrom : x)
    for (int i = 0; i < N; i++) x[i] = i;
}

void step(void) {
#pragma omp target map(tofrom : x)
    x[0] += 1;
}

void on_host(void) {
#pragma omp target map(tofrom : x) device(omp_get_num_devices())
    x[1] += 1;
}

void later(void) {
#pragma omp target map(tofrom : x) nowait depend(inout : x)
    x[2] += 1;
#pragma omp taskwait
}

void fault(long address) {
#pragma omp target firstprivate(address)
    *(volatile int *)address = 1;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "steps";
    int count = argc > 2 ? atoi(argv[2]) : 3;
    if (!strcmp(mode, "nothing")) return 0;
    if (!strcmp(mode, "data")) {
#pragma omp target enter data map(to : x)
        return 0;
    }
    fill();
    if (!strcmp(mode, "resident")) {
#pragma omp target data map(tofrom : x)
        for (int i = 0; i < count; i++) step();
    } else if (!strcmp(mode, "threads")) {
#pragma omp parallel for num_threads(4)
        for (int i = 0; i < count; i++) step();
    } else {
        for (int i = 0; i < count; i++) step();
    }
    if (!strcmp(mode, "mixed")) on_host();
    if (!strcmp(mode, "nowait")) later();
    if (!strcmp(mode, "abort")) abort();
    if (!strcmp(mode, "fault")) fault(8);
    if (!strcmp(mode, "fork")) {
        if (!fork()) step(), step(), _exit(0);
        wait(0);
    }
    printf("%g\n", x[0]);
    return !strcmp(mode, "fail");
}
