// Global, flat, scratch and buffer instructions. There are no caches, so their hints do nothing.
#include "access.h"

namespace {

// Finds where each active lane's bytes are.
using Addressing = std::function<void(Wave &, int size, Places &)>;

// A flat address may only point to global memory.
Addressing global(Operand vector, Operand scalar, i64 offset) {
  return [=](Wave &wave, int size, Places &places) {
    Lanes addresses;
    wave.read(vector, ADDRESS, addresses);
    u64 base = wave.read_scalar(scalar, ADDRESS) + offset;
    for_each_lane(wave.exec(),
                  [&](int lane) { places[lane] = wave.memory->at(base + addresses[lane], size); });
  };
}

Addressing scratch(Operand vector, Operand scalar, i64 offset) {
  return [=](Wave &wave, int size, Places &places) {
    Lanes addresses;
    wave.read(vector, WORD, addresses);
    u32 base = wave.read_scalar(scalar, WORD) + offset;
    for_each_lane(wave.exec(), [&](int lane) {
      places[lane] = wave.scratch(lane).at(base + addresses[lane], size);
    });
  };
}

// A raw buffer, or the one that holds gfx90a's scratch memory.
Addressing buffer(Operand vector, Operand descriptor, Operand scalar, i64 offset) {
  return [=](Wave &wave, int size, Places &places) {
    Lanes offsets;
    wave.read(vector, WORD, offsets);
    u64 base = wave.read_scalar(descriptor, ADDRESS);
    u32 extent = wave.s[descriptor.first + 2], uniform = wave.read_scalar(scalar, WORD);
    bool is_scratch = wave.lanes == 64 && wave.s[descriptor.first + 3] & ADDS_LANE;
    if (!is_scratch && base >> 48) unknown("kind of buffer: it has a stride");
    for_each_lane(wave.exec(), [&](int lane) {
      // The sum wraps, as LLVM assumes.
      u32 at = offsets[lane] + offset;
      places[lane] = is_scratch ? wave.scratch(lane).at(uniform / wave.lanes + at, size)
                     : u64(at) + size <= extent ? wave.memory->at(base + uniform + at, size)
                                                : nullptr;
    });
  };
}

// `first` is the place of the address among the operands. A global one may have data after it.
Addressing addressing(Instruction &in, size_t first, i64 offset) {
  std::vector<Operand> &operands = in.operands;
  if (in.name.starts_with("flat")) return global(operands.at(first), {}, offset);
  if (in.name.starts_with("global")) return global(operands.at(first), operands.back(), offset);
  if (in.name.starts_with("scratch")) return scratch(operands.at(first), operands.back(), offset);
  in.flag("offen");
  return buffer(operands.at(operands.size() - 3), operands.end()[-2], operands.back(), offset);
}

// Says whether an atomic returns the old value.
bool take_cache_hints(Instruction &in) {
  for (const char *hint : {"sc1", "nt", "slc", "dlc", "scope"}) in.flag(hint);
  return in.flag("sc0") | in.flag("glc") | (in.text("th").find("RETURN") != std::string::npos);
}

// A flat access counts twice, and may end in any order.
void start(Wave &wave, Counter counter, const Operand &destination, bool is_flat) {
  wave.counters.start(counter, destination, !is_flat);
  if (is_flat) wave.counters.start(LGKM, destination, false);
}

// The bytes arrive with the wait, and are garbage until then. So a read of them that comes too
// early is wrong, and so is one of what they replace that comes too late.
Step load_into_lds(Instruction &in, Transfer transfer) {
  i64 offset = in.number("offset");
  return [=, locate = addressing(in, 0, offset)](Wave &wave) {
    Places places;
    locate(wave, transfer.size, places);
    int size = std::max(transfer.size, 4), stride = std::bit_ceil(u32(size));
    std::vector<std::pair<u8 *, std::array<u8, 16>>> copies;
    for_each_lane(wave.exec(), [&](int lane) {
      auto &[to, bytes] = copies.emplace_back();
      to = wave.lds.at(wave.s[M0] + offset + lane * stride, size);
      if (places[lane]) memcpy(&bytes, places[lane], transfer.size);
      memset(to, GARBAGE, size);
    });
    wave.counters.start(VM, {}, true, [size, copies = std::move(copies)] {
      for (auto &[to, bytes] : copies) memcpy(to, &bytes, size);
    });
  };
}

Step load(Instruction &in, const std::string &suffix) {
  if (suffix.starts_with("lds_")) return load_into_lds(in, Transfer(suffix.substr(4)));
  Transfer transfer(suffix);
  if (in.flag("lds")) return load_into_lds(in, transfer);
  return [=, locate = addressing(in, 1, in.number("offset")), to = in.operands[0],
          is_flat = in.name.starts_with("flat")](Wave &wave) {
    Places places;
    locate(wave, transfer.size, places);
    transfer.load(wave, to, places);
    start(wave, VM, transfer.part(to), is_flat);
  };
}

Step store(Instruction &in, const std::string &suffix, Counter counter) {
  Transfer transfer(suffix);
  return [=, locate = addressing(in, 0, in.number("offset")), is_flat = in.name.starts_with("flat"),
          from = in.operands.at(!in.name.starts_with("buffer"))](Wave &wave) {
    Places places;
    locate(wave, transfer.size, places);
    transfer.store(wave, from, places);
    start(wave, counter, {}, is_flat);
  };
}

Step atomic(Instruction &in, const std::string &suffix, bool returns, Counter counter) {
  Atomic atomic(suffix);
  Operand data = in.operands.at(in.name.starts_with("buffer") ? 0 : returns + 1);
  Operand to = returns ? in.operands[0] : Operand{},
          compared = data.word(atomic.compares * atomic.size / 4);
  to.count = data.count = compared.count = atomic.size / 4;
  // LLVM updates half a word by comparing and swapping all of it.
  int needed = in.name == "global_atomic_cmpswap" ? 2 : atomic.size;
  return [=, locate = addressing(in, returns, in.number("offset")),
          is_flat = in.name.starts_with("flat")](Wave &wave) {
    Places places;
    locate(wave, needed, places);
    atomic.apply(wave, to, data, compared, places);
    start(wave, returns ? VM : counter, to, is_flat);
  };
}

Step access(const Chip &chip, Instruction &in) {
  bool returns = take_cache_hints(in);
  std::vector<std::string> words = split(in.name, '_');
  if (words.size() < 3) unknown("instruction");
  std::string suffix = in.name.substr(words[0].size() + words[1].size() + 2);
  if (words[1] == "load") return load(in, suffix);
  if (words[1] == "store") return store(in, suffix, chip.stores());
  if (words[1] == "atomic") return atomic(in, suffix, returns, chip.stores());
  unknown("instruction");
}

Decoder cache_control(Counter counter) {
  return [=](Instruction &in) -> Step {
    take_cache_hints(in);
    return [=](Wave &wave) { wave.counters.start(counter); };
  };
}

}  // namespace

void define_vector_memory(Table &t) {
  t.define("global_* flat_* scratch_* buffer_*",
           [&t](Instruction &in) { return access(t.chip, in); });
  t.define("buffer_inv buffer_invl2 buffer_wbinvl1_vol buffer_wbinvl1 global_inv",
           cache_control(VM));
  t.define("buffer_wbl2 global_wb buffer_gl0_inv buffer_gl1_inv", cache_control(t.chip.stores()));
}
