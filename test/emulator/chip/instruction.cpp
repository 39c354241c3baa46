#include "instruction.h"

#include <charconv>
#include <optional>

using std::string, std::string_view;

string hex(u64 number) {
  char digits[16];
  return "0x" + string(digits, std::to_chars(digits, digits + 16, number, 16).ptr);
}

std::vector<string> split(string_view text, char separator) {
  std::vector<string> parts;
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
  }
  return parts;
}

Operand Operand::word(int index) const {
  Operand part = *this;
  part.first += index, part.count = 1;
  return part;
}

Operand Operand::field(int at, int bits) const {
  Operand part = *this;
  part.offset = at, part.width = bits, part.keeps_rest = true;
  return part;
}

bool Instruction::flag(const char *modifier) { return modifiers.erase(modifier); }

string Instruction::text(const char *modifier, const char *otherwise) {
  auto found = modifiers.extract(modifier);
  return found ? found.mapped() : otherwise;
}

i64 Instruction::number(const char *modifier, i64 otherwise) {
  string digits = text(modifier);
  return digits.empty() ? otherwise : std::stoll(digits, nullptr, 0);
}

std::vector<int> Instruction::list(const char *modifier) {
  std::vector<int> items;
  for (string &item : split(text(modifier, "[").substr(1), ',')) items.push_back(std::stoi(item));
  return items;
}

u32 Instruction::bits(const char *modifier, u32 otherwise) {
  std::vector<int> items = list(modifier);
  u32 found = 0;
  for (size_t at = 0; at < items.size(); at++) found |= items[at] << at;
  return items.empty() ? otherwise : found;
}

namespace {

bool strip(string_view &text, string_view prefix, string_view suffix = "") {
  if (!text.starts_with(prefix) || !text.ends_with(suffix)) return false;
  text = text.substr(prefix.size(), text.size() - prefix.size() - suffix.size());
  return true;
}

// "7" or "[4:7]".
std::optional<Operand> registers(string_view text, Operand::Kind kind, int base) {
  strip(text, "[", "]");
  int first, last;
  auto [end, error] = std::from_chars(text.begin(), text.end(), first);
  if (error != std::errc()) return {};
  if (last = first; end != text.end()) std::from_chars(end + 1, text.end(), last);
  return Operand{kind, base + first, last - first + 1};
}

Operand constant(const string &text) {
  if (text.starts_with("0x")) return {.kind = Operand::literal, .value = i64(stoull(text, 0, 16))};
  if (text.find('.') != text.npos) return {.kind = Operand::real, .fraction = stod(text)};
  return {.kind = Operand::integer, .value = stoll(text, 0, 0)};
}

std::optional<Operand> bare_operand(string_view text) {
  static const std::map<string_view, Operand> named{{"vcc", scalar_register(VCC, 2)},
                                                    {"vcc_lo", scalar_register(VCC)},
                                                    {"vcc_hi", scalar_register(VCC + 1)},
                                                    {"exec", scalar_register(EXEC, 2)},
                                                    {"exec_lo", scalar_register(EXEC)},
                                                    {"exec_hi", scalar_register(EXEC + 1)},
                                                    {"m0", scalar_register(M0)},
                                                    {"src_scc", {Operand::scc}},
                                                    {"null", {}},
                                                    {"off", {}}};
  if (isdigit(text[0]) || text[0] == '-') return constant(string(text));
  if (auto found = named.find(text); found != named.end()) return found->second;
  if (strip(text, "ttmp")) return registers(text, Operand::scalar, TTMP);
  if (strip(text, "s")) return registers(text, Operand::scalar, 0);
  if (strip(text, "a")) return registers(text, Operand::vector, ACCUMULATORS);
  if (strip(text, "v")) return registers(text, Operand::vector, 0);
  return {};
}

std::optional<Operand> operand(string_view text) {
  bool is_negated =
      strip(text, "neg(", ")") || (!isdigit(text.at(text[0] == '-')) && strip(text, "-"));
  bool is_absolute = strip(text, "|", "|"), is_sign_extended = strip(text, "sext(", ")");
  strip(text, "lit(", ")");
  int half = strip(text, "", ".l") ? 0 : strip(text, "", ".h") ? 1 : -1;
  std::optional<Operand> found = bare_operand(text);
  if (!found) return {};
  found->is_negated = is_negated, found->is_absolute = is_absolute;
  found->is_sign_extended = is_sign_extended;
  return half < 0 ? found : found->half(half);
}

// Split at the spaces and commas that no bracket holds.
std::vector<string_view> tokens(string_view text) {
  std::vector<string_view> found;
  for (size_t start = 0, at = 0, depth = 0; at <= text.size(); at++) {
    char next = at < text.size() ? text[at] : ' ';
    depth += (next == '(' || next == '[') - (next == ')' || next == ']');
    if (depth || (next != ' ' && next != ',')) continue;
    if (at > start) found.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return found;
}

}  // namespace

Instruction parse(string_view text) {
  std::vector<string_view> words = tokens(text);
  string_view name = words.at(0);
  for (string_view suffix : {"_dpp", "_sdwa", "_e32", "_e64"}) strip(name, "", suffix);
  Instruction parsed{string(name)};
  for (size_t at = 1; at < words.size(); at++) {
    if (auto found = operand(words[at])) {
      parsed.operands.push_back(*found);
    } else {
      // "glc", "offset:16" or "vmcnt(0)".
      size_t end = words[at].find_first_of(":(");
      string value(end == text.npos ? "" : words[at].substr(end + 1));
      parsed.modifiers[string(words[at].substr(0, end))] = value;
    }
  }
  return parsed;
}
