// The local data share, which is a block's shared memory.
#include "access.h"

namespace {

Places places_at(Wave &wave, const Operand &address, u32 offset, int size) {
  const Register &addresses = *wave.registers(address);
  Places places;
  for_each_lane(wave.exec(),
                [&](int lane) { places[lane] = wave.lds.at(addresses[lane] + offset, size); });
  return places;
}

// One access, or two, whose offsets then count elements or rows of 64.
Step transfer(Instruction &in, bool loads, std::string suffix) {
  int count = 1, stride = 1;
  if (suffix[0] == '2') {
    count = 2, stride = suffix.find("64_b") != suffix.npos ? 64 : 1;
    suffix = suffix.substr(suffix.rfind('_') + 1);
  }
  Transfer transfer(suffix);
  std::array<i64, 2> offsets{in.number("offset")};
  if (count == 2)
    offsets = {in.number("offset0") * stride * transfer.size,
               in.number("offset1") * stride * transfer.size};
  return [=, operands = in.operands](Wave &wave) {
    Places places[2];
    for (int at = 0; at < count; at++)
      places[at] = places_at(wave, operands[loads], offsets[at], transfer.size);
    for (int at = 0; at < count; at++) {
      if (loads)
        transfer.load(wave, operands[0].word(at * transfer.size / 4), places[at]);
      else
        transfer.store(wave, operands[1 + at], places[at]);
    }
    wave.counters.start(LGKM, loads ? transfer.part(operands[0]) : Operand{});
  };
}

// Sixteen lanes read the rows of a matrix with sixteen columns, and each gets a column.
Step transposing_load(Instruction &in) {
  int bits = stoi(in.name.substr(in.name.rfind('b') + 1)), each = 64 / bits;
  return [=, operands = in.operands, offset = in.number("offset")](Wave &wave) {
    if (wave.exec() != ones(wave.lanes)) unknown("result, as some lanes are off");
    Places places = places_at(wave, operands[1], offset, 8);
    Lanes rows;
    for (int lane = 0; lane < wave.lanes; lane++) memcpy(&rows[lane], places[lane], 8);
    for (int lane = 0; lane < wave.lanes; lane++) {
      u64 column = 0;
      for (int row = 0; row < each; row++) {
        int element = 16 * row + lane % 16;
        u64 value = rows[(lane & -16) + element / each] >> element % each * bits & ones(bits);
        column |= value << row * bits;
      }
      wave.v[operands[0].first][lane] = column, wave.v[operands[0].first + 1][lane] = column >> 32;
    }
    wave.counters.start(LGKM, operands[0]);
  };
}

Step atomic(Instruction &in) {
  Atomic atomic(in.name.substr(3));
  bool returns = in.name.find("_rtn") != in.name.npos;
  Operand to = returns ? in.operands.at(0) : Operand{}, address = in.operands.at(returns);
  Operand data = in.operands.at(returns + 1), compared = in.operands.back();
  if (in.name.starts_with("ds_cmpst_")) std::swap(data, compared);
  return [=, offset = in.number("offset")](Wave &wave) {
    atomic.apply(wave, to, data, compared, places_at(wave, address, offset, atomic.size));
    wave.counters.start(LGKM, to);
  };
}

}  // namespace

void define_lds(Table &t) {
  for (auto [name, loads] : {std::pair<std::string, bool>{"ds_read", true},
                             {"ds_load", true},
                             {"ds_write", false},
                             {"ds_store", false}})
    t.define(name + "_* " + name + "2*", [loads, start = name.size()](Instruction &in) {
      return transfer(in, loads, in.name.substr(start + (in.name[start] == '_')));
    });
  t.define("ds_read_b64_tr_b16 ds_read_b64_tr_b8 ds_read_b64_tr_b4", transposing_load);
  t.define("ds_*", atomic);
}
