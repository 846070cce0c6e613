// The elementary functions, from the device's own maths library.
namespace ob {

#define OB_UNARY(name) \
  OB_INLINE f32 name(f32 x) { return ::name##f(x); } \
  OB_INLINE f64 name(f64 x) { return ::name(x); }
OB_UNARY(exp) OB_UNARY(exp2) OB_UNARY(expm1) OB_UNARY(log) OB_UNARY(log2) OB_UNARY(log10) OB_UNARY(log1p)
OB_UNARY(sin) OB_UNARY(cos) OB_UNARY(tan) OB_UNARY(asin) OB_UNARY(acos) OB_UNARY(atan)
OB_UNARY(sinh) OB_UNARY(cosh) OB_UNARY(tanh) OB_UNARY(asinh) OB_UNARY(acosh) OB_UNARY(atanh) OB_UNARY(erf)

// Libraries give these to no better than 4 ulp, so they are computed in a wider type wherever there is one.
#ifdef OB_HAS_LONG_DOUBLE
#define OB_WIDEST(name) ::name##l
#else
#define OB_WIDEST(name) ::name
#endif
#define OB_WIDENED(name, function) \
  OB_INLINE f32 name(f32 x) { return ::function((f64)x); } \
  OB_INLINE f64 name(f64 x) { return OB_WIDEST(function)(x); }
OB_WIDENED(cbrt, cbrt) OB_WIDENED(erfc, erfc) OB_WIDENED(gamma, tgamma) OB_WIDENED(lgamma, lgamma)

#define OB_BINARY(name) \
  OB_INLINE f32 name(f32 x, f32 y) { return ::name##f(x, y); } \
  OB_INLINE f64 name(f64 x, f64 y) { return ::name(x, y); }
OB_BINARY(atan2) OB_BINARY(pow) OB_BINARY(hypot) OB_BINARY(fmod) OB_BINARY(remainder) OB_BINARY(nextafter)
OB_INLINE f32 ldexp(f32 x, f32 n) { return ::ldexpf(x, (int)n); }
OB_INLINE f64 ldexp(f64 x, f64 n) { return ::ldexp(x, (int)n); }

}  // namespace ob
