// Vector instructions on integers and bits, and the scalar ones that compute the same.
#include "table.h"

namespace {

template <class T> T shifted_left(T x, u32 by) { return x << by % (8 * sizeof(T)); }
template <class T> T shifted_right(T x, u32 by) { return x >> by % (8 * sizeof(T)); }
u64 u24(u32 x) { return x & ones(24); }
i64 i24(u32 x) { return sign_extend(x, 24); }
Flagged<u32> carried(u64 wide) { return {u32(wide), wide >> 32 != 0}; }

template <class T> void define_order(Table &t, const char *type) {
  using std::min, std::max;
  t.arithmetic("v_min_#", [](T a, T b) { return min(a, b); }, type);
  t.arithmetic("v_max_#", [](T a, T b) { return max(a, b); }, type);
  t.arithmetic("v_min3_#", [](T a, T b, T c) { return min(min(a, b), c); }, type);
  t.arithmetic("v_max3_#", [](T a, T b, T c) { return max(max(a, b), c); }, type);
  t.arithmetic("v_minmax_#", [](T a, T b, T c) { return max(min(a, b), c); }, type);
  t.arithmetic("v_maxmin_#", [](T a, T b, T c) { return min(max(a, b), c); }, type);
  t.arithmetic("v_med3_#", [](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); }, type);
}

template <class T> void define_sums(Table &t, const char *type) {
  t.arithmetic("v_add_# v_add_nc_#", [](T a, T b) -> T { return a + b; }, type);
  t.arithmetic("v_sub_# v_sub_nc_#", [](T a, T b) -> T { return a - b; }, type);
  t.arithmetic("v_subrev_# v_subrev_nc_#", [](T a, T b) -> T { return b - a; }, type);
  t.arithmetic(
      "v_add_#/clamp v_add_nc_#/clamp", [](T a, T b) { return saturated<T>(f64(a) + b); }, type);
  t.arithmetic(
      "v_sub_#/clamp v_sub_nc_#/clamp", [](T a, T b) { return saturated<T>(f64(a) - b); }, type);
  t.arithmetic(
      "v_subrev_#/clamp v_subrev_nc_#/clamp", [](T a, T b) { return saturated<T>(f64(b) - a); },
      type);
  define_order<T>(t, type);
}

void define_carries(Table &t) {
  t.arithmetic("v_add_co_u32 s_add_u32 s_add_co_u32",
               [](u32 a, u32 b) { return carried(u64(a) + b); });
  t.arithmetic("v_sub_co_u32 s_sub_u32 s_sub_co_u32",
               [](u32 a, u32 b) { return carried(u64(a) - b); });
  t.arithmetic("v_subrev_co_u32", [](u32 a, u32 b) { return carried(u64(b) - a); });
  t.arithmetic("v_addc_co_u32 v_add_co_ci_u32 s_addc_u32 s_add_co_ci_u32",
               [](u32 a, u32 b, bool carry) { return carried(u64(a) + b + carry); });
  t.arithmetic("v_subb_co_u32 v_sub_co_ci_u32 s_subb_u32 s_sub_co_ci_u32",
               [](u32 a, u32 b, bool borrow) { return carried(u64(a) - b - borrow); });
  t.arithmetic("v_subbrev_co_u32 v_subrev_co_ci_u32",
               [](u32 a, u32 b, bool borrow) { return carried(u64(b) - a - borrow); });
}

void define_products(Table &t) {
  t.arithmetic("v_mul_lo_u16", [](u16 a, u16 b) -> u16 { return u32(a) * b; });
  t.arithmetic("v_mul_lo_u32 s_mul_i32", [](u32 a, u32 b) { return a * b; });
  t.arithmetic("v_mul_hi_u32 s_mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64(a) * b >> 32; });
  t.arithmetic("v_mul_hi_i32 s_mul_hi_i32", [](i32 a, i32 b) -> i32 { return i64(a) * b >> 32; });
  t.arithmetic("v_mul_u32_u24", [](u32 a, u32 b) -> u32 { return u24(a) * u24(b); });
  t.arithmetic("v_mul_i32_i24", [](u32 a, u32 b) -> i32 { return i24(a) * i24(b); });
  t.arithmetic("v_mul_hi_u32_u24", [](u32 a, u32 b) -> u32 { return u24(a) * u24(b) >> 32; });
  t.arithmetic("v_mul_hi_i32_i24", [](u32 a, u32 b) -> i32 { return i24(a) * i24(b) >> 32; });
  t.arithmetic("v_mad_u32_u24", [](u32 a, u32 b, u32 c) -> u32 { return u24(a) * u24(b) + c; });
  t.arithmetic("v_mad_i32_i24", [](u32 a, u32 b, i32 c) -> i32 { return i24(a) * i24(b) + c; });
  t.arithmetic("v_mad_u16 v_mad_i16 v_mad_legacy_u16 v_mad_legacy_i16",
               [](u16 a, u16 b, u16 c) -> u16 { return u32(a) * b + c; });
  t.arithmetic("v_mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32(a) * b + c; });
  t.arithmetic("v_mad_i32_i16", [](i16 a, i16 b, i32 c) { return a * b + c; });
  t.arithmetic("v_mad_u64_u32 v_mad_co_u64_u32", [](u32 a, u32 b, u64 c) {
    u64 sum = u64(a) * b + c;
    return Flagged<u64>{sum, sum < c};
  });
  t.arithmetic("v_mad_i64_i32 v_mad_co_i64_i32", [](i32 a, i32 b, i64 c) {
    __int128 sum = __int128(a) * b + c;
    return Flagged<i64>{i64(sum), sum < 0};
  });
}

template <class T> void define_logic(Table &t, const char *type) {
  t.arithmetic("v_mov_#", [](T a) { return a; }, type);
  t.arithmetic("v_not_#", [](T a) -> T { return ~a; }, type);
  t.arithmetic("v_and_#", [](T a, T b) -> T { return a & b; }, type);
  t.arithmetic("v_or_#", [](T a, T b) -> T { return a | b; }, type);
  t.arithmetic("v_xor_#", [](T a, T b) -> T { return a ^ b; }, type);
  t.arithmetic("v_cndmask_#", [](T a, T b, bool picks_b) { return picks_b ? b : a; }, type);
  t.arithmetic("v_lshlrev_#", [](T by, T x) { return shifted_left(x, by); }, type);
  t.arithmetic("v_lshrrev_#", [](T by, T x) { return shifted_right(x, by); }, type);
  // The truth table comes as a modifier.
  t.arithmetic(
      "v_bitop3_#",
      [](T a, T b, T c, u32 truths) {
        T result = 0;
        for (int row = 0; row < 8; row++)
          if (truths >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
        return result;
      },
      type);
  t.define(std::string("v_bitop3_") + type, [&t](Instruction &in) {
    in.operands.push_back({.kind = Operand::integer, .value = in.number("bitop3")});
    // In op_sel, the destination's bit follows those of the three sources.
    if (u32 upper = in.bits("op_sel"))
      for (int at = 0; at < 4; at++)
        in.operands[(at + 1) % 4] = in.operands[(at + 1) % 4].half(upper >> at & 1);
    return vector_step(t.chip, t.function(in.name), in);
  });
}

void define_fused(Table &t) {
  t.arithmetic("v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  t.arithmetic("v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  t.arithmetic("v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  t.arithmetic("v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  t.arithmetic("v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  t.arithmetic("v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  t.arithmetic("v_sad_u32", [](u32 a, u32 b, u32 c) { return (a > b ? a - b : b - a) + c; });
  t.arithmetic("v_lshl_or_b32", [](u32 a, u32 by, u32 c) { return shifted_left(a, by) | c; });
  t.arithmetic("v_lshl_add_u32", [](u32 a, u32 by, u32 c) { return shifted_left(a, by) + c; });
  t.arithmetic("v_lshl_add_u64", [](u64 a, u32 by, u64 c) { return (a << by % 8) + c; });
  t.arithmetic("v_add_lshl_u32", [](u32 a, u32 b, u32 by) { return shifted_left(a + b, by); });
}

u32 permute_bytes(u32 high, u32 low, u32 selectors) {
  u64 both = u64(high) << 32 | low;
  u32 result = 0;
  for (int at = 0; at < 32; at += 8) {
    u32 pick = selectors >> at & 0xFF;
    // 8 to 11 repeat the sign of a half.
    u8 byte = pick < 8    ? both >> 8 * pick
              : pick < 12 ? -(both >> (16 * (pick - 8) + 15) & 1)
                          : -(pick > 12);
    result |= byte << at;
  }
  return result;
}

void define_fields(Table &t) {
  t.arithmetic("v_ashrrev_i16", [](u16 by, i16 x) { return shifted_right(x, by); });
  t.arithmetic("v_ashrrev_i32", [](u32 by, i32 x) { return shifted_right(x, by); });
  t.arithmetic("v_ashrrev_i64", [](u32 by, i64 x) { return shifted_right(x, by); });
  t.arithmetic("v_lshlrev_b64", [](u32 by, u64 x) { return shifted_left(x, by); });
  t.arithmetic("v_lshrrev_b64", [](u32 by, u64 x) { return shifted_right(x, by); });
  t.arithmetic("v_bfe_u32",
               [](u32 x, u32 at, u32 n) -> u32 { return x >> at % 32 & ones(n % 32); });
  t.arithmetic("v_bfe_i32", [](i32 x, u32 at, u32 n) -> i32 {
    return n % 32 ? sign_extend(x >> at % 32, n % 32) : 0;
  });
  t.arithmetic("v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  t.arithmetic("v_bfm_b32 s_bfm_b32", [](u32 n, u32 at) -> u32 { return ones(n % 32) << at % 32; });
  t.arithmetic("v_alignbit_b32",
               [](u32 a, u32 b, u8 by) -> u32 { return (u64(a) << 32 | b) >> by % 32; });
  t.arithmetic("v_alignbyte_b32",
               [](u32 a, u32 b, u8 by) -> u32 { return (u64(a) << 32 | b) >> 8 * (by % 4); });
  t.arithmetic("v_perm_b32", [](u32 a, u32 b, u32 picks) { return permute_bytes(a, b, picks); });
}

void define_counts(Table &t) {
  t.arithmetic("v_bcnt_u32_b32", [](u32 x, u32 more) { return std::popcount(x) + more; });
  t.arithmetic("v_ffbh_u32 v_clz_i32_u32 s_flbit_i32_b32 s_clz_i32_u32",
               [](u32 x) { return x ? std::countl_zero(x) : -1; });
  t.arithmetic("v_ffbl_b32 v_ctz_i32_b32 s_ff1_i32_b32 s_ctz_i32_b32",
               [](u32 x) { return x ? std::countr_zero(x) : -1; });
  t.arithmetic("v_ffbh_i32 v_cls_i32 s_flbit_i32 s_cls_i32", [](i32 x) {
    u32 differing = x ^ x >> 31;
    return differing ? std::countl_zero(differing) : -1;
  });
  t.arithmetic("v_bfrev_b32 s_brev_b32", [](u32 x) {
    u32 reversed = 0;
    for (int bit = 0; bit < 32; bit++) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
  });
}

}  // namespace

void define_integers(Table &t) {
  define_sums<u16>(t, "u16"), define_sums<i16>(t, "i16");
  define_sums<u32>(t, "u32"), define_sums<i32>(t, "i32");
  define_logic<u16>(t, "b16"), define_logic<u32>(t, "b32");
  t.arithmetic("v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32 s_mov_b32",
               [](u32 x) { return x; });
  t.arithmetic("v_mov_b64 s_mov_b64", [](u64 x) { return x; });
  define_carries(t), define_products(t), define_fused(t), define_fields(t), define_counts(t);
}
