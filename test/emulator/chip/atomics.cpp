#include "access.h"

namespace {

using Update = u64 (*)(u64 old, u64 data);

template <class T> u64 add(u64 a, u64 b) { return bits_of(T(as<T>(a) + as<T>(b))); }

// A NaN loses, and -0 is less than 0.
template <class T, bool is_max> u64 extremum(u64 old, u64 data) {
  T a = as<T>(old), b = as<T>(data);
  bool is_less = a == b ? is_negative(a) : a < b;
  return a != a || (b == b && is_less == is_max) ? data : old;
}

u64 add_halves(u64 a, u64 b) { return halves(add<f16>(a, b), add<f16>(a >> 16, b >> 16)); }

u64 add_brains(u64 a, u64 b) {
  return halves(to_bf16(from_bf16(a) + from_bf16(b)),
                to_bf16(from_bf16(a >> 16) + from_bf16(b >> 16)));
}

const std::map<std::string, Update> UPDATES{
    {"swap", [](u64, u64 b) { return b; }},
    {"add", add<u64>},
    {"sub", [](u64 a, u64 b) { return a - b; }},
    {"and", [](u64 a, u64 b) { return a & b; }},
    {"or", [](u64 a, u64 b) { return a | b; }},
    {"xor", [](u64 a, u64 b) { return a ^ b; }},
    {"add_f32", add<f32>},
    {"add_f64", add<f64>},
    {"pk_add_f16", add_halves},
    {"pk_add_bf16", add_brains},
    {"min_u32", extremum<u32, false>},
    {"max_u32", extremum<u32, true>},
    {"min_i32", extremum<i32, false>},
    {"max_i32", extremum<i32, true>},
    {"min_f32", extremum<f32, false>},
    {"max_f32", extremum<f32, true>},
    {"min_u64", extremum<u64, false>},
    {"max_u64", extremum<u64, true>},
    {"min_i64", extremum<i64, false>},
    {"max_i64", extremum<i64, true>},
    {"min_f64", extremum<f64, false>},
    {"max_f64", extremum<f64, true>},
};

}  // namespace

Atomic::Atomic(const std::string &suffix) {
  size = suffix.ends_with("64") || suffix.ends_with("x2") ? 8 : 4;
  std::vector<std::string> words = split(suffix, '_');
  std::string kind = words[0], bits = std::to_string(8 * size);
  compares = kind.starts_with("cmp");
  if (compares || kind == "wrxchg" || kind == "storexchg") kind = "swap";
  if (kind == "smin" || kind == "smax")
    kind = kind.substr(1) + "_i" + bits;
  else if (kind == "umin" || kind == "umax")
    kind = kind.substr(1) + "_u" + bits;
  else if (kind == "pk")
    kind = "pk_add_" + words.back();
  else if (kind == "min" || kind == "max" || (words.size() > 1 && words.back()[0] == 'f'))
    kind += "_" + words.back();
  if (!UPDATES.contains(kind)) unknown("instruction");
  update = UPDATES.at(kind);
}

void Atomic::apply(Wave &wave, const Operand &to, const Operand &data, const Operand &compared,
                   const Places &places) const {
  Lanes values, expected;
  Type type{'u', 8 * size};
  wave.read(data, type, values), wave.read(compared, type, expected);
  for_each_lane(wave.exec(), [&](int lane) {
    u64 old = 0;
    if (u8 *place = places[lane]) {
      memcpy(&old, place, size);
      u64 next = compares && old != expected[lane] ? old : update(old, values[lane]);
      memcpy(place, &next, size);
    }
    for (int index = 0; to.kind == Operand::vector && index < size / 4; index++)
      wave.v[to.first + index][lane] = old >> 32 * index;
  });
}
