// Runs a grid. This is the interface that chip.py calls.
#include <list>
#include <memory>

#include "program.h"

// What the command processor takes from the packet and the kernel's descriptor.
struct Launch {
  u64 base, entry;
  u32 grid[3], threads, lanes, lds_size, scratch_size;
  // The first scalar registers, and a bit for each block id that follows them.
  u32 user_count, user[32], block_ids;
  const Allocation *allocations;
  u64 allocation_count, most_instructions;
  // Lets the host answer a wave that sleeps.
  void (*serve)();
};

namespace {

// A wave runs so long before others get a turn. If that happens, it may be waiting for a block
// that has not started, so another one does.
constexpr u64 TURN = 1 << 16;
constexpr size_t MAX_RESIDENT = 64;

struct Block {
  u32 id[3];
  std::vector<u8> lds;
  std::vector<std::unique_ptr<Wave>> waves;
};

class Dispatch {
 public:
  Dispatch(const Program &program, const Launch &launch)
      : program(program), launch(launch), memory({launch.allocations, launch.allocation_count}) {}

  u64 run() {
    u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2], started = 0;
    while (started < blocks || !resident.empty()) {
      if (started < blocks && resident.size() < MAX_RESIDENT) admit(started++);
      for (auto block = resident.begin(); block != resident.end();) {
        auto current = block++;
        if (take_turn(*current)) spare.splice(spare.end(), resident, current);
      }
    }
    return executed;
  }

 private:
  void admit(u64 number) {
    if (spare.empty()) spare.emplace_back();
    resident.splice(resident.end(), spare, spare.begin());
    Block &block = resident.back();
    for (u64 axis = 0, rest = number; axis < 3; rest /= launch.grid[axis++])
      block.id[axis] = rest % launch.grid[axis];
    block.lds.assign(launch.lds_size, GARBAGE);
    size_t count = (launch.threads + launch.lanes - 1) / launch.lanes;
    while (block.waves.size() < count) block.waves.emplace_back(new Wave);
    // Waves run one at a time, so a missing barrier shows. Every other block takes them backwards.
    for (size_t at = 0; at < count; at++)
      start(*block.waves[at], block, number % 2 ? count - 1 - at : at);
  }

  void start(Wave &wave, Block &block, u32 number) {
    wave.state = Wave::running, wave.lanes = launch.lanes, wave.arrivals = 0, wave.scc = true;
    wave.base = launch.base, wave.pc = launch.entry, wave.memory = &memory;
    wave.lds = {"shared memory", block.lds};
    wave.private_memory.assign(launch.scratch_size * launch.lanes, GARBAGE);
    memset(&wave.s, GARBAGE, sizeof wave.s);
    for (int file = 0; file < 2; file++)
      memset(&wave.v[file * ACCUMULATORS], GARBAGE,
             program.vector_registers[file] * sizeof(Register));

    u32 *next = std::copy_n(launch.user, launch.user_count, wave.s.begin());
    if (program.table.chip.generation > 11) {
      wave.s[TTMP + 7] = halves(block.id[1], block.id[2]);
      wave.s[TTMP + 8] = number << 25, wave.s[TTMP + 9] = block.id[0];
    } else {
      for (int axis = 0; axis < 3; axis++)
        if (launch.block_ids >> axis & 1) *next++ = block.id[axis];
      // The wave's offset in gfx90a's scratch memory.
      if (program.table.chip.name == "gfx90a") *next = 0;
    }
    u32 first = number * launch.lanes;
    wave.write_scalar(scalar_register(EXEC, 2),
                      ones(std::min(launch.threads - first, launch.lanes)));
    for (u32 lane = 0; lane < launch.lanes; lane++) wave.v[0][lane] = first + lane;
  }

  // Until the block ends, which it returns, or only waves that must wait are left.
  bool take_turn(Block &block) {
    for (bool must_yield = false; !must_yield;) {
      u64 passed = ~u64(0);
      for (auto &wave : block.waves)
        if (wave->state != Wave::ended) passed = std::min(passed, wave->arrivals);
      if (passed == ~u64(0)) return true;
      for (auto &wave : block.waves) {
        if (wave->state == Wave::ended || (wave->state == Wave::waiting && wave->arrivals > passed))
          continue;
        must_yield |= resume(*wave, block);
      }
    }
    return false;
  }

  bool resume(Wave &wave, const Block &block) {
    wave.state = Wave::running;
    u64 before = executed;
    try {
      executed += program.run(wave, TURN);
    } catch (const Fault &fault) {
      auto [x, y, z] = block.id;
      using std::to_string;
      throw Fault{fault.message + ", block (" + to_string(x) + ", " + to_string(y) + ", " +
                  to_string(z) + ")"};
    }
    if (executed > launch.most_instructions)
      throw Fault{"too large to emulate: over " + std::to_string(launch.most_instructions) +
                  " instructions"};
    if (wave.state == Wave::ended) wave.counters.clear();
    if (wave.state == Wave::paused) launch.serve();
    // A block that spins round a barrier never uses up one wave's turn.
    return wave.state == Wave::paused || before / TURN != executed / TURN;
  }

  const Program &program;
  const Launch &launch;
  Memory memory;
  std::list<Block> resident, spare;
  u64 executed = 0;
};

template <class Body> const char *reporting(Body body) {
  thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const Fault &fault) {
    return (message = fault.message).c_str();
  }
}

}  // namespace

// These two return null, or what went wrong.
extern "C" const char *load(const char *chip, const char *listing, Program **program) {
  return reporting([&] { *program = new Program(chip, listing); });
}

extern "C" const char *run(const Program *program, const Launch *launch, u64 *executed) {
  return reporting([&] { *executed = Dispatch(*program, *launch).run(); });
}

extern "C" void unload(Program *program) { delete program; }
