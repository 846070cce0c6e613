// Elementary functions on vectors, within 4 ulp for every finite argument, with or without fused multiply-add.
// A lane's result never depends on its neighbours.
namespace ob {

template <class V> constexpr bool is_double = sizeof(Lane<V>) == 8;
template <class V> constexpr Lane<V> pick(f64 single, f64 twice) { return is_double<V> ? twice : single; }
template <class V> constexpr int FRACTION_BITS = is_double<V> ? 52 : 23;
template <class V> constexpr int BIAS = is_double<V> ? 1023 : 127;
// Adding this rounds a number to an integer, and leaves that integer in the low bits.
template <class V> constexpr Lane<V> ROUNDER = pick<V>(0x1.8p23, 0x1.8p52);
template <class V> constexpr Lane<V> LN2_HIGH = pick<V>(0x1.62e4p-1, 0x1.62e42ffp-1);
template <class V> constexpr Lane<V> LN2_LOW = pick<V>(0x1.7f7d1cp-20, -0x1.718432a1b0e26p-35);
constexpr f64 LN2 = 0.6931471805599453, LOG2E = 1.4426950408889634;

constexpr f64 factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
constexpr f64 exp_term(int k) { return 1 / factorial(k + 2); }                      // (e^r - 1 - r) / r^2
constexpr f64 sin_term(int k) { return (k % 2 ? 1 : -1) / factorial(2 * k + 3); }   // (sin r - r) / r^3, in r^2
constexpr f64 cos_term(int k) { return (k % 2 ? 1 : -1) / factorial(2 * k + 2); }   // (cos r - 1) / r^2, in r^2
constexpr f64 log_term(int k) { return 2.0 / (2 * k + 3); }                         // (2 atanh s - 2s) / s^3, in s^2
// For doubles, Chebyshev fits of the last three need fewer terms: |r| is up to pi/4, and |s| up to 3 - sqrt(8).
constexpr f64 SIN_DOUBLE[] = {-0.16666666666666666,  0.008333333333330946,    -0.0001984126983675497,
                              2.755731610068303e-06, -2.5051131455427946e-08, 1.591810123027412e-10};
constexpr f64 COS_DOUBLE[] = {-0.5, 0.04166666666666664, -0.0013888888888880767, 2.480158729368715e-05,
                              -2.755731556415141e-07, 2.0875886390883725e-09, -1.1367978191553177e-11};
constexpr f64 LOG_DOUBLE[] = {0.666666666666667,   0.39999999999899444, 0.2857142862600327, 0.22222211130259878,
                              0.18182889455674947, 0.15331710618210773, 0.14616585424888623};
template <class V> constexpr f64 sin_fit(int k) { return is_double<V> ? SIN_DOUBLE[k] : sin_term(k); }
template <class V> constexpr f64 cos_fit(int k) { return is_double<V> ? COS_DOUBLE[k] : cos_term(k); }
template <class V> constexpr f64 log_fit(int k) { return is_double<V> ? LOG_DOUBLE[k] : log_term(k); }
// Chebyshev fits of (atan t - t) / t^3, in t^2, for |t| up to tan(pi/8).
constexpr f64 ATAN_SINGLE[] = {-0.3333333176000804, 0.19999540216937534, -0.1426394635791234, 0.10743631627144574,
                               -0.06451597258952992};
constexpr f64 ATAN_DOUBLE[] = {-0.3333333333333333,  0.19999999999995513, -0.1428571428466518,  0.11111111015146714,
                               -0.0909090457366906,  0.07692183087342026, -0.06664509989818045, 0.058581362519061465,
                               -0.05085383488842831, 0.03922974453661223, -0.019174543572021332};
template <class V> constexpr f64 atan_term(int k) { return (is_double<V> ? ATAN_DOUBLE : ATAN_SINGLE)[k]; }

// The first `single` or `twice` terms of a series. Even and odd terms run side by side, which halves the latency.
template <f64 term(int), int k, int n, class V> OB_INLINE V every_other_term(V square) {
  constexpr Lane<V> coefficient = term(k);
  if constexpr (k + 2 >= n) return splat<V>(coefficient);
  else return every_other_term<term, k + 2, n>(square) * square + coefficient;
}
template <f64 term(int), int single, int twice, class V> OB_INLINE V series(V x) {
  constexpr int n = is_double<V> ? twice : single;
  return every_other_term<term, 1, n>(x * x) * x + every_other_term<term, 0, n>(x * x);
}

template <class V> OB_INLINE V nearest(V x) { return (x + ROUNDER<V>) - ROUNDER<V>; }
template <class V> OB_INLINE V two_to(V k) { return (V)((Mask<V>)(k + (ROUNDER<V> + BIAS<V>)) << FRACTION_BITS<V>); }
template <class V> OB_INLINE V clamp(V x, Lane<V> low, Lane<V> high) {
  return min(max(x, splat<V>(low)), splat<V>(high));
}

u32 unsigned_like(f32);
u64 unsigned_like(f64);

// (1 + rest) 2^k, in two steps, so that the result may be subnormal or infinite.
template <class V> OB_INLINE V times_two_to(V rest, V k) {
#if defined(__AVX512F__) && !defined(__clang__)
  if constexpr (sizeof(V) == 64) {
    V scaled;
    if constexpr (is_double<V>) asm("vscalefpd %2, %1, %0" : "=v"(scaled) : "v"(rest + 1), "v"(k));
    else asm("vscalefps %2, %1, %0" : "=v"(scaled) : "v"(rest + 1), "v"(k));
    return scaled;
  }
#endif
  using U = Vector<decltype(unsigned_like(Lane<V>())), lanes<V>>;
  U twice_biased = (U)(k + (ROUNDER<V> + 2 * BIAS<V>)), half = twice_biased >> 1 << FRACTION_BITS<V>;
  return (rest * (V)half + (V)half) * (V)((twice_biased << FRACTION_BITS<V>) - half);
}

template <class V> OB_INLINE V small_expm1(V r) { return r * r * series<exp_term, 6, 12>(r) + r; }  // |r| < ln 2 / 2

// e^x = 2^k (1 + the result).
template <class V> OB_INLINE V reduced_exp(V x, V& k) {
  k = nearest(x * Lane<V>(LOG2E));
  return small_expm1((x - k * LN2_HIGH<V>) - k * LN2_LOW<V>);
}

template <class V> OB_INLINE V exp(V x) {
  V k, rest = reduced_exp(clamp(x, pick<V>(-110, -760), pick<V>(90, 720)), k);
  return times_two_to(rest, k);
}

template <class V> OB_INLINE V exp2(V x) {
  x = clamp(x, pick<V>(-160, -1100), pick<V>(130, 1030));
  V k = nearest(x);
  return times_two_to(small_expm1((x - k) * Lane<V>(LN2)), k);
}

template <class V> OB_INLINE V expm1(V x) {
  V k, rest = reduced_exp(clamp(x, -50, pick<V>(88.9, 709.9)), k);
  V half = two_to(k - 1);
  return x == 0 ? x : k == 0 ? rest : (half * rest + (half - Lane<V>(0.5))) * 2;
}

// x = 2^exponent (1 + the result), for finite x > 0. The second factor is within sqrt(2) of 1.
template <bool is_normal, class V> OB_INLINE V reduced_fraction(V x, V& exponent) {
  using M = Mask<V>;
  M subnormal = is_normal ? M{} : (M)(x < pick<V>(0x1p-126, 0x1p-1022)), root_half = (M)splat<V>(0.7071067811865476);
  M moved = (M)select(subnormal, x * Lane<V>(0x1p54), x) + ((M)splat<V>(1) - root_half);
  M field = is_double<V> ? (M)((Vector<u64, sizeof(V) / 8>)moved >> 52) : moved >> 23;
  V biased = (V)(field | (M)splat<V>(ROUNDER<V>)) - ROUNDER<V>;
  exponent = biased - select(subnormal, splat<V>(BIAS<V> + 54), splat<V>(BIAS<V>));
  return (V)((moved & ((Lane<M>(1) << FRACTION_BITS<V>) - 1)) + root_half) - 1;
}

// x = 2^exponent e^result, for finite x > 0.
template <bool is_normal = false, class V> OB_INLINE V reduced_log(V x, V& exponent) {
  V f = reduced_fraction<is_normal>(x, exponent), s = f / (f + 2);
  return f - s * (f - s * s * series<log_fit<V>, 4, 7>(s * s));
}

template <class V> OB_INLINE V with_log_limits(V x, V y) {
  V limit = x == 0 ? splat<V>(-INFINITE) : x > 0 ? x : splat<V>(NOT_A_NUMBER);
  return (x > 0) & (x < Lane<V>(INFINITE)) ? y : limit;
}

template <bool is_normal, class V> OB_INLINE V finite_log(V x) {
  V e, rest = reduced_log<is_normal>(x, e);
  return e * LN2_HIGH<V> + (e * LN2_LOW<V> + rest);
}
template <class V> OB_INLINE V log(V x) { return with_log_limits(x, finite_log<false>(x)); }
template <class V> OB_INLINE V normal_log(V x) { return finite_log<true>(x); }

template <class V> OB_INLINE V log2(V x) {
  V e, rest = reduced_log(x, e);
  return with_log_limits(x, rest * Lane<V>(LOG2E) + e);
}

template <class V> OB_INLINE V log10(V x) {
  V e, rest = reduced_log(x, e);
  V low = e * pick<V>(0x1.3509f8p-18, 0x1.9fef311f12b36p-42) + rest * Lane<V>(0.4342944819032518);
  return with_log_limits(x, e * pick<V>(0x1.344p-2, 0x1.34413509f6p-2) + low);
}

template <class V> OB_INLINE V log1p(V x) {
  V u = x + 1, e, rest = reduced_log(u, e);
  return u == 1 ? x : with_log_limits(u, e * LN2_HIGH<V> + (e * LN2_LOW<V> + rest + (x - (u - 1)) / u));
}

// A number of twice the digits, as a sum.
template <class V> struct Pair { V high, low; };

template <class V> OB_INLINE Pair<V> exact_sum(V large, V small) {
  V sum = large + small;
  return {sum, (large - sum) + small};
}

template <class V> OB_INLINE Pair<V> exact_product(V a, V b) {
  V product = rounded_product(a, b);
#if defined(__FMA__) || defined(__aarch64__)
  return {product, fma(a, b, -product)};
#else
  constexpr Lane<Mask<V>> upper_half = is_double<V> ? -(1 << 27) : -(1 << 12);
  V a1 = (V)((Mask<V>)a & upper_half), a2 = a - a1, b1 = (V)((Mask<V>)b & upper_half), b2 = b - b1;
  return {product, (a1 * b1 - product) + a1 * b2 + a2 * b1 + a2 * b2};
#endif
}

constexpr f64 log_tail_term(int k) { return log_term(k + 1); }

// Ten bits more than a lane holds, for finite x > 0: 2 atanh s = 2s + 2s^3/3 in pairs, and the rest plainly.
template <class V> OB_INLINE Pair<V> long_log(V x) {
  V e, f = reduced_fraction<false>(x, e), two_thirds = splat<V>(2.0 / 3);
  Pair<V> d = exact_sum(splat<V>(2), f);
  V inverse = 1 / d.high, s = rounded_product(f, inverse);
  Pair<V> back = exact_product(s, d.high), square = exact_product(s, s), cube = exact_product(square.high, s);
  Pair<V> term = exact_product(cube.high, two_thirds);
  V z = square.high, s_low = ((f - back.high) - back.low - s * d.low) * inverse;
  V rest = term.low + (cube.low + square.low * s) * two_thirds + cube.high * pick<V>(-0x1p-24 / 3, 0x1p-53 / 3);
  rest += (s_low + s_low) * (z * z + z + 1) + e * LN2_LOW<V>;
  Pair<V> first = exact_sum(e * LN2_HIGH<V>, s + s), second = exact_sum(first.high, term.high);
  return exact_sum(second.high, cube.high * z * series<log_tail_term, 4, 10>(z) + (first.low + second.low + rest));
}

// Only the last sum rounds by much, so a power that a lane can hold, such as 10^15, comes out exactly.
template <class V> OB_INLINE V long_exp(Pair<V> x) {
  V near = clamp(x.high, pick<V>(-110, -760), pick<V>(90, 720)), k = nearest(near * Lane<V>(LOG2E));
  Pair<V> r = exact_sum(near - k * LN2_HIGH<V>, (near == x.high ? x.low : V{}) - k * LN2_LOW<V>);
  Pair<V> sum = exact_sum(splat<V>(1), r.high);
  V rest = r.high * r.high * series<exp_term, 7, 13>(r.high) + (r.low * sum.high + sum.low);
  return times_two_to((sum.high + rest) - 1, k);
}

template <class V> OB_INLINE V pow(V x, V y) {
  using T = Lane<V>;
  Pair<V> log = long_log(abs(x)), exponent = exact_product(y, with_log_limits(abs(x), log.high));
  V size = long_exp<V>({exponent.high, y * log.low + exponent.low}), half = y * T(0.5);
  V whole = rint(half) != half ? copysign(size, x) : size;
  V broken = (x < 0) & (x > T(-INFINITE)) ? splat<V>(NOT_A_NUMBER) : size;
  auto is_one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == T(INFINITE)));
  return is_one ? splat<V>(1) : rint(y) == y ? whole : broken;
}

// Fits of erf(x) / x - 1, in x^2, up to 1; and from there of log(erfc x), in x - 1, weighted by erfc x.
constexpr f64 ERF_SINGLE[] = {0.12837916591031914,  -0.376126271113529,    0.11283599889031795, -0.026854432325298334,
                              0.005189511657480354, -0.000802063056511936, 7.8884165180115e-05};
constexpr f64 ERF_DOUBLE[] = {
    0.12837916709551256,    -0.3761263890318355,     0.11283791670945238,    -0.026866170643274023,
    0.005223977607406152,   -0.0008548325988899255,  0.00012055295297563092, -1.4924744239371836e-05,
    1.6447512637369333e-06, -1.6209138668214453e-07, 1.3722820635737679e-08, -7.800907856054577e-10};
constexpr f64 ERFC_SINGLE[] = {-1.8496055164066005, -2.6389668225694636,   -0.8431182489182529, -0.041501075499525364,
                               0.00989161022881176, -0.001826737558465263, 0.0001857361404135577};
constexpr f64 ERFC_DOUBLE[] = {
    -1.8496055099332485,     -2.638967514234726,      -0.8431072563621501,     -0.041561097967325565,
    0.010033824556116469,    -0.001977897249676275,   0.0002373002200585314,   2.6341255511601945e-05,
    -2.7286388940820403e-05, 9.79356978950646e-06,    -2.2562844161947885e-06, 2.9737031369055647e-07,
    7.805545446723568e-09,   -1.3825680326069388e-08, 3.1972447862381977e-09,  -3.62442597395442e-10,
    1.7393615721431058e-11};
template <class V> constexpr f64 erf_term(int k) { return (is_double<V> ? ERF_DOUBLE : ERF_SINGLE)[k]; }
template <class V> constexpr f64 erfc_term(int k) { return (is_double<V> ? ERFC_DOUBLE : ERFC_SINGLE)[k]; }

template <class V> OB_INLINE V erf(V x) {
  V size = abs(x), k, rest = reduced_exp(series<erfc_term<V>, 7, 17>(size - 1), k), scale = two_to(k);
  V large = size >= pick<V>(4, 6) ? splat<V>(1) : 1 - (rest * scale + scale);
  return copysign(size >= 1 ? large : size * series<erf_term<V>, 7, 12>(x * x) + size, x);
}

// A fit of (1 + 2x) exp(x^2) erfc(x) - 1, in (x - 4) / (x + 4), from x = 1/2.
constexpr f64 ERFC_TAIL[] = {
    0.2329951186255525,     -0.13962111684056253,    0.015379652102619166,    0.06809705425469513,
    -0.1010390660362627,    0.09373283499827136,     -0.06633036581338696,    0.03716751553853768,
    -0.01619773404100221,   0.005031969971599235,    -0.0007577734292305736,  -0.00019925668628231047,
    0.0001506224113199895,  -2.4399097113238747e-05, -1.1224509485290038e-05, 5.708937230004636e-06,
    2.992011484165939e-07,  -8.230236181628612e-07,  6.734000863671706e-08,   1.0608598334165835e-07,
    -1.2342331626174369e-08, -1.062761963742751e-08};
constexpr f64 erfc_tail_term(int k) { return ERFC_TAIL[k]; }

template <class V> OB_INLINE V erfc(V x) {
  V size = min(abs(x), splat<V>(28)), rest = series<erfc_tail_term, 22, 22>((size - 4) / (size + 4));
  Pair<V> below = exact_sum(size + size, splat<V>(1));
  V bell = long_exp(exact_product(-size, size)), inverse = 1 / below.high;
  V tail = (bell + bell * (rest - (1 + rest) * below.low * inverse)) / below.high;
  return size < Lane<V>(0.5) ? (1 - x) - x * series<erf_term<V>, 7, 12>(x * x) : x < 0 ? 2 - tail : tail;
}

// A last step of Newton's, with an exact residual, makes the root of a cube exact.
template <class V> OB_INLINE V cbrt(V x) {
  using T = Lane<V>;
  V e, fraction = reduced_fraction<false>(abs(x), e) + 1, logarithm = reduced_log(abs(x), e);
  V thirds = nearest(e * T(1.0 / 3)), left = e - 3 * thirds;
  V root = 1 + small_expm1((logarithm + left * T(LN2)) * T(1.0 / 3));
  Pair<V> square = exact_product(root, root), cube = exact_product(square.high, root);
  root -= ((cube.high - fraction * two_to(left)) + (cube.low + square.low * root)) / (3 * square.high);
  return (x != 0) & (abs(x) < T(INFINITE)) ? copysign(root * two_to(thirds), x) : x;
}

// log(2x) for an x whose square might overflow, and otherwise log(1 + near).
template <class V> OB_INLINE V area(V x, V near) {
  auto is_huge = x > pick<V>(0x1p60, 0x1p500);
  return log1p(is_huge ? x : near) + (is_huge ? splat<V>(LN2) : V{});
}
template <class V> OB_INLINE V asinh(V x) { return copysign(area(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))), x); }
template <class V> OB_INLINE V acosh(V x) {
  return x < 1 ? splat<V>(NOT_A_NUMBER) : area(x, (x - 1) + sqrt((x - 1) * (x + 1)));
}
template <class V> OB_INLINE V atanh(V x) { return copysign(log1p(2 * abs(x) / (1 - abs(x))) * Lane<V>(0.5), x); }

template <class V> __attribute__((cold, noinline)) static V far_sine(V x, int quarter_turns) {
  for (int k = 0; k < lanes<V>; k++) x[k] = quarter_turns ? cos(x[k]) : sin(x[k]);
  return x;
}

// sin(x + quarter_turns pi/2). pi/2 comes in four parts, of which the first three multiply exactly.
template <int quarter_turns, bool is_near = false, class V> OB_INLINE V sine(V x) {
  using M = Mask<V>;
  V shifted = x * Lane<V>(0.6366197723675814) + ROUNDER<V>, k = shifted - ROUNDER<V>;
  V r = x - k * pick<V>(0x1.922p0, 0x1.921fb544p0) - k * pick<V>(-0x1.2afp-18, 0x1.0b4611a6p-34);
  r = r - k * pick<V>(0x1.0b48p-34, 0x1.3198a2ep-69) - k * pick<V>(-0x1.ee59dap-50, 0x1.b839a252049c1p-104);
  V z = r * r, s = r * z * series<sin_fit<V>, 4, 6>(z) + r, c = z * series<cos_fit<V>, 5, 7>(z) + 1;
  M quadrant = (M)shifted + quarter_turns;
  constexpr int top = 8 * sizeof(Lane<V>) - 1;
  V y = (V)((M)select(quadrant << top, c, quarter_turns ? s : x == 0 ? x : s) ^ ((quadrant & 2) << (top - 1)));
  if constexpr (is_near) return y;
  M far = (M)(abs(x) > pick<V>(1500, 1e6));
  return __builtin_expect(any(far), 0) ? select(far, far_sine(x, quarter_turns), y) : y;
}

template <class V> OB_INLINE V sin(V x) { return sine<0>(x); }
template <class V> OB_INLINE V cos(V x) { return sine<1>(x); }
template <class V> OB_INLINE V near_sin(V x) { return sine<0, true>(x); }
template <class V> OB_INLINE V near_cos(V x) { return sine<1, true>(x); }
template <class V> OB_INLINE V tan(V x) { return sin(x) / cos(x); }

template <class V> OB_INLINE V small_atan(V t) { return t * (t * t) * series<atan_term<V>, 5, 11>(t * t) + t; }
template <class V> OB_INLINE V plus_eighths(V angle, V eighths) {
  V low_part = eighths * pick<V>(-0x1.777a5cp-26, 0x1.1a62633145c07p-55) + angle;
  return eighths * pick<V>(0x1.921fb6p-1, 0x1.921fb54442d18p-1) + low_part;
}

// The angle is a whole number of eighth turns, plus or minus the arctangent of something below tan(pi/8).
template <class V> OB_INLINE V atan2(V y, V x) {
  using T = Lane<V>;
  auto steep = abs(y) > abs(x);
  V small = steep ? abs(x) : abs(y), large = steep ? abs(y) : abs(x), one = splat<V>(1);
  if (__builtin_expect(any((large > T(0x1p100)) | (large < T(0x1p-100))), 0)) {
    V scale = large > T(0x1p100) ? one / 4 : large < T(0x1p-100) ? one * T(0x1p60) : one;
    auto are_infinite = (small == T(INFINITE)) & (large == small);
    small = are_infinite ? one : small * scale, large = are_infinite | (large == 0) ? one : large * scale;
  }
  auto wide = small > large * T(0.41421356237309503);
  V t = (wide ? small - large : small) / (wide ? small + large : large);
  V angle = small_atan(t), eighths = wide ? one : V{};
  angle = steep ? -angle : angle, eighths = steep ? 2 - eighths : eighths;
  angle = select((Mask<V>)x, -angle, angle), eighths = select((Mask<V>)x, 4 - eighths, eighths);
  return copysign(plus_eighths(angle, eighths), y);
}

template <class V> OB_INLINE V atan(V x) {
  using T = Lane<V>;
  V size = abs(x), one = splat<V>(1);
  auto wide = size > T(0.41421356237309503), steep = size > T(2.414213562373095);
  V t = (steep ? -one : wide ? size - 1 : size) / (steep ? size : wide ? size + 1 : one);
  return copysign(plus_eighths(small_atan(t), steep ? one + 1 : wide ? one : V{}), x);
}

// Chebyshev fits of (asin s - s) / s^3, in s^2, for s up to 1/2.
constexpr f64 ASIN_SINGLE[] = {0.16666672414795305, 0.07498855072600821, 0.04500138006991017, 0.026554542206161328,
                               0.038085023561092654};
constexpr f64 ASIN_DOUBLE[] = {0.16666666666666669,  0.07499999999998433,  0.04464285714635543,  0.030381944138531247,
                               0.02237217294214989,  0.017352392720869973, 0.013971212973552933, 0.011479177415184906,
                               0.01032281435018578,  0.005457506718640358, 0.01740087944269402,  -0.014851887071247204,
                               0.028757851367421566};
template <class V> constexpr f64 asin_term(int k) { return (is_double<V> ? ASIN_DOUBLE : ASIN_SINGLE)[k]; }

// asin(size) up to 1/2, and from there acos(size), which is twice the asin of the root of (1 - size) / 2.
template <class V> OB_INLINE V reduced_asin(V size) {
  auto large = size > Lane<V>(0.5);
  V z = large ? (1 - size) * Lane<V>(0.5) : size * size, s = large ? sqrt(z) * 2 : size;
  return s * z * series<asin_term<V>, 5, 13>(z) + s;
}
template <class V> OB_INLINE V asin(V x) {
  V angle = reduced_asin(abs(x));
  return copysign(abs(x) > Lane<V>(0.5) ? plus_eighths(-angle, splat<V>(2)) : angle, x);
}
template <class V> OB_INLINE V acos(V x) {
  V angle = copysign(reduced_asin(abs(x)), x);
  auto large = abs(x) > Lane<V>(0.5);
  return plus_eighths(large ? angle : -angle, large ? (x < 0 ? splat<V>(4) : V{}) : splat<V>(2));
}

// e^x / 2, which may be finite where e^x is not.
template <class V> OB_INLINE V half_exp(V x) {
  V k, rest = reduced_exp(min(x, splat<V>(pick<V>(90, 720))), k);
  return times_two_to(rest, k - 1);
}

template <class V> OB_INLINE V sinh(V x) {
  V e = expm1(abs(x));
  return copysign(abs(x) > 25 ? half_exp(abs(x)) : (e + e / (e + 1)) * Lane<V>(0.5), x);
}

template <class V> OB_INLINE V cosh(V x) {
  V half = half_exp(abs(x));
  return half + Lane<V>(0.25) / half;
}

template <class V> OB_INLINE V tanh(V x) {
  V e = expm1(min(abs(x), splat<V>(20)) * 2);
  return copysign(e / (e + 2), x);
}

template <class V> OB_INLINE V hypot(V x, V y) {
  using T = Lane<V>;
  constexpr T big = pick<V>(0x1p60, 0x1p500), shift = pick<V>(0x1p90, 0x1p600);
  V high = max(abs(x), abs(y)), one = splat<V>(1);
  V scale = high > big ? one / shift : high < 1 / big ? one * shift : one;
  V undo = high > big ? one * shift : high < 1 / big ? one / shift : one;
  V length = sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) * undo;
  return (abs(x) == T(INFINITE)) | (abs(y) == T(INFINITE)) ? splat<V>(INFINITE) : length;
}

#define OB_CALLED(name) static constexpr auto called_##name = [](auto... x) __attribute__((noinline)) { return ob::name(x...); };

// Exact. The quotient may have been rounded up to a whole number, and the remainder then has the wrong sign.
template <class V> OB_INLINE V fmod(V x, V y) {
#if defined(__FMA__) || defined(__aarch64__)
  V top = abs(x), bottom = abs(y), quotient = trunc(top / bottom);
  if (!any(~((quotient < pick<V>(0x1p23, 0x1p52)) & (bottom < Lane<V>(INFINITE))))) {
    V rest = fma(-quotient, bottom, top);
    return copysign(rest < 0 ? rest + bottom : rest, x);
  }
#endif
  for (int k = 0; k < lanes<V>; k++) x[k] = fmod(x[k], y[k]);
  return x;
}

// The rest call the C library for each lane. ir/ops.py marks them too, for the report.
OB_LANE_BY_LANE(gamma) OB_LANE_BY_LANE(lgamma)
OB_LANE_BY_LANE(remainder) OB_LANE_BY_LANE(nextafter) OB_LANE_BY_LANE(ldexp)

}  // namespace ob
