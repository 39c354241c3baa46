// A wavefront's state, and the ways that operands are read and written.
#pragma once

#include "counters.h"
#include "memory.h"

using Register = std::array<u32, MAX_LANES>;

struct Wave {
  // It pauses to let others run, and waits at a barrier.
  enum State { running, paused, waiting, ended } state;
  int lanes;
  // The next instruction's address in the image, and the image's in memory.
  u64 pc, base;
  bool scc;
  // How many barriers it has signalled.
  u64 arrivals;
  std::array<u32, SCALAR_REGISTERS> s;
  alignas(64) std::array<Register, VECTOR_REGISTERS> v;
  Counters counters;
  Memory *memory;
  Segment lds;
  std::vector<u8> private_memory;

  u64 exec() const { return (s[EXEC] | u64(s[EXEC + 1]) << 32) & ones(lanes); }
  Operand mask_register(int first) const { return scalar_register(first, lanes / 32); }
  Segment scratch(int lane);

  // Of any operand but a vector register.
  u64 read_scalar(const Operand &from, Type type) const;
  void write_scalar(const Operand &to, u64 value);

  void read(const Operand &from, Type type, Lanes &values) const;
  // In the lanes of `mask`. A lane mask is written whole, with zeros for the others.
  void write(const Operand &to, Type type, const Lanes &values, u64 mask);

  // The registers themselves, for the instructions that ignore EXEC or move many.
  Register *registers(const Operand &operand, const char *use = "read") {
    counters.check(operand, use);
    return &v[operand.first];
  }
};

template <class Body> void for_each_lane(u64 mask, Body body) {
  for (; mask; mask &= mask - 1) body(std::countr_zero(mask));
}
