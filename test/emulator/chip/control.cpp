// Branches, barriers, waits, and the hints that change no result.
#include "table.h"

namespace {

Decoder always(Step step) {
  return [=](Instruction &) { return step; };
}

void define_branch(Table &t, const char *name, bool is_taken(const Wave &)) {
  t.define(name, [=](Instruction &in) -> Step {
    return [=, target = in.next + 4 * in.immediate()](Wave &wave) {
      if (is_taken(wave)) wave.pc = target;
    };
  });
}

bool any_vcc(const Wave &wave) { return wave.read_scalar(wave.mask_register(VCC), ADDRESS); }

void define_branches(Table &t) {
  define_branch(t, "s_branch", [](const Wave &) { return true; });
  define_branch(t, "s_cbranch_scc0", [](const Wave &wave) { return !wave.scc; });
  define_branch(t, "s_cbranch_scc1", [](const Wave &wave) { return wave.scc; });
  define_branch(t, "s_cbranch_vccz", [](const Wave &wave) { return !any_vcc(wave); });
  define_branch(t, "s_cbranch_vccnz", any_vcc);
  define_branch(t, "s_cbranch_execz", [](const Wave &wave) { return !wave.exec(); });
  define_branch(t, "s_cbranch_execnz", [](const Wave &wave) { return wave.exec() != 0; });
  t.define("s_getpc_b64 s_setpc_b64 s_swappc_b64", [](Instruction &in) -> Step {
    Operand link = in.name == "s_setpc_b64" ? Operand{} : in.operands.at(0);
    return [link, jumps = in.name != "s_getpc_b64", to = in.operands.back()](Wave &wave) {
      u64 next = wave.base + wave.pc;
      if (jumps) wave.pc = wave.read_scalar(to, ADDRESS) - wave.base;
      wave.write_scalar(link, next);
    };
  });
}

Step waiting(std::vector<std::pair<Counter, int>> limits) {
  return [=](Wave &wave) {
    for (auto [counter, left] : limits) wave.counters.wait(counter, left);
  };
}

void define_waits(Table &t) {
  t.define("s_waitcnt", [](Instruction &in) {
    std::vector<std::pair<Counter, int>> limits;
    for (auto [name, counter] : {std::pair{"vmcnt", VM}, {"lgkmcnt", LGKM}})
      if (int left = in.number(name, -1); left >= 0) limits.push_back({counter, left});
    in.flag("expcnt");
    return waiting(limits);
  });
  for (auto [names, counter] : {std::pair{"s_wait_loadcnt", VM},
                                {"s_wait_dscnt", LGKM},
                                {"s_wait_storecnt s_waitcnt_vscnt", VS},
                                {"s_wait_kmcnt", KM}})
    t.define(names, [counter](Instruction &in) { return waiting({{counter, in.immediate()}}); });
  for (auto [name, counter] :
       {std::pair{"s_wait_loadcnt_dscnt", VM}, {"s_wait_storecnt_dscnt", VS}})
    t.define(name, [counter](Instruction &in) {
      return waiting({{counter, in.immediate() >> 8 & 63}, {LGKM, in.immediate() & 63}});
    });
}

void define_barriers(Table &t) {
  t.define("s_barrier s_barrier_signal s_barrier_wait", [](Instruction &in) -> Step {
    // RDNA 4 splits a barrier in two. -1 is the one of the whole block.
    if (!in.operands.empty() && i16(in.operands[0].value) != -1) unknown("barrier");
    bool signals = in.name != "s_barrier_wait", waits = in.name != "s_barrier_signal";
    return [=](Wave &wave) {
      wave.arrivals += signals;
      if (waits) wave.state = Wave::waiting;
    };
  });
}

Step ignored(Instruction &in) {
  in.modifiers.clear();
  return [](Wave &) {};
}

}  // namespace

void define_control(Table &t) {
  define_branches(t), define_waits(t), define_barriers(t);
  t.define("s_endpgm", always([](Wave &wave) { wave.state = Wave::ended; }));
  t.define("s_sleep", always([](Wave &wave) { wave.state = Wave::paused; }));
  t.define("s_trap s_sethalt s_code_end", always([](Wave &) { throw Fault{"the kernel traps"}; }));
  // These follow a trap on RDNA 3, to halt the queue.
  t.define("s_sendmsg_rtn_b32", [](Instruction &in) -> Step {
    in.modifiers.clear();
    return [](Wave &) { unknown("message"); };
  });
  // A message frees registers early, or interrupts the host, which looks anyway.
  t.define(
      "s_nop v_nop s_setprio s_clause s_delay_alu s_wait_alu s_waitcnt_depctr s_sendmsg "
      "s_set_inst_prefetch_distance s_wait_expcnt s_wait_samplecnt s_wait_bvhcnt",
      ignored);
}
