#include "wave.h"

namespace {

// A float constant has the operand's width, but a 16-bit integer gets the low half of an f32.
u64 constant(const Operand &from, Type type) {
  if (from.kind == Operand::real) {
    if (type.bits == 64) return bits_of(from.fraction);
    bool is_half = type.bits == 16 && type.kind == 'f';
    return is_half ? bits_of(f16(from.fraction)) : bits_of(f32(from.fraction));
  }
  if (from.kind != Operand::literal || type.bits < 64 || from.value >> 32) return from.value;
  return type.kind == 'f' ? from.value << 32 : type.kind == 'i' ? i32(from.value) : from.value;
}

bool is_modified(const Operand &from) {
  return from.width < 32 || from.is_absolute || from.is_negated;
}

u64 modified(u64 bits, const Operand &from, Type type) {
  if (from.width < 32) {
    bits = bits >> from.offset & ones(from.width);
    if (from.is_sign_extended) bits = sign_extend(bits, from.width);
  }
  u64 sign = u64(1) << (type.bits - 1);
  return (from.is_absolute ? bits & ~sign : bits) ^ (from.is_negated ? sign : 0);
}

}  // namespace

Segment Wave::scratch(int lane) {
  size_t size = private_memory.size() / lanes;
  return {"scratch memory", std::span(private_memory).subspan(lane * size, size)};
}

u64 Wave::read_scalar(const Operand &from, Type type) const {
  counters.check(from, "read");
  u64 bits = from.kind == Operand::scc ? scc : constant(from, type);
  if (from.kind == Operand::scalar)
    bits = s[from.first] | (from.count > 1 ? u64(s[from.first + 1]) << 32 : 0);
  return modified(bits, from, type);
}

void Wave::write_scalar(const Operand &to, u64 value) {
  if (to.kind == Operand::none) return;
  counters.check(to, "written");
  s[to.first] = value;
  if (to.count > 1) s[to.first + 1] = value >> 32;
}

void Wave::read(const Operand &from, Type type, Lanes &values) const {
  if (from.kind != Operand::vector) {
    u64 bits = read_scalar(from, type);
    if (type.bits > 1) return values.fill(bits);
    for (u64 lane = 0; lane < MAX_LANES; lane++) values[lane] = bits >> lane & 1;
    return;
  }
  counters.check(from, "read");
  const Register *words = &v[from.first];
  for (int lane = 0; lane < MAX_LANES; lane++) values[lane] = words[0][lane];
  if (from.count > 1)
    for (int lane = 0; lane < MAX_LANES; lane++) values[lane] |= u64(words[1][lane]) << 32;
  if (is_modified(from))
    for (u64 &value : values) value = modified(value, from, type);
}

void Wave::write(const Operand &to, Type type, const Lanes &values, u64 mask) {
  if (type.bits == 1) {
    u64 bits = 0;
    for (u64 lane = 0; lane < MAX_LANES; lane++) bits |= values[lane] << lane;
    return write_scalar(to, bits & mask);
  }
  if (to.kind != Operand::vector) return write_scalar(to, values[0]);
  Register *words = registers(to, "written");
  u32 field = ones(to.width) << to.offset, kept = to.keeps_rest ? ~field : 0;
  for (int index = 0, offset = to.offset; index < to.count; index++) {
    for (u64 lane = 0; lane < MAX_LANES; lane++) {
      u32 old = words[index][lane], value = values[lane] >> 32 * index << offset;
      words[index][lane] = mask >> lane & 1 ? (value & field) | (old & kept) : old;
    }
  }
}
