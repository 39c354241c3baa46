// Instructions that move values between lanes, or depend on a lane's number.
#include "table.h"

namespace {

// `lane` picks the lane from the third operand and EXEC.
template <class Pick> Decoder reading_lane(Pick pick) {
  return [=](Instruction &in) -> Step {
    return [=, operands = in.operands](Wave &wave) {
      wave.write_scalar(operands[0], wave.registers(operands[1])[0][pick(wave, operands.back())]);
    };
  };
}

int named_lane(const Wave &wave, const Operand &lane) {
  return wave.read_scalar(lane, WORD) % wave.lanes;
}

int first_lane(const Wave &wave, const Operand &) {
  return wave.exec() ? std::countr_zero(wave.exec()) : 0;
}

Step write_lane(Instruction &in) {
  return [operands = in.operands](Wave &wave) {
    u32 value = wave.read_scalar(operands[1], WORD);
    wave.registers(operands[0], "written")[0][named_lane(wave, operands[2])] = value;
  };
}

Step count_lower_lanes(Instruction &in) {
  return [operands = in.operands, first = in.name == "v_mbcnt_hi_u32_b32" ? 32 : 0](Wave &wave) {
    Lanes masks, counts;
    wave.read(operands[1], WORD, masks), wave.read(operands[2], WORD, counts);
    for (int lane = 0; lane < wave.lanes; lane++)
      counts[lane] += std::popcount(u32(masks[lane] & ones(lane) >> first));
    wave.write(operands[0], WORD, counts, wave.exec());
  };
}

Step swap_registers(Instruction &in) {
  return [a = in.operands.at(0), b = in.operands.at(1)](Wave &wave) {
    Lanes first, second;
    wave.read(a, WORD, first), wave.read(b, WORD, second);
    wave.write(a, WORD, second, wave.exec()), wave.write(b, WORD, first, wave.exec());
  };
}

// The odd rows of the first operand change places with the even rows of the second.
Step swap_rows(Instruction &in) {
  int row = in.name == "v_permlane16_swap_b32" ? 16 : 32;
  return [row, a = in.operands.at(0), b = in.operands.at(1)](Wave &wave) {
    Lanes first, second;
    wave.read(a, WORD, first), wave.read(b, WORD, second);
    if (wave.exec() != ones(wave.lanes)) unknown("result, as some lanes are off");
    for (int lane = 0; lane < wave.lanes; lane++)
      if (lane & row) std::swap(first[lane], second[lane - row]);
    wave.write(a, WORD, first, wave.exec()), wave.write(b, WORD, second, wave.exec());
  };
}

// Each lane picks one from its own row, or from the other of a pair.
Step permute_rows(Instruction &in) {
  int other_row = in.name == "v_permlanex16_b32" ? 16 : 0;
  u32 flags = in.bits("op_sel");
  bool fetches_inactive = flags & 1, pads_with_zero = flags & 2;
  return [=, operands = in.operands](Wave &wave) {
    u64 picks = u32(wave.read_scalar(operands[2], WORD)) | wave.read_scalar(operands[3], WORD)
                                                               << 32;
    u64 exec = wave.exec(), written = exec;
    Lanes values, results{};
    wave.read(operands[1], WORD, values);
    for (int lane = 0; lane < wave.lanes; lane++) {
      int source = ((lane & -16) ^ other_row) + (picks >> 4 * (lane % 16) & 15);
      if (fetches_inactive || exec >> source & 1)
        results[lane] = values[source];
      else if (!pads_with_zero)
        written &= ~(u64(1) << lane);
    }
    wave.write(operands[0], WORD, results, written);
  };
}

// These go through the LDS's crossbar, and not its memory. A lane that is off gives zero.
template <class Move> Step through_crossbar(Instruction &in, Move move) {
  in.flag("offset");
  return [=, operands = in.operands, offset = u16(in.immediate())](Wave &wave) {
    Lanes addresses, values, results{};
    wave.read(operands[1], WORD, addresses), wave.read(operands.back(), WORD, values);
    u64 exec = wave.exec();
    for_each_lane(exec, [&](int lane) {
      auto [to, from] = move(lane, (addresses[lane] + offset) / 4 % wave.lanes, offset);
      results[to] = exec >> from & 1 ? values[from] : 0;
    });
    for_each_lane(exec, [&](int lane) { wave.v[operands[0].first][lane] = results[lane]; });
    wave.counters.start(LGKM, operands[0]);
  };
}

int swizzled(int lane, int pattern) {
  if (pattern >= 0xC000) unknown("swizzle");
  if (pattern >> 15) return (lane & -4) | (pattern >> 2 * (lane % 4) & 3);
  return (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
}

}  // namespace

void define_lanes(Table &t) {
  using Move = std::pair<int, int>;
  t.define("v_readlane_b32", reading_lane(named_lane));
  t.define("v_readfirstlane_b32", reading_lane(first_lane));
  t.define("v_writelane_b32", write_lane);
  t.define("v_mbcnt_lo_u32_b32 v_mbcnt_hi_u32_b32", count_lower_lanes);
  t.define("v_swap_b32 v_swap_b16", swap_registers);
  t.define("v_permlane16_swap_b32 v_permlane32_swap_b32", swap_rows);
  t.define("v_permlane16_b32 v_permlanex16_b32", permute_rows);
  t.define("ds_bpermute_b32", [](Instruction &in) {
    return through_crossbar(in, [](int lane, int other, int) { return Move{lane, other}; });
  });
  t.define("ds_permute_b32", [](Instruction &in) {
    return through_crossbar(in, [](int lane, int other, int) { return Move{other, lane}; });
  });
  t.define("ds_swizzle_b32", [](Instruction &in) {
    return through_crossbar(in,
                            [](int lane, int, int by) { return Move{lane, swizzled(lane, by)}; });
  });
}
