// Data-parallel primitives: an instruction's first source comes from another lane.
#pragma once

#include <optional>

#include "wave.h"

class Dpp {
 public:
  static std::optional<Dpp> of(Instruction &instruction);
  // Moves the values, and returns the lanes that write a result.
  u64 apply(Lanes &values, u64 exec) const;

 private:
  // Negative where a lane has no source.
  std::array<int, MAX_LANES> sources;
  u64 enabled = 0;
  bool pads_with_zero, fetches_inactive;
};
