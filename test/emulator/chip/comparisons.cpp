// Comparisons, which write a lane mask or SCC.
#include "table.h"

namespace {

template <class T> void define_order(Table &t, const char *type) {
  t.arithmetic("v_cmp_lt_# s_cmp_lt_#", [](T a, T b) { return a < b; }, type);
  t.arithmetic("v_cmp_le_# s_cmp_le_#", [](T a, T b) { return a <= b; }, type);
  t.arithmetic("v_cmp_gt_# s_cmp_gt_#", [](T a, T b) { return a > b; }, type);
  t.arithmetic("v_cmp_ge_# s_cmp_ge_#", [](T a, T b) { return a >= b; }, type);
  t.arithmetic("v_cmp_eq_# s_cmp_eq_#", [](T a, T b) { return a == b; }, type);
  t.arithmetic("v_cmp_ne_# v_cmp_lg_# s_cmp_lg_#", [](T a, T b) { return a < b || a > b; }, type);
}

// The bits of a class are: two kinds of NaN, then from -infinity up to +infinity.
template <class T> int class_of(T x) {
  if (x != x) return !is_signaling(x);
  int size = x == 0 ? 0 : !exponent(x) ? 1 : is_finite(x) ? 2 : 3;
  return is_negative(x) ? 5 - size : 6 + size;
}

template <class T> void define_partial_order(Table &t, const char *type) {
  using Classes = std::conditional_t<sizeof(T) == 2, u16, u32>;
  define_order<T>(t, type);
  t.arithmetic("v_cmp_nlt_# s_cmp_nlt_#", [](T a, T b) { return !(a < b); }, type);
  t.arithmetic("v_cmp_nle_# s_cmp_nle_#", [](T a, T b) { return !(a <= b); }, type);
  t.arithmetic("v_cmp_ngt_# s_cmp_ngt_#", [](T a, T b) { return !(a > b); }, type);
  t.arithmetic("v_cmp_nge_# s_cmp_nge_#", [](T a, T b) { return !(a >= b); }, type);
  t.arithmetic("v_cmp_neq_# s_cmp_neq_#", [](T a, T b) { return a != b; }, type);
  t.arithmetic("v_cmp_nlg_# s_cmp_nlg_#", [](T a, T b) { return !(a < b || a > b); }, type);
  t.arithmetic("v_cmp_o_# s_cmp_o_#", [](T a, T b) { return a == a && b == b; }, type);
  t.arithmetic("v_cmp_u_# s_cmp_u_#", [](T a, T b) { return a != a || b != b; }, type);
  t.arithmetic(
      "v_cmp_class_#", [](T x, Classes in) -> bool { return in >> class_of(x) & 1; }, type);
}

// It writes EXEC: on RDNA only that, and on CDNA its destination too.
Step compare_into_exec(const Table &t, Instruction &in) {
  if (t.chip.generation > 9) in.operands.insert(in.operands.begin(), scalar_register(EXEC));
  Step compare = vector_step(t.chip, t.function("v_cmp" + in.name.substr(6)), in);
  return [compare, result = in.operands[0]](Wave &wave) {
    compare(wave);
    wave.write_scalar(wave.mask_register(EXEC), wave.read_scalar(result, ADDRESS));
  };
}

}  // namespace

void define_comparisons(Table &t) {
  define_order<u16>(t, "u16"), define_order<u32>(t, "u32"), define_order<u64>(t, "u64");
  define_order<i16>(t, "i16"), define_order<i32>(t, "i32"), define_order<i64>(t, "i64");
  define_partial_order<f16>(t, "f16"), define_partial_order<f32>(t, "f32");
  define_partial_order<f64>(t, "f64");
  t.define("v_cmpx_*", [&t](Instruction &in) { return compare_into_exec(t, in); });
}
