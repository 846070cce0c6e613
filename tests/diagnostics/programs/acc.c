/* Three OpenACC launches. The last has launch sizes, a queue and a wait list, which libgomp takes as varargs. */
#include <stdio.h>

int main(int argc, char **argv) {
    static int x[64];
    for (int pass = 0; pass < 2; pass++) {
#pragma acc parallel loop copy(x)
        for (int i = 0; i < 64; i++) x[i] += i;
    }
#pragma acc parallel loop copy(x) num_gangs(argc + 6) async(argc) wait(2, 3)
    for (int i = 0; i < 64; i++) x[i] += 1;
#pragma acc wait
    printf("%d\n", x[10]);
    return 0;
}
