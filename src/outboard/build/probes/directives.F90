! Does an OpenMP or OpenACC region run on a device, and is its answer right? The flags choose the model.
program probe
#ifdef _OPENACC
  use openacc
#else
  use omp_lib
#endif
  implicit none
  integer, parameter :: n = 1000
  double precision :: x(n), total
  integer :: i, device(1)
  total = 0
  device = 0
#ifdef _OPENACC
  !$acc parallel loop copyout(x) copy(device) reduction(+:total)
#else
  !$omp target teams distribute parallel do num_teams(4) map(from:x) map(tofrom:device, total) reduction(+:total)
#endif
  do i = 1, n
#ifdef _OPENACC
    if (i == 1) device(1) = merge(1, 0, acc_on_device(acc_device_not_host))
#else
    if (i == 1) device(1) = merge(0, 1, omp_is_initial_device())
#endif
    x(i) = sqrt(dble(i) * i)
    total = total + x(i)
  end do
  print '(a,i1,a,i1)', 'outboard-probe device=', device(1), ' right=', merge(1, 0, total == 500500 .and. x(n) == n)
end program
