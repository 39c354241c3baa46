// The instructions of one chip, by name. Each family adds its own.
#pragma once

#include <unordered_map>
#include <utility>

#include "wave.h"

struct Chip {
  std::string name;
  // 9 for CDNA, 11 for RDNA 3 and 12 for RDNA 4.
  int generation;

  Counter stores() const { return generation > 9 ? VS : VM; }
  Counter scalar_loads() const { return generation > 11 ? KM : LGKM; }
  const Minifloat &fp8() const { return name == "gfx942" ? E4M3_FNUZ : E4M3; }
  const Minifloat &bf8() const { return name == "gfx942" ? E5M2_FNUZ : E5M2; }
};

// A decoder runs once, as a kernel is loaded, and its step whenever a wave reaches it.
using Step = std::function<void(Wave &)>;
using Decoder = std::function<Step(Instruction &)>;

// A result, and a carry or a condition: a lane's bit in a mask, or SCC.
template <class T> struct Flagged {
  T value;
  bool flag;
};

// What an arithmetic instruction does in each lane, whatever its encoding.
struct Function {
  Type result;
  bool is_flagged;
  std::vector<Type> parameters;
  void (*apply)(const Lanes *arguments, Lanes *results, int lanes);
};
constexpr int MAX_PARAMETERS = 4;

template <class T> struct Result {
  static constexpr Type type = type_of<T>;
  static constexpr bool is_flagged = false;
  static void put(T result, Lanes *results, int lane) { results[0][lane] = bits_of(result); }
};

template <class T> struct Result<Flagged<T>> {
  static constexpr Type type = type_of<T>;
  static constexpr bool is_flagged = true;
  static void put(Flagged<T> result, Lanes *results, int lane) {
    results[0][lane] = bits_of(result.value), results[1][lane] = result.flag;
  }
};

// The lambda's own types say how the operands are read.
template <class Lambda, class R, class... P> Function lift(R (Lambda::*)(P...) const) {
  auto apply = []<size_t... at>(std::index_sequence<at...>) {
    return [](const Lanes *__restrict arguments, Lanes *__restrict results, int lanes) {
      for (int lane = 0; lane < lanes; lane++)
        Result<R>::put(Lambda()(as<P>(arguments[at][lane])...), results, lane);
    };
  }(std::index_sequence_for<P...>());
  return {Result<R>::type, Result<R>::is_flagged, {type_of<P>...}, apply};
}

class Table {
 public:
  explicit Table(Chip chip);
  Step decode(Instruction &instruction) const;
  const Function &function(const std::string &name) const;

  // `names` holds an instruction's names in all generations, with spaces between. "#" in a name
  // stands for `type`. A name that ends with "*" takes whatever starts so and has no other entry.
  void define(std::string_view names, Decoder decoder);
  template <class Lambda> void arithmetic(std::string_view names, Lambda, const char *type = "") {
    add(names, lift(&Lambda::operator()), type);
  }

  const Chip chip;

 private:
  void add(std::string_view names, const Function &function, const char *type);

  std::unordered_map<std::string, Function> functions;
  std::unordered_map<std::string, Decoder> decoders;
};

[[noreturn]] void unknown(const std::string &what);

Step scalar_step(const Function &function, Instruction &instruction);
Step vector_step(const Chip &chip, const Function &function, Instruction &instruction);

void define_comparisons(Table &);
void define_control(Table &);
void define_conversions(Table &);
void define_division(Table &);
void define_floats(Table &);
void define_integers(Table &);
void define_lanes(Table &);
void define_lds(Table &);
void define_matrices(Table &);
void define_minifloats(Table &);
void define_packed(Table &);
void define_scalar_memory(Table &);
void define_scalars(Table &);
void define_vector_memory(Table &);
