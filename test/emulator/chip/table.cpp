#include "table.h"

using std::string;

void unknown(const string &what) { throw Fault{"unknown " + what}; }

Table::Table(Chip of) : chip(of) {
  for (auto family :
       {define_comparisons, define_control, define_conversions, define_division, define_floats,
        define_integers, define_lanes, define_lds, define_matrices, define_minifloats,
        define_packed, define_scalar_memory, define_scalars, define_vector_memory})
    family(*this);
}

void Table::define(std::string_view names, Decoder decoder) {
  for (string &name : split(names, ' ')) decoders[name] = decoder;
}

void Table::add(std::string_view names, const Function &function, const char *type) {
  for (string &name : split(names, ' ')) {
    if (size_t at = name.find('#'); at != name.npos) name.replace(at, 1, type);
    functions[name] = function;
  }
}

const Function &Table::function(const string &name) const {
  auto found = functions.find(name);
  if (found == functions.end()) unknown("instruction");
  return found->second;
}

Step Table::decode(Instruction &instruction) const {
  string name = instruction.name;
  // An integer instruction that saturates is a function of its own.
  if (functions.contains(name + "/clamp") && instruction.flag("clamp")) name += "/clamp";
  if (auto found = decoders.find(name); found != decoders.end()) return found->second(instruction);
  if (auto found = functions.find(name); found != functions.end())
    return name[0] == 's' ? scalar_step(found->second, instruction)
                          : vector_step(chip, found->second, instruction);
  for (; !name.empty(); name.pop_back())
    if (auto found = decoders.find(name + "*"); found != decoders.end())
      return found->second(instruction);
  unknown("instruction");
}
