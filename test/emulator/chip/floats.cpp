// Arithmetic on floats, in the mode that compilers set: to nearest, with denormals, and IEEE.
#include <numbers>

#include "table.h"

namespace {

// The type that the host computes in. It is wide enough that rounding twice does no harm.
template <class T> using Wide = std::conditional_t<sizeof(T) == 2, f32, T>;

template <class T> T fused(T a, T b, T c) {
  if constexpr (sizeof(T) == 2)
    return f64(a) * f64(b) + f64(c);
  else
    return std::fma(a, b, c);
}

// What a NaN does to a minimum or a maximum.
enum Nan { loses_if_quiet, loses, wins };

template <class T, Nan nan, bool is_max> T extremum(T a, T b) {
  bool takes_nan = nan == wins || (nan == loses_if_quiet && (is_signaling(a) || is_signaling(b)));
  if (a != a) return takes_nan || b != b ? quiet(a) : b;
  if (b != b) return takes_nan ? quiet(b) : a;
  bool is_less = a == b ? is_negative(a) : a < b;
  return is_less != is_max ? a : b;
}

template <class T, Nan nan>
void define_extrema(Table &t, std::string min, std::string max, const char *type) {
  static constexpr auto least = extremum<T, nan, false>, most = extremum<T, nan, true>;
  t.arithmetic("v_" + min + "_# s_" + min + "_#", [](T a, T b) { return least(a, b); }, type);
  t.arithmetic("v_" + max + "_# s_" + max + "_#", [](T a, T b) { return most(a, b); }, type);
  t.arithmetic("v_" + min + "3_#", [](T a, T b, T c) { return least(least(a, b), c); }, type);
  t.arithmetic("v_" + max + "3_#", [](T a, T b, T c) { return most(most(a, b), c); }, type);
  t.arithmetic("v_" + min + max + "_#", [](T a, T b, T c) { return most(least(a, b), c); }, type);
  t.arithmetic("v_" + max + min + "_#", [](T a, T b, T c) { return least(most(a, b), c); }, type);
  if (nan == wins) return;
  t.arithmetic(
      "v_med3_#",
      [](T a, T b, T c) {
        if (a != a || b != b || c != c) return least(least(a, b), c);
        return most(least(a, b), least(most(a, b), c));
      },
      type);
}

// The hardware's are good to one ulp. These are rounded correctly. Those of f32 have no denormals.
template <class T> T transcendental(T x, f64 (*function)(f64)) {
  if constexpr (sizeof(T) == 4)
    return flushed(T(function(flushed(x))));
  else
    return function(x);
}

f64 sine_of_turns(f64 turns) {
  f64 rest = std::remainder(turns, 1);
  if (std::abs(rest) > 0.25) rest = std::copysign(0.5, rest) - rest;
  return std::sin(2 * std::numbers::pi * rest);
}

template <class T> void define_transcendentals(Table &t, const char *type) {
  t.arithmetic("v_exp_# v_s_exp_#", [](T x) { return transcendental(x, exp2); }, type);
  t.arithmetic("v_log_# v_s_log_#", [](T x) { return transcendental(x, log2); }, type);
  t.arithmetic("v_sqrt_# v_s_sqrt_#", [](T x) { return transcendental(x, sqrt); }, type);
  t.arithmetic(
      "v_rcp_# v_rcp_iflag_# v_s_rcp_#",
      [](T x) { return transcendental(x, [](f64 y) { return 1 / y; }); }, type);
  t.arithmetic(
      "v_rsq_# v_s_rsq_#", [](T x) { return transcendental(x, [](f64 y) { return 1 / sqrt(y); }); },
      type);
  t.arithmetic("v_sin_#", [](T x) -> T { return sine_of_turns(x); }, type);
  t.arithmetic(
      "v_cos_#", [](T x) -> T { return sine_of_turns(0.25 - std::abs(remainder(f64(x), 1))); },
      type);
}

template <class T> void define_parts(Table &t, const char *type) {
  using W = Wide<T>;
  using Exponent = std::conditional_t<sizeof(T) == 2, i16, i32>;
  t.arithmetic("v_floor_# s_floor_#", [](T x) -> T { return std::floor(W(x)); }, type);
  t.arithmetic("v_ceil_# s_ceil_#", [](T x) -> T { return std::ceil(W(x)); }, type);
  t.arithmetic("v_trunc_# s_trunc_#", [](T x) -> T { return std::trunc(W(x)); }, type);
  t.arithmetic("v_rndne_# s_rndne_#", [](T x) -> T { return std::nearbyint(W(x)); }, type);
  t.arithmetic(
      "v_fract_#",
      [](T x) {
        T fraction = W(x) - std::floor(W(x));
        return fraction == 1 ? as<T>(bits_of(fraction) - 1) : fraction;
      },
      type);
  t.arithmetic("v_ldexp_#", [](T x, Exponent n) -> T { return std::ldexp(W(x), n); }, type);
  t.arithmetic(
      "v_frexp_mant_#",
      [](T x) -> T {
        int unused;
        return std::frexp(W(x), &unused);
      },
      type);
  t.arithmetic(
      "v_frexp_exp_i16_# v_frexp_exp_i32_#",
      [](T x) -> Exponent { return is_finite(x) && x != 0 ? std::ilogb(W(x)) + 1 : 0; }, type);
}

template <class T> void define_type(Table &t, const char *type) {
  t.arithmetic("v_add_# s_add_#", [](T a, T b) -> T { return a + b; }, type);
  t.arithmetic("v_sub_# s_sub_#", [](T a, T b) -> T { return a - b; }, type);
  t.arithmetic("v_subrev_#", [](T a, T b) -> T { return b - a; }, type);
  t.arithmetic("v_mul_# s_mul_#", [](T a, T b) -> T { return a * b; }, type);
  t.arithmetic(
      "v_fma_# v_fmac_# v_fmaak_# v_fmamk_# v_fma_legacy_# s_fmac_# s_fmaak_# s_fmamk_#",
      [](T a, T b, T c) { return fused(a, b, c); }, type);
  define_extrema<T, loses_if_quiet>(t, "min", "max", type);
  define_extrema<T, loses>(t, "min", "max", ("num_" + std::string(type)).c_str());
  define_extrema<T, wins>(t, "minimum", "maximum", type);
  define_transcendentals<T>(t, type), define_parts<T>(t, type);
}

}  // namespace

void define_floats(Table &t) {
  define_type<f16>(t, "f16"), define_type<f32>(t, "f32"), define_type<f64>(t, "f64");
  // It rounds twice, and has no denormals.
  t.arithmetic("v_mad_f32 v_mac_f32 v_madak_f32 v_madmk_f32", [](f32 a, f32 b, f32 c) {
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c));
  });
}
