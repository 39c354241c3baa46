// The memory that a kernel may touch.
#pragma once

#include <algorithm>
#include <span>

#include "instruction.h"

// Fills what nothing has written yet.
constexpr u8 GARBAGE = 0xA5;

struct Allocation {
  u64 start, size;
};

// An address on the card is the same on the host.
class Memory {
 public:
  // The allocations are in the order of their addresses.
  explicit Memory(std::span<const Allocation> allocations) : allocations(allocations) {}

  u8 *at(u64 address, u64 size) {
    if (!holds(address, size)) {
      auto after = std::ranges::upper_bound(allocations, address, {}, &Allocation::start);
      last = after == allocations.begin() ? Allocation{} : after[-1];
      if (!holds(address, size))
        throw Fault{std::to_string(size) + " bytes at " + hex(address) +
                    " are outside every allocation; the one before has " +
                    std::to_string(last.size) + " bytes at " + hex(last.start)};
    }
    return reinterpret_cast<u8 *>(address);
  }

 private:
  bool holds(u64 address, u64 size) const {
    return address - last.start < last.size && address - last.start + size <= last.size;
  }

  std::span<const Allocation> allocations;
  Allocation last{};
};

// In the last word of a buffer descriptor: each lane has its own addresses.
constexpr u32 ADDS_LANE = 1 << 23;

// Memory whose addresses start at 0: a block's LDS, or a lane's scratch.
struct Segment {
  const char *name;
  std::span<u8> bytes;

  u8 *at(u32 address, u64 size) const {
    if (address + size > bytes.size())
      throw Fault{std::to_string(size) + " bytes at " + hex(address) + " are outside the " +
                  std::to_string(bytes.size()) + " of " + name};
    return &bytes[address];
  }
};
