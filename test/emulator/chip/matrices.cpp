// The matrix cores: MFMA on CDNA, and WMMA on RDNA. They ignore EXEC.
#include "table.h"

namespace {

using std::string;

constexpr int MAX_ELEMENTS = 2048;

// How the elements of an operand are packed into a lane's registers.
struct Format {
  int bits;
  // For formats of at most 16 bits: the value of each code.
  const f32 *values = nullptr;
  u32 kept_bits = ~0u;

  f64 element(const Register *words, int lane, int index) const {
    if (bits == 64) return as<f64>(words[2 * index][lane] | u64(words[2 * index + 1][lane]) << 32);
    u32 code = words[index * bits / 32][lane] >> index * bits % 32 & ones(bits);
    return values ? values[code] : as<f32>(code & kept_bits);
  }
};

Format tabulated(const string &name, int bits, std::function<f32(u32)> decode) {
  static std::map<string, std::vector<f32>> tables;
  std::vector<f32> &values = tables[name];
  while (values.size() <= ones(bits)) values.push_back(decode(values.size()));
  return {bits, values.data()};
}

Format format_of(const Chip &chip, const string &name) {
  // The matrix cores of MI200 take denormal f16 and bf16 for zero.
  auto half = [&](auto x) -> f32 { return chip.name == "gfx90a" ? flushed(x) : x; };
  auto small = [&](const Minifloat &of) {
    return tabulated(chip.name + name, of.bits, [&](u32 code) { return of.decode(code); });
  };
  if (name == "f64") return {64};
  if (name == "f32") return {32};
  if (name == "xf32") return {32, nullptr, ~u32(ones(13))};
  if (name == "f16")
    return tabulated(chip.name + name, 16, [&](u32 x) { return half(as<f16>(x)); });
  if (name == "bf16")
    return tabulated(chip.name + name, 16, [&](u32 x) { return half(from_bf16(x)); });
  if (name == "i8") return tabulated(name, 8, [](u32 x) { return i8(x); });
  if (name == "u8") return tabulated(name, 8, [](u32 x) { return x; });
  if (name == "fp8") return small(chip.fp8());
  if (name == "bf8") return small(chip.bf8());
  if (name == "fp4") return small(E2M1);
  unknown("format " + name);
}

// A or B. Each block of it is kept as k rows of `side` numbers.
struct Factor {
  Operand registers, scale;
  Format format;
  // Where in the registers each of those numbers is, and which lane has its scale.
  struct Place {
    u8 lane, index, scale_lane;
  };
  std::vector<Place> places;

  void read(Wave &wave, f64 *numbers) const {
    const Register *words = wave.registers(registers);
    for (size_t at = 0; at < places.size(); at++)
      numbers[at] = format.element(words, places[at].lane, places[at].index);
    if (scale.kind == Operand::none) return;
    Lanes powers;
    wave.read(scale, WORD, powers);
    for (size_t at = 0; at < places.size(); at++) {
      int power = powers[places[at].scale_lane];
      numbers[at] *= power == 255 ? NAN : as<f64>(u64(power - 127 + BIAS<f64>) << 52);
    }
  }
};

struct Product {
  int blocks, side, depth;
  Factor a, b;
  Operand c, d;
  // "f32", "f64", "i32", "f16" or "bf16".
  string result;
  // Where each number of C and D is: a lane, and an index among its elements.
  std::vector<std::pair<u8, u8>> places;
  // An f32 or f64 product is a chain of fused multiply-adds. The others round once.
  bool is_chained = false, is_flushed = false;
  // RDNA 3 gives each 16-bit result one half of a register.
  int half = -1;

  void run(Wave &wave) const;
  void accumulate(const f64 *left, const f64 *right, f64 *sums) const;
  Operand element(const Operand &of, int index) const;
};

Operand Product::element(const Operand &of, int index) const {
  if (of.kind != Operand::vector) return of;
  if (result.ends_with("16"))
    return half < 0 ? of.word(index / 2).half(index % 2) : of.word(index).half(half);
  Operand part = of.word(result == "f64" ? 2 * index : index);
  part.count = result == "f64" ? 2 : 1;
  return part;
}

void Product::accumulate(const f64 *left, const f64 *right, f64 *__restrict sums) const {
  bool rounds = is_chained && result == "f32";
  for (int row = 0; row < side; row++, sums += side) {
    for (int k = 0; k < depth; k++) {
      const f64 x = left[k * side + row], *ys = &right[k * side];
      if (rounds)
        for (int at = 0; at < side; at++) sums[at] = std::fma(f32(x), f32(ys[at]), f32(sums[at]));
      else
        for (int at = 0; at < side; at++) sums[at] = std::fma(x, ys[at], sums[at]);
    }
  }
}

void Product::run(Wave &wave) const {
  alignas(64) f64 left[MAX_ELEMENTS], right[MAX_ELEMENTS], sums[MAX_ELEMENTS];
  alignas(64) Lanes elements[32];
  int count = places.size() / wave.lanes, bits = stoi(result.substr(result.size() - 2));
  char kind = result[0];
  Type type{kind == 'i' ? 'i' : 'f', bits};
  a.read(wave, left), b.read(wave, right);
  for (int index = 0; index < count; index++) wave.read(element(c, index), type, elements[index]);
  for (size_t at = 0; at < places.size(); at++) {
    u64 x = elements[places[at].second][places[at].first];
    sums[at] = kind == 'i'   ? i32(x)
               : kind == 'b' ? from_bf16(x)
               : bits == 32  ? as<f32>(x)
               : bits == 64  ? as<f64>(x)
                             : f64(as<f16>(x));
  }
  for (int block = 0; block < blocks; block++)
    accumulate(&left[block * depth * side], &right[block * depth * side],
               &sums[block * side * side]);
  for (size_t at = 0; at < places.size(); at++) {
    f64 x = sums[at];
    elements[places[at].second][places[at].first] =
        kind == 'i'   ? u32(i64(x))
        : kind == 'b' ? to_bf16(x)
        : bits == 32  ? bits_of(is_flushed ? flushed(f32(x)) : f32(x))
        : bits == 64  ? bits_of(x)
                      : bits_of(f16(x));
  }
  for (int index = 0; index < count; index++)
    wave.write(element(d, index), type, elements[index], ones(wave.lanes));
}

// The words of a name such as v_mfma_f32_32x32x16_fp8_bf8 or v_mfma_f32_4x4x4bf16_1k.
struct Name {
  string result, a, b;
  int side, depth;
  bool is_scaled;

  explicit Name(const string &name) {
    std::vector<string> words = split(name, '_');
    is_scaled = std::erase(words, "scale");
    std::erase_if(words, [](const string &word) {
      return word == "1k" || (word.back() == 'b' && isdigit(word[0]));
    });
    int length = 0;
    if (words.size() < 4 || sscanf(words[3].c_str(), "%dx%*dx%d%n", &side, &depth, &length) < 2)
      unknown("instruction");
    result = words[2], words[3].erase(0, length);
    a = words[3].empty() ? words.at(4) : words[3], b = words.back();
  }
};

Product product_of(const Name &name, const Instruction &in) {
  const std::vector<Operand> &operands = in.operands;
  Product product{
      1,           name.side,  name.depth, {operands.at(1)}, {operands.at(2)}, operands.at(3),
      operands[0], name.result};
  product.is_chained = name.a == "f32" || name.a == "f64";
  return product;
}

// Lanes hold a row each, then the blocks, and then the runs along k.
void lay_out_mfma(const Product &p, Factor &factor, int broadcast_group, int broadcast_block,
                  bool is_split) {
  int groups = 64 / (p.side * p.blocks), run = p.depth / groups / (is_split ? 2 : 1);
  for (int block = 0; block < p.blocks; block++) {
    int source = (block & -broadcast_group) + broadcast_block;
    for (int k = 0; k < p.depth; k++)
      for (int row = 0; row < p.side; row++)
        factor.places.push_back({u8(row + p.side * (source + p.blocks * (k / run % groups))),
                                 u8(k % run + k / (run * groups) * run),
                                 u8(row + p.side * (k / 32))});
  }
}

// The formulas of the manual's section "Output Layout".
void lay_out_mfma_result(Product &p) {
  int height = p.result == "f64" ? 1 : 4, each = p.side * p.side / height;
  int blocks_across = (64 + each - 1) / each, groups_across = 64 / blocks_across / p.side;
  int items = p.side / (height * groups_across);
  for (int block = 0; block < p.blocks; block++)
    for (int row = 0; row < p.side; row++)
      for (int column = 0; column < p.side; column++)
        p.places.emplace_back(column + p.side * (row / height % groups_across +
                                                 groups_across * (block % blocks_across)),
                              row % height + height * (row / (height * groups_across) +
                                                       items * (block / blocks_across)));
}

// B's lanes may first be rearranged, by the modifier blgp.
int regrouped(int lane, int pattern) {
  if (pattern >= 4) return lane % 16 + 16 * (pattern - 4);
  return pattern == 3 ? (lane + 16) % 64 : pattern ? lane % 32 + 32 * (pattern - 1) : lane;
}

Product mfma(const Chip &chip, Instruction &in) {
  Name name(in.name);
  Product p = product_of(name, in);
  if (name.side == 4 && name.result == "f64") unknown("instruction");
  p.blocks = p.d.count * 64 / (name.result == "f64" ? 2 : 1) / (p.side * p.side);
  p.is_flushed = chip.name == "gfx90a" && name.a.ends_with("f16");
  int cbsz = in.number("cbsz"), abid = in.number("abid"), blgp = in.number("blgp");
  bool is_mixed = name.a == "f8f6f4";
  if (is_mixed) {
    // Here those two modifiers name the formats.
    const char *formats[] = {"fp8", "bf8", "fp6", "bf6", "fp4"};
    name.a = formats[std::exchange(cbsz, 0)], name.b = formats[std::exchange(blgp, 0)];
  }
  p.a.format = format_of(chip, name.a), p.b.format = format_of(chip, name.b);
  // Eight registers are filled as two sets of four.
  lay_out_mfma(p, p.a, 1 << cbsz, abid, is_mixed && p.a.format.bits == 8);
  lay_out_mfma(p, p.b, 1, 0, is_mixed && p.b.format.bits == 8);
  for (Factor::Place &place : p.b.places) place.lane = regrouped(place.lane, blgp);
  lay_out_mfma_result(p);
  if (name.is_scaled) {
    u32 low = in.bits("op_sel"), high = in.bits("op_sel_hi");
    p.a.scale = in.operands.at(4).field(8 * (low & 1) + 16 * (high & 1), 8);
    p.b.scale = in.operands.at(5).field(4 * (low & 2) + 8 * (high & 2), 8);
  }
  return p;
}

// RDNA 3 wants a whole row in each lane, and again in the upper lanes. RDNA 4 divides it.
Product wmma(const Chip &chip, Instruction &in) {
  Name name(in.name);
  Product p = product_of(name, in);
  if (name.a == "iu8") {
    u32 signs = in.bits("neg_lo");
    name.a = signs & 1 ? "i8" : "u8", name.b = signs & 2 ? "i8" : "u8";
  }
  p.a.format = format_of(chip, name.a), p.b.format = format_of(chip, name.b);
  bool is_divided = chip.generation > 11;
  int run = 64 / p.a.format.bits;
  for (int k = 0; k < p.depth; k++) {
    int index = is_divided ? k % run + k / (2 * run) * run : k;
    for (int row = 0; row < 16; row++) {
      // The odd rows of D are in the upper lanes. Taking their A from there needs the copy.
      p.a.places.push_back({u8(row + 16 * ((is_divided ? k / run : row) % 2)), u8(index)});
      p.b.places.push_back({u8(row + 16 * ((is_divided ? k / run : k) % 2)), u8(index)});
    }
  }
  for (int row = 0; row < 16; row++)
    for (int column = 0; column < 16; column++)
      p.places.emplace_back(column + 16 * (is_divided ? row / 8 : row % 2),
                            is_divided ? row % 8 : row / 2);
  if (!is_divided && name.result.ends_with("16")) p.half = in.bits("op_sel") >> 2;
  return p;
}

}  // namespace

void define_matrices(Table &t) {
  for (auto [names, decode] : {std::pair{"v_mfma_*", &mfma}, {"v_wmma_*", &wmma}})
    t.define(names, [&t, decode](Instruction &in) -> Step {
      return [product = decode(t.chip, in)](Wave &wave) { product.run(wave); };
    });
}
