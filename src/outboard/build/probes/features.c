/* What OpenMP offload gets wrong in practice. Valid as C and as C++.
 *
 * -DWITH_name builds a feature, and `features name` runs it. Each returns whether its answer is right, and sets
 * `device` from inside its own region. Several teams are forced, as one team hides races between teams. */
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define PRAGMA(text) _Pragma(#text)
#define FEATURE(name) static int name(int *ran_on_device)
#define WHERE(first) if (first) device = !omp_is_initial_device()
#define ANSWER(right) return *ran_on_device = device, (right)
enum { N = 1000, TEAMS = 4, ROWS = 12 };

/* Neighbouring elements are updated at once, which catches an atomic done on the enclosing word. */
#define ATOMIC(name, type, update)                                                                             \
    FEATURE(name) {                                                                                            \
        type cells[8] = {0};                                                                                   \
        int device = 0, right = 1;                                                                             \
        PRAGMA(omp target teams distribute parallel for num_teams(TEAMS) map(tofrom : cells, device))          \
        for (int i = 0; i < N; i++) {                                                                          \
            WHERE(i == 0);                                                                                     \
            type *cell = &cells[i % 8];                                                                        \
            update                                                                                             \
        }                                                                                                      \
        for (int k = 0; k < 8; k++) right &= cells[k] == N / 8;                                                \
        ANSWER(right);                                                                                         \
    }
#define ADD PRAGMA(omp atomic update) *cell += 1;
#define SWAP(type)                                                                                             \
    type seen = 0, next = 1;                                                                                   \
    while (!__atomic_compare_exchange(cell, &seen, &next, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) next = seen + 1;

#ifdef WITH_atomic_8
ATOMIC(atomic_8, uint8_t, ADD)
#endif
#ifdef WITH_atomic_16
ATOMIC(atomic_16, uint16_t, ADD)
#endif
#ifdef WITH_atomic_32
ATOMIC(atomic_32, uint32_t, ADD)
#endif
#ifdef WITH_atomic_64
ATOMIC(atomic_64, uint64_t, ADD)
#endif
#ifdef WITH_atomic_float
ATOMIC(atomic_float, float, ADD)
#endif
#ifdef WITH_atomic_double
ATOMIC(atomic_double, double, ADD)
#endif
#ifdef WITH_cas_8
ATOMIC(cas_8, uint8_t, SWAP(uint8_t))
#endif
#ifdef WITH_cas_16
ATOMIC(cas_16, uint16_t, SWAP(uint16_t))
#endif
#ifdef WITH_cas_32
ATOMIC(cas_32, uint32_t, SWAP(uint32_t))
#endif
#ifdef WITH_cas_64
ATOMIC(cas_64, uint64_t, SWAP(uint64_t))
#endif
#ifdef WITH_cas_128
ATOMIC(cas_128, unsigned __int128, SWAP(unsigned __int128))
#endif

#ifdef WITH_team_reduction
FEATURE(team_reduction) {
    long sum = 0;
    int largest = -1, device = 0;
#pragma omp target teams distribute parallel for num_teams(TEAMS) map(tofrom : sum, largest, device) \
    reduction(+ : sum) reduction(max : largest)
    for (int i = 0; i < N; i++) {
        WHERE(i == 0);
        sum += i;
        if (i * 7 % N > largest) largest = i * 7 % N;
    }
    ANSWER(sum == N * (N - 1) / 2 && largest == N - 1);
}
#endif

#ifdef WITH_nested_reduction
FEATURE(nested_reduction) {
    long total = 0;
    int device = 0;
#pragma omp target teams distribute num_teams(TEAMS) map(tofrom : total, device) reduction(+ : total)
    for (int row = 0; row < ROWS; row++) {
        WHERE(row == 0);
        long inner = 0;
#pragma omp parallel for reduction(+ : inner)
        for (int i = 0; i < N; i++) inner += i;
        total += inner * (row + 1);
    }
    ANSWER(total == (long)N * (N - 1) / 2 * (ROWS * (ROWS + 1) / 2));
}
#endif

#ifdef WITH_scan
FEATURE(scan) {
    int sums[N], running = 0, device = 0, right = 1;
#pragma omp target map(from : sums) map(tofrom : running, device)
    {
        WHERE(1);
#pragma omp parallel for reduction(inscan, + : running)
        for (int i = 0; i < N; i++) {
            running += i;
#pragma omp scan inclusive(running)
            sums[i] = running;
        }
    }
    for (int i = 0; i < N; i++) right &= sums[i] == i * (i + 1) / 2;
    ANSWER(right);
}
#endif

#ifdef WITH_team_loops_3d
FEATURE(team_loops_3d) {
    int grid[ROWS][3][5][7] = {{{{0}}}}, device = 0, right = 1;
#pragma omp target teams distribute num_teams(TEAMS) map(tofrom : grid, device)
    for (int row = 0; row < ROWS; row++) {
        WHERE(row == 0);
#pragma omp parallel for collapse(3)
        for (int i = 0; i < 3; i++)
            for (int j = 0; j < 5; j++)
                for (int k = 0; k < 7; k++) grid[row][i][j][k] += ((row * 3 + i) * 5 + j) * 7 + k + 1;
    }
    for (int n = 0; n < ROWS * 105; n++) right &= grid[n / 105][n / 35 % 3][n / 7 % 5][n % 7] == n + 1;
    ANSWER(right);
}
#endif

#ifdef WITH_device_pointers
FEATURE(device_pointers) {
    int host[N] = {0}, *mapped = host, device = 0, right = 1, id = omp_get_default_device();
    if (id >= omp_get_num_devices()) id = omp_get_initial_device();
    int *raw = (int *)omp_target_alloc(sizeof host, id);
    if (!raw) ANSWER(0);
#pragma omp target teams distribute parallel for num_teams(TEAMS) is_device_ptr(raw)
    for (int i = 0; i < N; i++) raw[i] = i;
#pragma omp target data map(tofrom : mapped[0 : N]) use_device_ptr(mapped)
#pragma omp target teams distribute parallel for num_teams(TEAMS) is_device_ptr(raw, mapped) map(tofrom : device)
    for (int i = 0; i < N; i++) {
        WHERE(i == 0);
        mapped[i] = 2 * raw[i];
    }
    omp_target_free(raw, id);
    for (int i = 0; i < N; i++) right &= host[i] == 2 * i;
    ANSWER(right);
}
#endif

#ifdef WITH_mapped_struct
struct vector { char tag; double scale; int *items; };
FEATURE(mapped_struct) {
    int items[N] = {0}, device = 0, right = 1;
    struct vector v = {5, 3.0, items};
#pragma omp target teams distribute parallel for num_teams(TEAMS) map(to : v) map(tofrom : v.items[0 : N], device)
    for (int i = 0; i < N; i++) {
        WHERE(i == 0);
        v.items[i] = (int)(v.scale * i) + v.tag;
    }
    for (int i = 0; i < N; i++) right &= items[i] == 3 * i + 5;
    ANSWER(right && v.items == items);
}
#endif

/* Device math libraries promise a few units in the last place; 1e-12 allows for that, and catches single precision. */
#ifdef WITH_math
#define FORMULA(x) (sin(x) + cos(x) + exp(x) + log(x + 1) + pow(x + 1, 1.5) + atan2(x, 2.0) + erf(x))
FEATURE(math) {
    double y[N];
    int device = 0, right = 1;
#pragma omp target teams distribute parallel for num_teams(TEAMS) map(from : y) map(tofrom : device)
    for (int i = 0; i < N; i++) {
        WHERE(i == 0);
        y[i] = FORMULA(i * 0.001);
    }
    for (int i = 0; i < N; i++) right &= fabs(y[i] - FORMULA(i * 0.001)) < 1e-12;
    ANSWER(right);
}
#endif

#ifdef WITH_complex_math
#ifdef __cplusplus
#include <complex>
typedef std::complex<double> number;
#define NUMBER(re, im) number(re, im)
#define cexp std::exp
#define cabs std::abs
#else
#include <complex.h>
typedef double complex number;
#define NUMBER(re, im) ((re) + (im) * I)
#endif
FEATURE(complex_math) {
    double lengths[N];
    int device = 0, right = 1;
#pragma omp target teams distribute parallel for num_teams(TEAMS) map(from : lengths) map(tofrom : device)
    for (int i = 0; i < N; i++) {
        WHERE(i == 0);
        number z = NUMBER(3.0, i * 0.004);
        lengths[i] = cabs(cexp(NUMBER(0.0, i * 0.01)) * z * z / z);
    }
    for (int i = 0; i < N; i++) right &= fabs(lengths[i] - hypot(3.0, i * 0.004)) < 1e-12;
    ANSWER(right);
}
#endif

/* -DFEATURES lists what was built, as RUN(name) RUN(name) ... */
#define RUN(name) if (!strcmp(argv[1], #name)) right = name(&device);
int main(int argc, char **argv) {
    int device = 0, right = 0;
    if (argc != 2) return 2;
    FEATURES
    printf("outboard-probe device=%d right=%d\n", device, right);
    return 0;
}
