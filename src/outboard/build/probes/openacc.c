/* Does an OpenACC region run on a device, and is its answer right? Valid as C and as C++. */
#include <math.h>
#include <openacc.h>
#include <stdio.h>

int main(void) {
    static double roots[1000];
    double total = 0;
    int device[1] = {0};
#pragma acc parallel loop copyout(roots) copy(device) reduction(+ : total)
    for (int k = 0; k < 1000; k++) {
        if (k == 0) device[0] = acc_on_device(acc_device_not_host) != 0;
        roots[k] = sqrt((double)k * k);
        total += roots[k];
    }
    printf("outboard-probe device=%d right=%d\n", device[0], total == 499500 && roots[999] == 999);
    return 0;
}
