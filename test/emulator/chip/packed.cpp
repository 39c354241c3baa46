// VOP3P: instructions that work on the halves or the bytes of their operands.
#include "table.h"

namespace {

// Each half of the result has its own choice among the halves of the sources, and its own signs.
Step packed(const Table &t, Instruction &in) {
  std::string name = "v_" + in.name.substr(5);
  bool is_float = name.find("_f") != name.npos, is_move = name == "v_mov_b32";
  const Function &function = t.function(!is_float && in.flag("clamp") ? name + "/clamp" : name);
  bool is_wide = function.result.bits == 32;
  auto part = [=](Operand whole, int index) {
    if (!is_wide) return whole.half(index);
    // A constant has 32 bits.
    return whole.count > 1 || !index ? whole.word(index) : Operand{};
  };
  if (name == "v_fmac_f16") in.operands.push_back(in.operands[0]);
  u32 picks[] = {in.bits("op_sel"), in.bits("op_sel_hi", 7)};
  u32 signs[] = {in.bits("neg_lo"), in.bits("neg_hi")};
  std::array<std::vector<Operand>, 2> sources;
  for (int half = 0; half < 2; half++) {
    for (size_t at = 0; at < function.parameters.size(); at++) {
      Operand source = is_move ? part(in.operands.at(1 + half), picks[0] >> half & 1)
                               : part(in.operands.at(1 + at), picks[half] >> at & 1);
      source.is_negated = signs[half] >> at & 1;
      sources[half].push_back(source);
    }
  }
  std::array destinations{part(in.operands[0], 0), part(in.operands[0], 1)};
  return [=, &function](Wave &wave) {
    alignas(64) Lanes arguments[MAX_PARAMETERS], results[2];
    for (int half = 0; half < 2; half++) {
      for (size_t at = 0; at < sources[half].size(); at++)
        wave.read(sources[half][at], function.parameters[at], arguments[at]);
      function.apply(arguments, &results[half], MAX_LANES);
    }
    for (int half = 0; half < 2; half++)
      wave.write(destinations[half], function.result, results[half], wave.exec());
  };
}

// An fma in f32, of which op_sel_hi says which sources are f16.
Step mixed(const Table &t, Instruction &in) {
  u32 is_half = in.bits("op_sel_hi"), upper = in.bits("op_sel");
  std::array sources{in.operands.at(1), in.operands.at(2), in.operands.at(3)};
  for (int at = 0; at < 3; at++)
    if (is_half >> at & 1) sources[at] = sources[at].half(upper >> at & 1);
  bool narrows = in.name.ends_with("f16");
  Operand destination = in.operands[0];
  if (narrows) destination = destination.half(in.name == "v_fma_mixhi_f16");
  return [=, &fma = t.function("v_fma_f32")](Wave &wave) {
    Lanes arguments[3], results;
    for (int at = 0; at < 3; at++) {
      wave.read(sources[at], {'f', sources[at].width}, arguments[at]);
      if (is_half >> at & 1)
        for (u64 &value : arguments[at]) value = bits_of(f32(as<f16>(value)));
    }
    fma.apply(arguments, &results, MAX_LANES);
    if (narrows)
      for (u64 &value : results) value = bits_of(f16(as<f32>(value)));
    wave.write(destination, WORD, results, wave.exec());
  };
}

f32 half_of(u32 pair, int index) { return as<f16>(pair >> 16 * index); }
f32 brain_of(u32 pair, int index) { return from_bf16(pair >> 16 * index); }
f32 flushed_half_of(u32 pair, int index) { return flushed(as<f16>(pair >> 16 * index)); }

template <f32 element(u32, int)> f64 dot2(u32 a, u32 b, f64 sum) {
  return f64(element(a, 0)) * element(b, 0) + f64(element(a, 1)) * element(b, 1) + sum;
}

template <class A, class B> u32 dot4(u32 a, u32 b, u32 sum) {
  for (int at = 0; at < 32; at += 8) sum += A(a >> at) * B(b >> at);
  return sum;
}

void define_dots(Table &t) {
  const char *of_halves = "v_dot2_f32_f16 v_dot2c_f32_f16 v_dot2acc_f32_f16";
  t.arithmetic(of_halves, [](u32 a, u32 b, f32 c) -> f32 { return dot2<half_of>(a, b, c); });
  if (t.chip.name == "gfx90a")
    t.arithmetic(of_halves,
                 [](u32 a, u32 b, f32 c) { return flushed<f32>(dot2<flushed_half_of>(a, b, c)); });
  t.arithmetic("v_dot2_f32_bf16 v_dot2c_f32_bf16",
               [](u32 a, u32 b, f32 c) -> f32 { return dot2<brain_of>(a, b, c); });
  t.arithmetic("v_dot2_f16_f16", [](u32 a, u32 b, f16 c) -> f16 { return dot2<half_of>(a, b, c); });
  t.arithmetic("v_dot2_bf16_bf16",
               [](u32 a, u32 b, u16 c) { return to_bf16(dot2<brain_of>(a, b, from_bf16(c))); });
  t.arithmetic("v_dot4_u32_u8 v_dot4_i32_iu8/0",
               [](u32 a, u32 b, u32 c) { return dot4<u8, u8>(a, b, c); });
  t.arithmetic("v_dot4_i32_iu8/1", [](u32 a, u32 b, u32 c) { return dot4<i8, u8>(a, b, c); });
  t.arithmetic("v_dot4_i32_iu8/2", [](u32 a, u32 b, u32 c) { return dot4<u8, i8>(a, b, c); });
  t.arithmetic("v_dot4_i32_i8 v_dot4c_i32_i8 v_dot4_i32_iu8/3",
               [](u32 a, u32 b, u32 c) { return dot4<i8, i8>(a, b, c); });
  // neg_lo says which sources are signed.
  t.define("v_dot4_i32_iu8", [&t](Instruction &in) {
    return vector_step(t.chip, t.function(in.name + "/" + std::to_string(in.bits("neg_lo"))), in);
  });
}

}  // namespace

void define_packed(Table &t) {
  t.define("v_pk_*", [&t](Instruction &in) { return packed(t, in); });
  t.define("v_fma_mix_f32 v_fma_mixlo_f16 v_fma_mixhi_f16",
           [&t](Instruction &in) { return mixed(t, in); });
  t.define("v_dual_*", [&t](Instruction &in) {
    return vector_step(t.chip, t.function("v_" + in.name.substr(7)), in);
  });
  define_dots(t);
}
