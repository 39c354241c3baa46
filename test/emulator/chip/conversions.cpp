// Conversions between integers and floats of 16 bits and more.
#include "table.h"

namespace {

template <class To, class From> void define_conversion(Table &t, const char *types) {
  t.arithmetic(
      "v_cvt_# s_cvt_#",
      [](From x) -> To {
        if constexpr (std::is_integral_v<To>)
          return saturated<To>(x);
        else
          return x;
      },
      types);
}

u16 towards_zero(f32 x) {
  f16 nearest = x;
  return bits_of(nearest) - (std::abs(f32(nearest)) > std::abs(x));
}

template <class Half, class T> u32 saturated_pair(T low, T high) {
  return halves(saturated<Half>(low), saturated<Half>(high));
}

template <class Byte> u16 shifted_pair(i32 low, i32 high, u32 by) {
  return u8(saturated<Byte>(low >> by % 32)) | saturated<Byte>(high >> by % 32) << 8;
}

void define_pairs(Table &t) {
  t.arithmetic("v_pack_b32_f16", [](f16 a, f16 b) { return halves(bits_of(a), bits_of(b)); });
  t.arithmetic("v_cvt_pk_f16_f32",
               [](f32 a, f32 b) { return halves(bits_of(f16(a)), bits_of(f16(b))); });
  t.arithmetic("v_cvt_pk_bf16_f32", [](f32 a, f32 b) { return halves(to_bf16(a), to_bf16(b)); });
  t.arithmetic("v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32 s_cvt_pk_rtz_f16_f32",
               [](f32 a, f32 b) { return halves(towards_zero(a), towards_zero(b)); });
  t.arithmetic("v_cvt_pk_u16_u32", [](u32 a, u32 b) { return saturated_pair<u16>(a, b); });
  t.arithmetic("v_cvt_pk_i16_i32", [](i32 a, i32 b) { return saturated_pair<i16>(a, b); });
  t.arithmetic("v_cvt_pk_u16_f32", [](f32 a, f32 b) { return saturated_pair<u16>(a, b); });
  t.arithmetic("v_cvt_pk_i16_f32", [](f32 a, f32 b) { return saturated_pair<i16>(a, b); });
  t.arithmetic("v_ashr_pk_i8_i32", [](i32 a, i32 b, u32 by) { return shifted_pair<i8>(a, b, by); });
  t.arithmetic("v_ashr_pk_u8_i32", [](i32 a, i32 b, u32 by) { return shifted_pair<u8>(a, b, by); });
}

}  // namespace

void define_conversions(Table &t) {
  define_conversion<f16, f32>(t, "f16_f32"), define_conversion<f32, f16>(t, "f32_f16");
  define_conversion<f32, f64>(t, "f32_f64"), define_conversion<f64, f32>(t, "f64_f32");
  define_conversion<f16, i16>(t, "f16_i16"), define_conversion<i16, f16>(t, "i16_f16");
  define_conversion<f16, u16>(t, "f16_u16"), define_conversion<u16, f16>(t, "u16_f16");
  define_conversion<f32, i32>(t, "f32_i32"), define_conversion<i32, f32>(t, "i32_f32");
  define_conversion<f32, u32>(t, "f32_u32"), define_conversion<u32, f32>(t, "u32_f32");
  define_conversion<f64, i32>(t, "f64_i32"), define_conversion<i32, f64>(t, "i32_f64");
  define_conversion<f64, u32>(t, "f64_u32"), define_conversion<u32, f64>(t, "u32_f64");
  t.arithmetic("v_cvt_i32_i16", [](i16 x) -> i32 { return x; });
  t.arithmetic("v_cvt_u32_u16", [](u16 x) -> u32 { return x; });
  t.arithmetic("v_cvt_f32_bf16", [](u16 x) { return from_bf16(x); });
  t.arithmetic("s_cvt_hi_f32_f16", [](u32 x) -> f32 { return as<f16>(x >> 16); });
  t.arithmetic("v_cvt_f32_ubyte0", [](u32 x) -> f32 { return u8(x); });
  t.arithmetic("v_cvt_f32_ubyte1", [](u32 x) -> f32 { return u8(x >> 8); });
  t.arithmetic("v_cvt_f32_ubyte2", [](u32 x) -> f32 { return u8(x >> 16); });
  t.arithmetic("v_cvt_f32_ubyte3", [](u32 x) -> f32 { return u8(x >> 24); });
  t.arithmetic("v_cvt_flr_i32_f32 v_cvt_floor_i32_f32",
               [](f32 x) { return saturated<i32>(std::floor(x)); });
  define_pairs(t);
}
