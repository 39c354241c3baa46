// The accesses that a wave has started, and has not yet waited for.
#pragma once

#include <deque>
#include <functional>

#include "instruction.h"

// vmcnt, lgkmcnt and vscnt. RDNA 4 calls them loadcnt, dscnt and storecnt, and adds kmcnt.
enum Counter { VM, LGKM, VS, KM, COUNTERS };

// An access happens at once. Its destination then stays busy until a wait is sure to cover it.
class Counters {
 public:
  // Scalar loads return in any order, so only a wait for zero covers them.
  void start(Counter counter, const Operand &destination = {}, bool is_ordered = true,
             std::function<void()> finish = {});
  void wait(Counter counter, size_t left);
  void clear();

  void check(const Operand &operand, const char *use) const {
    auto [first, end] = slots(operand);
    for (int slot = first; slot < end; slot++)
      if (busy[slot]) report(slot, use);
  }

 private:
  struct Access {
    std::pair<int, int> slots;
    bool is_ordered;
    std::function<void()> finish;
  };

  // A slot is half of a register, as a load may fill only that.
  static std::pair<int, int> slots(const Operand &of) {
    if (of.kind != Operand::scalar && of.kind != Operand::vector) return {};
    int first = 2 * (of.first + (of.kind == Operand::vector) * SCALAR_REGISTERS);
    if (of.width == 32) return {first, first + 2 * of.count};
    return {first + of.offset / 16, first + of.offset / 16 + 1};
  }
  [[noreturn]] static void report(int slot, const char *use);

  std::deque<Access> queues[COUNTERS];
  std::array<u16, 2 * (SCALAR_REGISTERS + VECTOR_REGISTERS)> busy{};
};
