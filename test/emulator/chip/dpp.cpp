#include "dpp.h"

namespace {

constexpr int ROW = 16, NO_LANE = -1;

std::function<int(int)> pattern(Instruction &in) {
  auto within_row = [](int lane, int by) {
    return lane % ROW + by >= 0 && lane % ROW + by < ROW ? lane + by : NO_LANE;
  };
  auto rotated = [](int lane, int by) { return (lane & -ROW) | ((lane + by) & (ROW - 1)); };
  for (const char *name : {"quad_perm", "dpp8"})
    if (std::vector<int> picks = in.list(name); int size = picks.size())
      return [=](int lane) { return (lane & -size) + picks[lane % size]; };
  if (int n = in.number("row_shl")) return [=](int lane) { return within_row(lane, n); };
  if (int n = in.number("row_shr")) return [=](int lane) { return within_row(lane, -n); };
  if (int n = in.number("row_ror")) return [=](int lane) { return rotated(lane, -n); };
  if (in.flag("wave_shl")) return [](int lane) { return lane < 63 ? lane + 1 : NO_LANE; };
  if (in.flag("wave_shr")) return [](int lane) { return lane - 1; };
  if (in.flag("wave_rol")) return [](int lane) { return (lane + 1) & 63; };
  if (in.flag("wave_ror")) return [](int lane) { return (lane - 1) & 63; };
  if (in.flag("row_mirror")) return [](int lane) { return lane ^ 15; };
  if (in.flag("row_half_mirror")) return [](int lane) { return lane ^ 7; };
  if (int n = in.number("row_xmask", -1); n >= 0) return [=](int lane) { return lane ^ n; };
  for (const char *name : {"row_share", "row_newbcast"})
    if (int n = in.number(name, -1); n >= 0) return [=](int lane) { return (lane & -ROW) + n; };
  // The last lane of a row goes to the next row, or that of the lower half to the upper.
  if (int n = in.number("row_bcast")) return [=](int lane) { return (lane & ~n) - 1; };
  return {};
}

}  // namespace

std::optional<Dpp> Dpp::of(Instruction &in) {
  if (!in.modifiers.contains("row_mask") && !in.modifiers.contains("dpp8")) return {};
  std::function<int(int)> source = pattern(in);
  if (!source) throw Fault{"unknown DPP pattern"};
  Dpp dpp;
  bool is_dpp8 = !in.modifiers.contains("row_mask");
  int rows = in.number("row_mask", 15), banks = in.number("bank_mask", 15);
  dpp.pads_with_zero = in.flag("bound_ctrl") || is_dpp8;
  dpp.fetches_inactive = in.number("fi");
  for (int lane = 0; lane < MAX_LANES; lane++) {
    dpp.sources[lane] = source(lane);
    dpp.enabled |= u64(rows >> lane / ROW & banks >> lane % ROW / 4 & 1) << lane;
  }
  return dpp;
}

u64 Dpp::apply(Lanes &values, u64 exec) const {
  Lanes before = values;
  u64 valid = 0;
  for (int lane = 0; lane < MAX_LANES; lane++) {
    int source = sources[lane];
    bool is_valid = source >= 0 && (fetches_inactive || exec >> source & 1);
    values[lane] = is_valid ? before[source] : 0;
    valid |= u64(is_valid) << lane;
  }
  return exec & enabled & (pads_with_zero ? ~u64(0) : valid);
}
