// The encodings of the vector ALU: VOP1 to VOP3 and VOPC, with SDWA and DPP.
#include "dpp.h"
#include "table.h"

namespace {

void select_field(Operand &operand, const std::string &selector) {
  if (selector.empty()) return;
  operand.width = selector.starts_with("BYTE") ? 8 : selector.starts_with("WORD") ? 16 : 32;
  operand.offset = operand.width < 32 ? operand.width * (selector.back() - '0') : 0;
}

void apply_sdwa(Instruction &in, Operand &destination, std::vector<Operand> &sources) {
  select_field(sources[0], in.text("src0_sel"));
  if (sources.size() > 1) select_field(sources[1], in.text("src1_sel"));
  select_field(destination, in.text("dst_sel"));
  std::string unused = in.text("dst_unused");
  if (unused == "UNUSED_SEXT") unknown(unused);
  if (!unused.empty()) destination.keeps_rest = unused == "UNUSED_PRESERVE";
}

// On CDNA, the 16-bit instructions that take no op_sel clear the upper half of their result.
bool keeps_upper_half(const Chip &chip, const Instruction &in, const Function &function) {
  if (chip.generation > 9) return true;
  if (in.name.find("legacy") != in.name.npos) return false;
  return function.parameters.size() > 2 || in.name == "v_add_i16" || in.name == "v_sub_i16";
}

void apply_op_sel(u32 upper, const Function &function, Operand &destination,
                  std::vector<Operand> &sources) {
  for (size_t at = 0; at < sources.size(); at++) {
    if (function.parameters[at].bits == 16 && sources[at].width == 32)
      sources[at] = sources[at].half(upper >> at & 1);
    else if (upper >> at & 1 && sources[at].width == 32)
      unknown("op_sel");
  }
  if (upper >> sources.size() && function.result.bits != 16) unknown("op_sel");
  if (upper >> sources.size()) destination = destination.half(1);
}

template <class T> void clamp(Lanes &values) {
  for (u64 &value : values) {
    T x = as<T>(value);
    value = bits_of(x > 1 ? T(1) : x > 0 ? x : T(0));
  }
}

}  // namespace

Step vector_step(const Chip &chip, const Function &function, Instruction &in) {
  Operand destination = in.operands.at(0), flags = in.operands.at(function.is_flagged);
  std::vector<Operand> sources(in.operands.begin() + 1 + function.is_flagged, in.operands.end());
  if (function.result.bits == 16 && keeps_upper_half(chip, in, function) && destination.width == 32)
    destination = destination.half(0);
  apply_sdwa(in, destination, sources);
  apply_op_sel(in.bits("op_sel"), function, destination, sources);
  // A last source that is not written out is VCC, or the destination that accumulates.
  if (sources.size() < function.parameters.size()) {
    bool is_mask = function.parameters.back().bits == 1;
    sources.push_back(is_mask ? scalar_register(VCC, 2) : destination);
  }
  if (sources.size() != function.parameters.size()) unknown("operands");
  bool is_clamped = function.result.kind == 'f' && in.flag("clamp");
  return [=, &function, dpp = Dpp::of(in)](Wave &wave) {
    alignas(64) Lanes arguments[MAX_PARAMETERS], results[2];
    for (size_t at = 0; at < sources.size(); at++)
      wave.read(sources[at], function.parameters[at], arguments[at]);
    u64 mask = dpp ? dpp->apply(arguments[0], wave.exec()) : wave.exec();
    function.apply(arguments, results, MAX_LANES);
    if (int bits = function.result.bits; is_clamped)
      (bits == 16 ? clamp<f16> : bits == 32 ? clamp<f32> : clamp<f64>)(results[0]);
    wave.write(destination, function.result, results[0], mask);
    if (function.is_flagged) wave.write(flags, MASK, results[1], mask);
  };
}
