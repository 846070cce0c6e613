// The functions of `math`. One comes from the device's library only where that documents 4 ulp or better.
// Polynomials are Chebyshev fits unless their terms are fractions.
#if defined(_OPENMP) || defined(__HIP__)
#define OB_LOOSE_LIBRARY  // ROCm and OpenCL promise only 5 to 16 ulp for several functions where CUDA has 2
#endif
#ifdef _OPENMP
#define OB_CALLED static __attribute__((noinline))
#else
#define OB_CALLED static __device__ __attribute__((noinline))
#endif

// Arithmetic on the unrounded sum of two doubles. A product that must be rounded says so, and any other may be fused.
// The larger functions are templates, so that a kernel compiles only those that it calls.
namespace ob::pairs {

struct Pair { f64 high, low; };

OB_INLINE f64 infinity() { return bitcast<f64>(0x7ffull << 52); }
OB_INLINE f64 not_a_number() { return bitcast<f64>(0xfffull << 51); }
OB_INLINE Pair pi() { return {3.141592653589793, 1.2246467991473532e-16}; }
OB_INLINE Pair ln2() { return {0.6931471805599453, 2.3190468138462996e-17}; }

OB_INLINE Pair ordered_sum(f64 large, f64 small) {
  f64 high = large + small;
  return {high, small - (high - large)};
}
OB_INLINE Pair sum(f64 a, f64 b) {
  f64 high = a + b, from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}
OB_INLINE Pair product(f64 a, f64 b) {
  f64 high = rounded_product(a, b);
  return {high, fma(a, b, -high)};
}
OB_INLINE Pair scaled(Pair a, f64 power_of_two) { return {a.high * power_of_two, a.low * power_of_two}; }
OB_INLINE Pair operator-(Pair a) { return {-a.high, -a.low}; }
OB_INLINE Pair operator+(Pair a, f64 b) {
  Pair s = sum(a.high, b);
  return ordered_sum(s.high, s.low + a.low);
}
OB_INLINE Pair operator+(Pair a, Pair b) {
  Pair s = sum(a.high, b.high);
  return ordered_sum(s.high, s.low + (a.low + b.low));
}
OB_INLINE Pair operator-(Pair a, Pair b) { return a + -b; }
OB_INLINE Pair operator*(Pair a, Pair b) {
  Pair p = product(a.high, b.high);
  return ordered_sum(p.high, fma(a.high, b.low, fma(a.low, b.high, p.low)));
}
OB_INLINE Pair operator/(Pair a, Pair b) {
  f64 inverse = 1 / b.high, q = rounded_product(a.high, inverse);
  return ordered_sum(q, (fma(-q, b.high, a.high) + fma(-q, b.low, a.low)) * inverse);
}

template <int n> OB_INLINE f64 polynomial(f64 x, const f64 (&terms)[n]) {
  f64 y = terms[n - 1];
#pragma unroll
  for (int k = n - 2; k >= 0; k--) y = fma(y, x, terms[k]);
  return y;
}

// log((1 + s) / (1 - s)) to 68 bits, for |s| up to 3 - sqrt(8).
template <class P> OB_INLINE P twice_atanh(P s) {
  P u = s * s;
  f64 rest = u.high * polynomial(u.high, {
      0.2857142857142857, 0.22222222222222976, 0.18181818181283266, 0.15384615528882667, 0.13333314253346026,
      0.11766073023707332, 0.10472288152327053, 0.10623477276739669});
  P two_thirds = {0.6666666666666666, 3.700743415417188e-17}, two_fifths = {0.4, -2.2204460492503132e-17};
  return scaled(s, 2) + s * u * (two_thirds + u * (two_fifths + rest));
}

// For finite x > 0.
template <class P> OB_INLINE P logarithm(P x) {
  int shift = x.high < 0x1p-900 ? 200 : x.high > 0x1p900 ? -200 : 0;
  x = scaled(x, bitcast<f64>((i64)(1023 + shift) << 52));
  i64 exponent = (bitcast<i64>(x.high) - bitcast<i64>(0.7071067811865476)) >> 52;
  P m = scaled(x, bitcast<f64>((1023 - exponent) << 52));
  return ln2() * P{(f64)((int)exponent - shift), 0} + twice_atanh((m + -1.0) / (m + 1.0));
}

// e^x = 2^exponent times the result, to 55 bits, for |x| up to 2000.
template <class P> OB_INLINE P exponential(P x, int& exponent) {
  f64 k = rint(x.high * 1.4426950408889634);
  P r = sum(fma(-k, ln2().high, x.high), fma(-k, ln2().low, x.low));
  f64 rest = r.high * r.high * polynomial(r.high, {
      0.5, 0.16666666666666666, 0.04166666666666668, 0.008333333333333333, 0.0013888888888878984,
      0.00019841269841263238, 2.4801587336679385e-05, 2.755731924737679e-06, 2.755726302557563e-07,
      2.5052070925322046e-08, 2.0918231419370054e-09, 1.60866903974611e-10});
  exponent = (int)k;
  return ordered_sum(1, r.high) + (rest + fma(r.low, r.high, r.low));
}

template <class P> OB_INLINE f64 rounded_exponential(P x) {
  int exponent;
  f64 fraction = exponential(x, exponent).high;
  return ::ldexp(fraction, exponent);
}

// To 55 bits, for |x| up to pi/2.
template <class P> OB_INLINE P sine(P x) {
  P u = x * x;
  f64 rest = u.high * polynomial(u.high, {
      0.008333333333333333, -0.00019841269841269836, 2.755731922398233e-06, -2.5052108384287618e-08,
      1.605904365299493e-10, -7.647147825225221e-13, 2.8106941490606437e-15, -8.029632612392424e-18});
  return x + x * u * (P{-0.16666666666666666, -9.25185853854297e-18} + rest);
}

// erf(x) / x - 1, for |x| up to 1/2.
template <class T> OB_INLINE T small_erf(T x) {
  return polynomial(x * x, {
      0.1283791670955126, -0.3761263890318375, 0.1128379167095487, -0.02686617064499972, 0.0052239776220169365,
      -0.0008548326510724796, 0.00012055286202005714, -1.4923003368152099e-05, 1.637123442577e-06,
      -1.462091340945175e-07});
}

// For x from 1/2. The fit is of (1 + 2x) exp(x^2) erfc(x) - 1.
template <class T> OB_INLINE T large_erfc(T x) {
  if (!(x < 27.3)) return x != x ? x : 0;
  T rest = polynomial((x - 4) / (x + 4), {
      0.2329951186255525, -0.13962111684056253, 0.015379652102619166, 0.06809705425469513, -0.1010390660362627,
      0.09373283499827136, -0.06633036581338696, 0.03716751553853768, -0.01619773404100221, 0.005031969971599235,
      -0.0007577734292305736, -0.00019925668628231047, 0.0001506224113199895, -2.4399097113238747e-05,
      -1.1224509485290038e-05, 5.708937230004636e-06, 2.992011484165939e-07, -8.230236181628612e-07,
      6.734000863671706e-08, 1.0608598334165835e-07, -1.2342331626174369e-08, -1.062761963742751e-08});
  int exponent;
  Pair y = exponential(-product(x, x), exponent) * ordered_sum(1, rest) / ordered_sum(2 * x, 1);
  return ::ldexp(y.high, exponent);
}

template <class T> OB_CALLED T erfc(T x) {
  if (abs(x) < 0.5) return fma(-x, small_erf(x), 1 - x);
  T y = large_erfc(abs(x));
  return x < 0 ? 2 - y : y;
}

// Stirling's series, log Gamma(z) = (z - 1/2) log z - z + log(2 pi) / 2 + p(1 / z^2) / z, has 67 bits from here on.
#define OB_STIRLING_FROM 12
#define OB_STIRLING_TERMS \
  {1. / 12, -1. / 360, 1. / 1260, -1. / 1680, 1. / 1188, -691. / 360360, 1. / 156, -3617. / 122400, 43867. / 244188}

// log |Gamma(x)| with an absolute error near 2^-59 where it is small, for |x| from 2^-60 to 2^60 and not at a pole.
template <class T> OB_INLINE Pair log_gamma(T x) {
  bool reflects = x < -20;
  Pair z = {reflects ? -x : x, 0}, divisor = {1, 0};
  if (reflects) divisor = z * sine(pi() * Pair{x - rint(x), 0}) / pi();
  for (; z.high < OB_STIRLING_FROM; z = z + 1.0) divisor = divisor * z;
  T w = 1 / z.high;
  Pair y = (z + -0.5) * logarithm(z) - z + Pair{0.9189385332046728, -3.8782941580672414e-17};
  y = y + w * polynomial(w * w, OB_STIRLING_TERMS);
  if (x >= OB_STIRLING_FROM) return y;
  return (reflects ? -y : y) - logarithm(divisor.high < 0 ? -divisor : divisor);
}

// log |Gamma(x)| - log |Gamma(zero)| by the same steps, with x - zero a factor of every term, so that nothing cancels.
template <class T> OB_CALLED T log_gamma_near_zero(T x) {
  // There is one in each half unit below -2. No double comes near those that follow.
  static const Pair zeros[] = {
      {-2.4570247382208006, -3.7075610815513266e-17}, {-2.7476826467274127, 9.055340329338315e-17},
      {-3.14358088834998, -2.1818179852331714e-16}, {-3.955294284858598, -1.999428391746348e-17},
      {-4.039361839740537, 2.1143995503980602e-16}, {-4.991544640560048, 1.5174411760571722e-16},
      {-5.0082181683225935, -4.3926353491015815e-17}, {-5.998607480080875, -3.311862478893795e-16},
      {-6.001385294453155, 6.415847287933042e-17}, {-6.999801507890638, 1.0550130037400023e-17},
      {-7.000198333407325, 2.504354173632409e-16}, {-7.999975197095821, -5.261737128572354e-17},
      {-8.000024800270682, -4.354586297860107e-16}, {-8.999997244250977, -2.2185620509727132e-16},
      {-9.000002755714823, -9.491348611623208e-17}, {-9.99999972442663, 4.883037618642443e-16},
      {-10.000000275573013, -3.4909708332642057e-16}, {-10.99999997494789, 1.9843998306985407e-16},
      {-11.000000025052106, -6.850849812286175e-16}, {-11.999999997912324, -1.0020693920103036e-16},
      {-12.000000002087676, 1.2222548112048185e-16}, {-12.99999999983941, 6.747262033096337e-16},
      {-13.00000000016059, -6.745919484964342e-16}, {-13.99999999998853, 8.094860741926607e-16},
      {-14.00000000001147, -8.094853704222662e-16}, {-14.999999999999236, 8.82932241476868e-16},
      {-15.000000000000764, -8.829322382710274e-16}, {-15.999999999999952, -1.668613399265054e-16},
      {-16.000000000000046, -1.6094954994609367e-15}};
  Pair z = {x, 0}, z0 = x > 0 ? Pair{rint(x), 0} : zeros[(int)(-2 * x) - 4], step = z - z0;
  Pair divisor = {1, 0}, divisor_step = {0, 0};
  for (; z.high < OB_STIRLING_FROM; z = z + 1.0, z0 = z0 + 1.0) {
    divisor_step = divisor_step * z + divisor * step;
    divisor = divisor * z0;
  }
  const T terms[] = OB_STIRLING_TERMS;
  T w = 1 / z.high, w0 = 1 / z0.high, p = 0, slope = 0;  // of p, between w0^2 and w^2
#pragma unroll
  for (int k = sizeof terms / sizeof(T) - 1; k >= 0; k--) slope = slope * (w0 * w0) + p, p = p * (w * w) + terms[k];
  Pair y = (z + -0.5) * twice_atanh(step / (z + z0)) + step * (logarithm(z0) + -1.0);
  y = y + -step.high * w * w0 * (p + w0 * (w + w0) * slope);
  return (y - twice_atanh(divisor_step / (scaled(divisor, 2) + divisor_step))).high;
}

template <class T> OB_CALLED T lgamma(T x) {
  if (x != x) return x;
  if (x == infinity() || (x <= 0 && x == rint(x))) return infinity();
  if (abs(x) < 0x1p-60 || x > 0x1p60) {
    Pair log = logarithm(Pair{abs(x), 0}), factor = log + -1.0;
    return x < 1 ? -log.high : fma(x, factor.high, x * factor.low);
  }
  T y = log_gamma(x).high;
  return abs(y) < 0x1p-5 ? log_gamma_near_zero(x) : y;
}

template <class T> OB_CALLED T gamma(T x) {
  if (x != x || (x < 0 && x == rint(x))) return not_a_number();
  if (abs(x) < 0x1p-60) return 1 / x;
  if (x > 172) return infinity();
  T size = x < -200 ? 0 : rounded_exponential(log_gamma(x));
  return x < 0 && (i64)floor(x) % 2 ? -size : size;
}

#ifdef OB_LOOSE_LIBRARY

template <class T> OB_CALLED T erf(T x) {
  return copysign(abs(x) < 0.5 ? fma(x, small_erf(x), x) : 1 - large_erfc(abs(x)), x);
}

template <class T> OB_CALLED T tanh(T x) {
  if (!(abs(x) > 0x1p-28)) return x;
  int exponent;
  Pair e = exponential(Pair{2 * min(abs(x), 20.0), 0}, exponent);
  e = scaled(e, (T)(1ll << exponent));
  return copysign(((e + -1.0) / (e + 1.0)).high, x);
}

template <class T> OB_CALLED T atanh(T x) {
  if (!(abs(x) > 0x1p-28)) return x;
  if (abs(x) >= 1) return abs(x) == 1 ? x * infinity() : not_a_number();
  return logarithm(sum(1, x) / sum(1, -x)).high / 2;
}

template <class T> OB_CALLED T pow(T x, T y) {
  if (x == 1 || y == 0) return 1;
  if (x != x || y != y) return x + y;
  T size = abs(x), power;
  if (x < 0 && size < infinity() && y != rint(y)) return not_a_number();
  bool is_limit = size == 0 || size == infinity();
  Pair log = logarithm(Pair{is_limit ? 1 : size, 0});
  if (size == 1) power = 1;
  else if (is_limit || abs(log.high * y) > 800) power = (size > 1) == (y > 0) ? infinity() : 0;
  else power = rounded_exponential(log * Pair{y, 0});
  return y == rint(y) && y / 2 != rint(y / 2) ? copysign(power, x) : power;
}

// The angle is a whole number of eighth turns, plus or minus the arctangent of something below tan(pi/8).
template <class T> OB_CALLED T atan2(T y, T x) {
  if (x != x || y != y) return x + y;
  T small = min(abs(x), abs(y)), large = max(abs(x), abs(y)), scale = large > 0x1p500 ? 0x1p-100 : 0x1p200;
  if (large == 0 || large == infinity()) small = small == infinity() ? 1 : 0, large = 1;
  else small *= scale, large *= scale;
  int eighths = small > large * 0.41421356237309503;
  Pair t = (eighths ? sum(small, -large) : Pair{small, 0}) / (eighths ? sum(small, large) : Pair{large, 0});
  T u = t.high * t.high;
  Pair angle = t + t.high * u * polynomial(u, {
      -0.3333333333333333, 0.19999999999999804, -0.14285714285659748, 0.11111111105147764, -0.09090908753118594,
      0.07692296363979952, -0.066664246872465, 0.05878926715756726, -0.052304374642516874, 0.045515165635903104,
      -0.0345685906686069, 0.01628357235648259});
  if (abs(y) > abs(x)) angle = -angle, eighths = 2 - eighths;
  if (bitcast<i64>(x) < 0) angle = -angle, eighths = 4 - eighths;
  return copysign((pi() * Pair{eighths * 0.25, 0} + angle).high, y);
}

template <class T> OB_CALLED T tan(T x) {
  static const T digits[] = {  // of 2/pi, in base 2^48
      0xa2f9836e4e44, 0x1529fc2757d1, 0xf534ddc0db62, 0x95993c439041, 0xfe5163abdebb, 0xc561b7246e3a, 0x424dd2e00649,
      0x2eea09d1921c, 0xfe1deb1cb129, 0xa73ee88235f5, 0x2ebb4484e99c, 0x7026b45f7e41, 0x3991d6398353, 0x39f49c845f8b,
      0xbdf9283b1ff8, 0x97ffde05980f, 0xef2f118b5a0a, 0x6d1f6d367ecf, 0x27cb09b74f46, 0x3f669e5fea2d, 0x7527bac7ebe5,
      0xf17b3d0739f7, 0x8a5292ea6bfb, 0x5fb11f8d5d08, 0x56033046fc7b};
  if (!(abs(x) > 0x1p-28)) return x;
  if (abs(x) == infinity()) return not_a_number();
  // The digits before these add only whole half turns. Where the sum cancels, it is exact.
  int first = max(0, ((int)(bitcast<i64>(abs(x)) >> 52) - 1076) / 48), quarters = 0;
  T unit = ::ldexp(x, -48 * first);
  Pair rest = {0, 0};  // in quarter turns
  for (int k = first; k < first + 5; k++) {
    Pair term = product(unit *= 0x1p-48, digits[k]);
    rest = rest + (term.high - 2 * rint(term.high / 2));
    T whole = rint(rest.high);
    rest = sum(rest.high - whole, rest.low) + (term.low - 2 * rint(term.low / 2));
    quarters += (int)whole;
  }
  T whole = rint(rest.high);
  Pair angle = sum(rest.high - whole, rest.low) * scaled(pi(), 0.5), half = sine(scaled(angle, 0.5));
  Pair s = sine(angle), c = scaled(half * half, -2) + 1.0;
  bool is_odd = (quarters + (int)whole) % 2;
  return ((is_odd ? -c : s) / (is_odd ? s : c)).high;
}

template <class T> OB_INLINE T atan(T x) { return atan2<T>(x, 1); }

#endif

}  // namespace ob::pairs

namespace ob {

// A function of one argument or two. A library's double is always close enough to round to a float.
#define OB_MATH(name, Working, single, twice) \
  template <class T, class... U> OB_INLINE T name(T x, U... y) { \
    if constexpr (sizeof(T) == 4) return single((Working)x, (Working)y...); \
    else return twice(x, y...); \
  }
#define OB_LIBRARY(name) OB_MATH(name, f32, ::name##f, ::name)
#define OB_WIDENED(name) OB_MATH(name, f64, ::name, ::name)
#define OB_OWN(name, single) OB_MATH(name, f64, single, pairs::name)

OB_LIBRARY(exp) OB_LIBRARY(exp2) OB_LIBRARY(expm1) OB_LIBRARY(log) OB_LIBRARY(log2) OB_LIBRARY(log10) OB_LIBRARY(log1p)
OB_LIBRARY(sin) OB_LIBRARY(cos) OB_LIBRARY(asin) OB_LIBRARY(acos) OB_LIBRARY(sinh) OB_LIBRARY(cosh) OB_LIBRARY(asinh)
OB_LIBRARY(cbrt) OB_LIBRARY(hypot) OB_LIBRARY(fmod) OB_LIBRARY(remainder) OB_LIBRARY(nextafter)
OB_INLINE f32 ldexp(f32 x, f32 n) { return ::ldexpf(x, (int)n); }
OB_INLINE f64 ldexp(f64 x, f64 n) { return ::ldexp(x, (int)n); }

// CUDA counts from the rounded result, so its 4 ulp for acoshf, erfcf, powf and tanf may be 4.5.
OB_WIDENED(acosh) OB_OWN(erfc, ::erfc) OB_OWN(gamma, ::tgamma) OB_OWN(lgamma, pairs::lgamma)
#ifdef OB_LOOSE_LIBRARY
OB_OWN(pow, ::pow) OB_OWN(tan, ::tan) OB_OWN(atan, ::atan) OB_OWN(atan2, ::atan2) OB_OWN(tanh, ::tanh)
OB_OWN(atanh, ::atanh) OB_OWN(erf, ::erf)
#else
OB_WIDENED(pow) OB_WIDENED(tan) OB_LIBRARY(atan) OB_LIBRARY(atan2) OB_LIBRARY(tanh) OB_LIBRARY(atanh) OB_LIBRARY(erf)
#endif

}  // namespace ob
