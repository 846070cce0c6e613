// Kokkos's side of patterns.py.
#include <Kokkos_Core.hpp>
#include <Kokkos_ScatterView.hpp>
#include <iostream>
#include <string>

using Index = Kokkos::IndexType<long>;
using Range = Kokkos::RangePolicy<Index>;
using Box = Kokkos::MDRangePolicy<Kokkos::Rank<3>, Index>;
using Cube = Kokkos::View<double***, Kokkos::LayoutRight, Kokkos::MemoryUnmanaged>;
constexpr int BINS = 1024;

template <class Run, class Checksum> void report(Run run, Checksum checksum) {
  double least = 1e9;
  for (int repeat = 0; repeat < 2; repeat++) {
    Kokkos::Timer timer;
    run();
    Kokkos::fence();
    least = std::min(least, timer.seconds());
  }
  std::cout << least << ' ' << checksum() << ' ';
}

int main(int, char** argv) {
  Kokkos::ScopeGuard guard;
  const long side = std::stol(argv[1]), n = side * side * side;
  Kokkos::View<double*> a("a", n), b("b", n), c("c", n);
  Kokkos::View<long*> counts("counts", BINS);
  Kokkos::Experimental::ScatterView<long*> copies(counts);
  Cube out(a.data(), side, side, side), u(b.data(), side, side, side);
  Kokkos::parallel_for(Range(0, n), [=](long i) { c(i) = 1 - (b(i) = unsigned(i * 2654435761) * 0x1p-32); });
  auto point = [=](long i, long j, long k) {
    double across = u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k);
    out(i, j, k) = 0.4 * u(i, j, k) + 0.1 * (across + u(i, j, k - 1) + u(i, j, k + 1));
  };
  std::cout.precision(17);
  for (std::string name; std::getline(std::cin, name); std::cout << std::endl) {
    if (name == "triad") {
      report([&] { Kokkos::parallel_for(Range(0, n), [=](long i) { a(i) = b(i) + 3.0 * c(i); }); },
             [&] { return a(n / 3); });
    } else if (name == "dot") {
      double total;
      report([&] { Kokkos::parallel_reduce(Range(0, n), [=](long i, double& sum) { sum += b(i) * c(i); }, total); },
             [&] { return total; });
    } else if (name == "scan") {
      auto step = [=](long i, double& sum, bool final) {
        sum += b(i);
        if (final) a(i) = sum;
      };
      report([&] { Kokkos::parallel_scan(Range(0, n), step); }, [&] { return a(n - 2); });
    } else if (name == "histogram") {
      auto run = [&] {
        Kokkos::deep_copy(counts, 0);
        copies.reset();
        Kokkos::parallel_for(Range(0, n / 4096 + 1), [=](long block) {
          auto own = copies.access();
          for (long i = block * 4096; i < std::min(n, (block + 1) * 4096); i++)
            if (0 <= b(i) && b(i) < 1) own(int(b(i) * BINS)) += 1;
        });
        Kokkos::Experimental::contribute(counts, copies);
      };
      report(run, [&] {
        long moment = 0;
        for (int k = 0; k < BINS; k++) moment += k * counts(k);
        return moment;
      });
    } else if (name == "stencil") {
      const long end = side - 1;
      auto checksum = [&] { return out(2, 3, 4); };
      auto plane = [=](long i) {
        for (long j = 1; j < end; j++)
#pragma omp simd
          for (long k = 1; k < end; k++) point(i, j, k);
      };
      report([&] { Kokkos::parallel_for(Range(1, end), plane); }, checksum);
      report([&] { Kokkos::parallel_for(Box({1, 1, 1}, {end, end, end}), point); }, checksum);
      report([&] { Kokkos::parallel_for(Box({1, 1, 1}, {end, end, end}, {32, 16, side}), point); }, checksum);
    }
  }
}
