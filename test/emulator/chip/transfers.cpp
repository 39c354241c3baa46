#include "access.h"

Transfer::Transfer(const std::string &suffix) {
  static const std::map<std::string, int> sizes{{"byte", 1},     {"ubyte", 1},    {"sbyte", 1},
                                                {"short", 2},    {"ushort", 2},   {"sshort", 2},
                                                {"dword", 4},    {"dwordx2", 8},  {"dwordx3", 12},
                                                {"dwordx4", 16}, {"dwordx8", 32}, {"dwordx16", 64}};
  for (std::string &word : split(suffix, '_')) {
    if (word == "d16" || word == "hi") {
      half = word == "hi";
    } else if (size) {
      unknown("instruction");
    } else {
      bool has_bits = word.size() > 1 && isdigit(word[1]);
      size = has_bits ? stoi(word.substr(1)) / 8 : sizes.contains(word) ? sizes.at(word) : 0;
      is_signed = word[0] == 'i' || word == "sbyte" || word == "sshort";
      if (!size) unknown("instruction");
    }
  }
}

void Transfer::load(Wave &wave, const Operand &to, const Places &places) const {
  Register *words = &wave.v[to.first];
  for_each_lane(wave.exec(), [&](int lane) {
    const u8 *place = places[lane];
    if (size < 4) {
      u32 value = !place ? 0 : size == 1 ? place[0] : place[0] | place[1] << 8;
      if (is_signed) value = sign_extend(value, 8 * size);
      u32 &word = words[0][lane];
      word = half < 0 ? value : half ? halves(word, value) : halves(value, word >> 16);
    }
    for (int index = 0; index < size / 4; index++)
      if (words[index][lane] = 0; place) memcpy(&words[index][lane], place + 4 * index, 4);
  });
}

void Transfer::store(Wave &wave, const Operand &from, const Places &places) const {
  const Register *words = wave.registers(size < 4 ? from.half(half > 0) : from);
  for_each_lane(wave.exec(), [&](int lane) {
    u8 *place = places[lane];
    if (!place) return;
    for (int at = 0; size < 4 && at < size; at++)
      place[at] = words[0][lane] >> (16 * (half > 0) + 8 * at);
    for (int index = 0; index < size / 4; index++)
      memcpy(place + 4 * index, &words[index][lane], 4);
  });
}
