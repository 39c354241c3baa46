// An instruction, as LLVM's disassembler writes it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "numbers.h"

// What ends a launch, or keeps a kernel from loading.
struct Fault {
  std::string message;
};
std::string hex(u64 number);

// The places of the named registers among the scalar ones.
constexpr int VCC = 106, TTMP = 108, M0 = 124, EXEC = 126, SCALAR_REGISTERS = 128;
// The accumulation registers come after the other vector registers.
constexpr int ACCUMULATORS = 256, VECTOR_REGISTERS = 512;

struct Operand {
  enum Kind { none, scalar, vector, scc, integer, literal, real } kind = none;
  int first = 0, count = 1;
  i64 value = 0;
  f64 fraction = 0;
  // The bits of the register that count, and whether a write keeps the others.
  int offset = 0, width = 32;
  bool keeps_rest = false;
  bool is_negated = false, is_absolute = false, is_sign_extended = false;

  // One register of a range. A constant stands for each.
  Operand word(int index) const;
  Operand field(int at, int bits) const;
  Operand half(int index) const { return field(16 * index, 16); }
};
inline Operand scalar_register(int first, int count = 1) { return {Operand::scalar, first, count}; }

struct Instruction {
  // Without the suffix that names the encoding.
  std::string name;
  std::vector<Operand> operands;
  // A decoder takes each that it understands. One that is left over is an error.
  std::map<std::string, std::string> modifiers;
  // Where the next instruction starts, and this one's first word.
  u64 next = 0;
  u32 encoding = 0;

  bool flag(const char *modifier);
  std::string text(const char *modifier, const char *otherwise = "");
  i64 number(const char *modifier, i64 otherwise = 0);
  std::vector<int> list(const char *modifier);
  // A list of zeros and ones, with the first as bit 0.
  u32 bits(const char *modifier, u32 otherwise = 0);
  i16 immediate() const { return encoding; }
};

Instruction parse(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
