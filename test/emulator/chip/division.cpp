// The steps of an exact division, and of reducing an angle by pi / 2.
#include "table.h"

namespace {

template <class T> constexpr int STEP = 16 * sizeof(T);

template <class T> bool is_denormal(long double x) {
  return x != 0 && std::abs(x) < std::numeric_limits<T>::min();
}

// `x` is the numerator or the denominator. The flag says that their quotient has been scaled.
template <class T> Flagged<T> scale(T x, T denominator, T numerator) {
  T up = std::ldexp(x, STEP<T>), down = std::ldexp(x, -STEP<T>);
  bool has_tiny_reciprocal = is_denormal<T>(1.0L / denominator);
  bool has_tiny_quotient = is_denormal<T>((long double)numerator / denominator);
  if (numerator == 0 || denominator == 0) return {T(NAN), false};
  if (exponent(numerator) - exponent(denominator) >= (BIAS<T> + 1) * 3 / 4)
    return {x == denominator ? up : x, true};
  if (is_denormal<T>(denominator)) return {up, false};
  // The manual scales up here, which would overflow: the denominator is near the greatest float.
  if (has_tiny_reciprocal && has_tiny_quotient) return {x == denominator ? down : x, true};
  if (has_tiny_reciprocal) return {down, false};
  if (has_tiny_quotient) return {x == numerator ? up : x, true};
  return {exponent(numerator) <= (sizeof(T) == 4 ? 23 : 53) ? up : x, false};
}

// Undoes `scale`, and rounds once, even if the result is denormal.
template <class T> T unscaled_fma(T a, T b, T c, bool is_scaled) {
  T rounded = std::fma(a, b, c);
  if (!is_scaled || !is_finite(rounded)) return rounded;
  // One more bit, on the side of the error, decides a tie.
  T error = std::fma(a, b, c - rounded);
  long double wide = rounded;
  if (error != 0) wide = std::nextafter(wide, error * (long double)INFINITY);
  return std::ldexp(wide, exponent(c) > BIAS<T> ? STEP<T> : -STEP<T>);
}

template <class T> T fix_up(T quotient, T denominator, T numerator) {
  if (numerator != numerator) return quiet(numerator);
  if (denominator != denominator) return quiet(denominator);
  bool is_over = denominator == 0 || !is_finite(numerator);
  bool is_under = numerator == 0 || !is_finite(denominator);
  if (is_over && is_under) return -T(NAN);
  int span = exponent(numerator) - exponent(denominator);
  is_under |= !is_over && span < -BIAS<T> - MANTISSA<T>;
  // The steps before give a NaN where the scaled quotient overflows.
  T magnitude = is_under ? 0 : is_over || !is_finite(quotient) ? INFINITY : std::abs(f64(quotient));
  return is_negative(numerator) != is_negative(denominator) ? -magnitude : magnitude;
}

// The 1,201 bits after the point.
constexpr u64 TWO_OVER_PI[] = {
    0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
    0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
    0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
    0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
    0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B0000};

f64 segment_of_two_over_pi(f64 x, u32 segment) {
  size_t first = 53 * (segment % 32) + std::max(exponent(x) - 1077, 0);
  u64 bits = 0;
  for (size_t at = first; at < first + 53; at++)
    bits =
        2 * bits + (at / 64 < std::size(TWO_OVER_PI) && TWO_OVER_PI[at / 64] >> (63 - at % 64) & 1);
  return std::ldexp(f64(bits), (exponent(x) >= 1968 ? 128 : 0) - 53 - int(first));
}

template <class T> void define_type(Table &t, const char *type) {
  t.arithmetic("v_div_fixup_#", [](T q, T d, T n) { return fix_up(q, d, n); }, type);
  if constexpr (sizeof(T) > 2) {
    t.arithmetic("v_div_scale_#", [](T x, T d, T n) { return scale(x, d, n); }, type);
    t.arithmetic(
        "v_div_fmas_#", [](T a, T b, T c, bool on) { return unscaled_fma(a, b, c, on); }, type);
  }
}

}  // namespace

void define_division(Table &t) {
  define_type<f16>(t, "f16"), define_type<f32>(t, "f32"), define_type<f64>(t, "f64");
  t.arithmetic("v_trig_preop_f64", [](f64 x, u32 n) { return segment_of_two_over_pi(x, n); });
}
