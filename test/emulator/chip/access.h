// What loads, stores and atomics do, once each lane's place in memory is known.
#pragma once

#include "table.h"

// Null where a buffer's range check fails: such a lane reads zero, and writes nothing.
using Places = std::array<u8 *, MAX_LANES>;

// From the end of a name, such as "dwordx4", "sbyte" or "d16_hi_u8".
struct Transfer {
  explicit Transfer(const std::string &suffix);

  // The part of the registers that it fills or stores.
  Operand part(const Operand &data) const { return half < 0 ? data : data.half(half); }
  // It is for the caller to start a counter.
  void load(Wave &wave, const Operand &to, const Places &places) const;
  void store(Wave &wave, const Operand &from, const Places &places) const;

  int size = 0, half = -1;
  bool is_signed = false;
};

// From the end of a name, such as "add_x2", "max_i32" or "pk_add_bf16".
struct Atomic {
  explicit Atomic(const std::string &suffix);

  // Lane after lane. The destination, if there is one, gets the old values.
  void apply(Wave &wave, const Operand &to, const Operand &data, const Operand &compared,
             const Places &places) const;

  int size;
  u64 (*update)(u64 old, u64 data) = nullptr;
  bool compares;
};
