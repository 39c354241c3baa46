// Conversions from and to fp8, bf8 and fp4.
#include "table.h"

f32 Minifloat::decode(u32 code) const {
  u32 sign = 1 << (bits - 1), magnitude = code & (sign - 1), infinity = sign - (1 << mantissa);
  int power = magnitude >> mantissa, fraction = magnitude & ones(mantissa);
  f32 value =
      std::ldexp(f32(fraction + (power ? 1 << mantissa : 0)), std::max(power, 1) - bias - mantissa);
  if (specials == ieee && magnitude >= infinity) value = magnitude == infinity ? INFINITY : NAN;
  if (specials == only_nan && magnitude == sign - 1) value = NAN;
  if (specials == fnuz && code & sign && !magnitude) value = NAN;
  return code & sign ? -value : value;
}

u32 Minifloat::encode(f64 x) const {
  u32 top = 1 << (bits - 1), sign = is_negative(x) ? top : 0;
  u32 nan = specials == fnuz ? top : sign | (top - 1);
  if (x != x) return nan;
  int power = std::clamp(std::ilogb(x), 1 - bias, 2 * bias);
  f64 steps = std::nearbyint(std::ldexp(std::abs(x), mantissa - power));
  f64 magnitude = ((power + bias - 1) << mantissa) + steps;
  if (specials == ieee) return sign | u32(std::min<f64>(magnitude, top - (1 << mantissa)));
  if (magnitude >= top) return nan;
  return specials == fnuz && !magnitude ? 0 : sign | u32(magnitude);
}

namespace {

// What a name such as v_cvt_scalef32_pk_f32_fp8 says.
struct Conversion {
  bool is_scaled;
  int count;
  std::string to, from;
};

const Minifloat *minifloat(const Chip &chip, const std::string &name) {
  return name == "fp8" ? &chip.fp8() : name == "bf8" ? &chip.bf8() : name == "fp4" ? &E2M1 : 0;
}

// Only the scale's exponent counts.
f64 scale_of(u64 bits) {
  int power = exponent(as<f32>(bits));
  return power == 255 ? NAN : std::ldexp(1.0, power - 127);
}

Operand scale_operand(const Conversion &kind, const Instruction &in) {
  return kind.is_scaled ? in.operands.back() : Operand{.kind = Operand::real, .fraction = 1};
}

Step widen(const Conversion &kind, const Minifloat &format, Instruction &in) {
  int width = kind.count * format.bits, bits = kind.to == "f32" ? 32 : 16;
  u32 upper = in.bits("op_sel"), place = (upper & 3) + in.number("byte_sel");
  std::string sdwa = in.text("src0_sel", "DWORD");
  if (sdwa != "DWORD") place = sdwa.back() - '0';
  Operand source = in.operands.at(1), destination = in.operands[0];
  if (source.width == 32) source = source.field(width * place, width);
  if (kind.count * bits == 16) destination = destination.half(upper >> 2 & 1);
  return [=, &format, scale = scale_operand(kind, in), is_brain = kind.to == "bf16"](Wave &wave) {
    Lanes codes, scales, results{};
    wave.read(source, WORD, codes), wave.read(scale, WORD, scales);
    for (int lane = 0; lane < wave.lanes; lane++) {
      for (int at = 0; at < kind.count; at++) {
        f32 x = format.decode(codes[lane] >> at * format.bits) * scale_of(scales[lane]);
        u64 result = bits == 32 ? bits_of(x) : is_brain ? to_bf16(x) : bits_of(f16(x));
        results[lane] |= result << at * bits;
      }
    }
    wave.write(destination, WORD, results, wave.exec());
  };
}

Step narrow_pair(const Conversion &kind, const Minifloat &format, Instruction &in) {
  if (kind.count != 2 || format.bits != 8) unknown("instruction");
  bool is_single = kind.from == "f32", is_brain = kind.from == "bf16";
  std::array sources{in.operands.at(1), in.operands.at(1 + is_single)};
  if (!is_single) sources = {sources[0].half(0), sources[0].half(1)};
  Operand destination = in.operands[0];
  bool is_upper = in.bits("op_sel");
  if (destination.width == 32) destination = destination.half(is_upper);
  return [=, &format, scale = scale_operand(kind, in)](Wave &wave) {
    Lanes values, scales, results{};
    wave.read(scale, WORD, scales);
    for (int at = 0; at < 2; at++) {
      wave.read(sources[at], {'f', is_single ? 32 : 16}, values);
      for (int lane = 0; lane < wave.lanes; lane++) {
        u64 bits = values[lane];
        f32 x = is_single ? as<f32>(bits) : is_brain ? from_bf16(bits) : f32(as<f16>(bits));
        results[lane] |= format.encode(x / scale_of(scales[lane])) << 8 * at;
      }
    }
    wave.write(destination, WORD, results, wave.exec());
  };
}

Step convert(const Chip &chip, Instruction &in) {
  std::vector<std::string> words = split(in.name, '_');
  size_t count = words.size();
  Conversion kind{words[2] == "scalef32", words[count - 3] == "pk" ? 2 : 1, words[count - 2],
                  words[count - 1]};
  if (count != 3u + kind.is_scaled + kind.count) unknown("instruction");
  if (auto format = minifloat(chip, kind.from)) return widen(kind, *format, in);
  if (auto format = minifloat(chip, kind.to)) return narrow_pair(kind, *format, in);
  unknown("instruction");
}

}  // namespace

void define_minifloats(Table &t) {
  t.define("v_cvt_*", [&t](Instruction &in) { return convert(t.chip, in); });
}
