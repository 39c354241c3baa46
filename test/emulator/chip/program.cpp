#include "program.h"

#include <stdexcept>

namespace {

using std::string, std::string_view;

const Table &table_for(const string &chip) {
  static std::map<string, Table> tables;
  int generation = chip.size() == 6 ? 9 : stoi(chip.substr(3, 2));
  return tables.try_emplace(chip, Chip{chip, generation}).first->second;
}

// VOPD: both halves read their sources before either writes.
Step paired(Step first, Step second, Operand result) {
  return [=](Wave &wave) {
    Register &shared = wave.v[result.first], other = shared;
    first(wave), std::swap(shared, other);
    second(wave), shared = other;
  };
}

}  // namespace

Program::Program(const string &chip, string text) : table(table_for(chip)), listing(move(text)) {
  // A line is: a tab, the instruction, "// ", its address, ":", and its words.
  for (size_t at = 0; (at = listing.find("\n\t", at)) != listing.npos;) {
    size_t comment = listing.find("// ", at += 2);
    string_view line(&listing[at], listing.find_last_not_of(' ', comment - 1) + 1 - at);
    char *word;
    u64 address = strtoull(&listing[comment + 3], &word, 16), next = address;
    u32 encoding = strtoul(++word, nullptr, 16);
    for (; word[0] == ' ' && isxdigit(word[1]); word += 9) next += 4;
    try {
      entries.push_back({decode(line, next, encoding), next, line});
    } catch (const Fault &fault) {
      throw Fault{fault.message + ": " + string(line)};
    } catch (const std::logic_error &) {
      throw Fault{"unknown operands: " + string(line)};
    }
    starts.resize(address / 4 + 1);
    starts.back() = entries.size();
  }
}

Step Program::decode(string_view text, u64 next, u32 encoding) {
  if (size_t at = text.find(" :: "); at != text.npos)
    return paired(decode(text.substr(0, at), next, 0), decode(text.substr(at + 4), next, 0),
                  parse(text.substr(0, at)).operands.at(0));
  Instruction in = parse(text);
  in.next = next, in.encoding = encoding;
  for (const Operand &each : in.operands) {
    if (each.kind != Operand::vector) continue;
    int &count = vector_registers[each.first / ACCUMULATORS];
    count = std::max(count, each.first % ACCUMULATORS + each.count);
  }
  Step step = table.decode(in);
  if (!in.modifiers.empty()) unknown("modifier " + in.modifiers.begin()->first);
  return step;
}

u64 Program::run(Wave &wave, u64 most) const {
  u64 count = 0;
  for (; count < most && wave.state == Wave::running; count++) {
    u64 address = wave.pc;
    u32 start = address / 4 < starts.size() ? starts[address / 4] : 0;
    if (!start) throw Fault{"no instruction starts at " + hex(address)};
    const Entry &entry = entries[start - 1];
    try {
      wave.pc = entry.next;
      entry.step(wave);
    } catch (const Fault &fault) {
      throw Fault{fault.message + ", in `" + string(entry.text) + "` at " + hex(address)};
    }
  }
  return count;
}
