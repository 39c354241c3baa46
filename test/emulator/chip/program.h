// A code object's instructions, each decoded once.
#pragma once

#include "table.h"

class Program {
 public:
  // `listing` is what llvm-objdump prints.
  Program(const std::string &chip, std::string listing);

  // Runs at most so many instructions, and returns how many.
  u64 run(Wave &wave, u64 most) const;

  const Table &table;
  // One more than the last that any operand names, among the plain and the accumulation registers.
  int vector_registers[2] = {1, 0};

 private:
  struct Entry {
    Step step;
    u64 next;
    std::string_view text;
  };

  Step decode(std::string_view text, u64 next, u32 encoding);

  const std::string listing;
  std::vector<Entry> entries;
  // The entry that starts at each word of the image, counted from 1.
  std::vector<u32> starts;
};
