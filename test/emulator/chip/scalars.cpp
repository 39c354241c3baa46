// The scalar ALU. Those of its functions that the vector ALU has too are defined there.
#include "table.h"

namespace {

template <class T> Flagged<T> tested(T x) { return {x, x != 0}; }
Flagged<i32> overflowed(i64 wide) { return {i32(wide), wide != i32(wide)}; }

template <class T> void define_logic(Table &t, const char *type) {
  static constexpr int BITS = 8 * sizeof(T);
  t.arithmetic("s_not_#", [](T a) { return tested<T>(~a); }, type);
  t.arithmetic("s_and_#", [](T a, T b) { return tested(a & b); }, type);
  t.arithmetic("s_or_#", [](T a, T b) { return tested(a | b); }, type);
  t.arithmetic("s_xor_#", [](T a, T b) { return tested(a ^ b); }, type);
  t.arithmetic("s_nand_#", [](T a, T b) { return tested(~(a & b)); }, type);
  t.arithmetic("s_nor_#", [](T a, T b) { return tested(~(a | b)); }, type);
  t.arithmetic("s_xnor_#", [](T a, T b) { return tested(~(a ^ b)); }, type);
  t.arithmetic("s_andn2_# s_and_not1_#", [](T a, T b) { return tested(a & ~b); }, type);
  t.arithmetic("s_orn2_# s_or_not1_#", [](T a, T b) { return tested(a | ~b); }, type);
  t.arithmetic("s_lshl_#", [](T x, u32 by) { return tested(x << by % BITS); }, type);
  t.arithmetic("s_lshr_#", [](T x, u32 by) { return tested(x >> by % BITS); }, type);
  t.arithmetic("s_cselect_#", [](T a, T b, bool scc) { return scc ? a : b; }, type);
  t.arithmetic("s_bcnt1_i32_#", [](T x) { return tested(std::popcount(x)); }, type);
  t.arithmetic("s_bitset0_#", [](u32 at, T x) { return x & ~(T(1) << at % BITS); }, type);
  t.arithmetic("s_bitset1_#", [](u32 at, T x) { return x | T(1) << at % BITS; }, type);
  t.arithmetic("s_bitcmp0_#", [](T x, u32 at) { return !(x >> at % BITS & 1); }, type);
  t.arithmetic("s_bitcmp1_#", [](T x, u32 at) -> bool { return x >> at % BITS & 1; }, type);
}

template <class T> void define_integer(Table &t, const char *type) {
  static constexpr int BITS = 8 * sizeof(T);
  t.arithmetic("s_min_#", [](T a, T b) { return Flagged<T>{std::min(a, b), a < b}; }, type);
  t.arithmetic("s_max_#", [](T a, T b) { return Flagged<T>{std::max(a, b), a >= b}; }, type);
  t.arithmetic("s_ashr_#", [](T x, u32 by) { return tested(x >> by % BITS); }, type);
  t.arithmetic(
      "s_bfe_#",
      [](T x, u32 field) {
        int width = std::min<int>(field >> 16 & 127, BITS);
        u64 bits = x >> field % BITS & ones(width);
        return tested<T>(std::is_signed_v<T> && width ? sign_extend(bits, width) : bits);
      },
      type);
}

template <int by> Flagged<u32> shifted_sum(u32 a, u32 b) {
  u64 sum = (u64(a) << by) + b;
  return {u32(sum), sum >> 32 != 0};
}

void define_others(Table &t) {
  t.arithmetic("s_add_i32 s_add_co_i32", [](i32 a, i32 b) { return overflowed(i64(a) + b); });
  t.arithmetic("s_sub_i32 s_sub_co_i32", [](i32 a, i32 b) { return overflowed(i64(a) - b); });
  t.arithmetic("s_add_nc_u64", [](u64 a, u64 b) { return a + b; });
  t.arithmetic("s_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
  t.arithmetic("s_mul_u64", [](u64 a, u64 b) { return a * b; });
  t.arithmetic("s_abs_i32", [](i32 x) { return tested(x < 0 ? -x : x); });
  t.arithmetic("s_absdiff_i32", [](i32 a, i32 b) { return tested(a - b < 0 ? b - a : a - b); });
  t.arithmetic("s_lshl1_add_u32", [](u32 a, u32 b) { return shifted_sum<1>(a, b); });
  t.arithmetic("s_lshl2_add_u32", [](u32 a, u32 b) { return shifted_sum<2>(a, b); });
  t.arithmetic("s_lshl3_add_u32", [](u32 a, u32 b) { return shifted_sum<3>(a, b); });
  t.arithmetic("s_lshl4_add_u32", [](u32 a, u32 b) { return shifted_sum<4>(a, b); });
  t.arithmetic("s_sext_i32_i8", [](i32 x) -> i32 { return i8(x); });
  t.arithmetic("s_sext_i32_i16", [](i32 x) -> i32 { return i16(x); });
  t.arithmetic("s_pack_ll_b32_b16", [](u32 a, u32 b) { return halves(a, b); });
  t.arithmetic("s_pack_lh_b32_b16", [](u32 a, u32 b) { return halves(a, b >> 16); });
  t.arithmetic("s_pack_hl_b32_b16", [](u32 a, u32 b) { return halves(a >> 16, b); });
  t.arithmetic("s_pack_hh_b32_b16", [](u32 a, u32 b) { return halves(a >> 16, b >> 16); });
  t.arithmetic("s_bfm_b64", [](u32 n, u32 at) { return ones(n % 64) << at % 64; });
  t.arithmetic("s_ff1_i32_b64 s_ctz_i32_b64", [](u64 x) { return x ? std::countr_zero(x) : -1; });
  t.arithmetic("s_flbit_i32_b64 s_clz_i32_u64", [](u64 x) { return x ? std::countl_zero(x) : -1; });
  t.arithmetic("s_flbit_i32_i64 s_cls_i32_i64", [](i64 x) {
    u64 differing = x ^ x >> 63;
    return differing ? std::countl_zero(differing) : -1;
  });
}

// SOPK: the instruction without the "k", on a constant of 16 bits.
Step with_constant(const Table &t, Instruction &in) {
  i64 value = in.name.ends_with("u32") ? u16(in.immediate()) : in.immediate();
  in.operands.back() = {.kind = Operand::integer, .value = value};
  std::string name = in.name;
  name.erase(name.find('k'), 1);
  return scalar_step(t.function(name == "s_mov_i32" ? "s_mov_b32" : name), in);
}

// EXEC is the second source and the result. The destination gets its old value, or its new one.
Step saving_exec(const Table &t, Instruction &in) {
  Operand saved = in.operands.at(0), exec = scalar_register(EXEC, saved.count);
  in.operands = {exec, in.operands.at(1), exec};
  bool saves = in.name.find("_saveexec") != in.name.npos;
  std::string name = in.name;
  name.erase(name.find(saves ? "_saveexec" : "_wrexec"), saves ? 9 : 7);
  return [=, update = scalar_step(t.function(name), in)](Wave &wave) {
    u64 before = wave.exec();
    update(wave);
    wave.write_scalar(saved, saves ? before : wave.exec());
  };
}

}  // namespace

Step scalar_step(const Function &function, Instruction &in) {
  bool is_test = function.result.bits == 1;
  Operand destination = is_test ? Operand{} : in.operands.at(0);
  std::vector<Operand> sources(in.operands.begin() + !is_test, in.operands.end());
  // A last source that is not written out is SCC, or the destination.
  if (sources.size() < function.parameters.size())
    sources.push_back(function.parameters.back().bits == 1 ? Operand{Operand::scc} : destination);
  if (sources.size() != function.parameters.size()) unknown("operands");
  return [=, &function](Wave &wave) {
    Lanes arguments[MAX_PARAMETERS], results[2];
    for (size_t at = 0; at < sources.size(); at++)
      arguments[at][0] = wave.read_scalar(sources[at], function.parameters[at]);
    function.apply(arguments, results, 1);
    wave.write_scalar(destination, results[0][0]);
    if (is_test || function.is_flagged) wave.scc = results[!is_test][0];
  };
}

void define_scalars(Table &t) {
  define_logic<u32>(t, "b32"), define_logic<u64>(t, "b64");
  define_integer<u32>(t, "u32"), define_integer<i32>(t, "i32");
  define_integer<u64>(t, "u64"), define_integer<i64>(t, "i64");
  define_others(t);
  t.define("s_movk_i32 s_addk_i32 s_addk_co_i32 s_mulk_i32 s_cmpk_*",
           [&t](Instruction &in) { return with_constant(t, in); });
  for (std::string logic : split("and or xor andn2 orn2 and_not1 or_not1", ' '))
    t.define("s_" + logic + "_saveexec_* s_" + logic + "_wrexec_*",
             [&t](Instruction &in) { return saving_exec(t, in); });
}
