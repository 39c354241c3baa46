// The types that instructions compute in, and their bits.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;

constexpr int MAX_LANES = 64;
// One value for each lane, in the low bits of a word.
using Lanes = std::array<u64, MAX_LANES>;

struct Type {
  // 'u', 'i' or 'f'. A type of one bit is a lane's bit in a mask, or SCC.
  char kind;
  int bits;
};
constexpr Type MASK{'u', 1}, WORD{'u', 32}, ADDRESS{'u', 64};

template <class T>
constexpr Type type_of{!std::is_integral_v<T> ? 'f'
                       : std::is_signed_v<T>  ? 'i'
                                              : 'u',
                       std::is_same_v<T, bool> ? 1 : 8 * int(sizeof(T))};

template <class T>
using Unsigned = std::conditional_t<
    sizeof(T) == 1, u8,
    std::conditional_t<sizeof(T) == 2, u16, std::conditional_t<sizeof(T) == 4, u32, u64>>>;

template <class T> T as(u64 bits) { return std::bit_cast<T>(Unsigned<T>(bits)); }
template <class T> u64 bits_of(T value) { return std::bit_cast<Unsigned<T>>(value); }

inline u64 ones(int count) { return count < 64 ? (u64(1) << count) - 1 : ~u64(0); }
inline i64 sign_extend(u64 bits, int count) { return i64(bits << (64 - count)) >> (64 - count); }
inline u32 halves(u16 low, u16 high) { return low | u32(high) << 16; }

template <class T> constexpr int MANTISSA = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
template <class T> constexpr int BIAS = sizeof(T) == 2 ? 15 : sizeof(T) == 4 ? 127 : 1023;
template <class T> constexpr u64 QUIET = u64(1) << (MANTISSA<T> - 1);

template <class T> bool is_negative(T x) { return bits_of(x) >> (8 * sizeof(T) - 1); }
// With its bias, as the ISA's pseudocode has it.
template <class T> int exponent(T x) { return bits_of(x) >> MANTISSA<T> & (2 * BIAS<T> + 1); }
template <class T> bool is_finite(T x) { return exponent(x) <= 2 * BIAS<T>; }
template <class T> bool is_signaling(T x) { return x != x && !(bits_of(x) & QUIET<T>); }
template <class T> T quiet(T x) { return as<T>(bits_of(x) | QUIET<T>); }
template <class T> T flushed(T x) { return exponent(x) ? x : is_negative(x) ? -T(0) : T(0); }

template <class T> T saturated(f64 x) {
  using Limits = std::numeric_limits<T>;
  return x != x               ? 0
         : x <= Limits::min() ? Limits::min()
         : x >= Limits::max() ? Limits::max()
                              : T(x);
}

inline f32 from_bf16(u16 bits) { return as<f32>(u32(bits) << 16); }
inline u16 to_bf16(f32 x) {
  u32 bits = bits_of(x);
  return (x != x ? bits | QUIET<f32> : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// A float of eight bits or fewer.
struct Minifloat {
  // What the codes with the greatest exponent mean. FNUZ has its one NaN in place of -0.
  enum Specials { ieee, only_nan, fnuz, none };
  int bits, mantissa, bias;
  Specials specials;

  f32 decode(u32 code) const;
  // To the nearest, ties to even. What is too large becomes an infinity, or else NaN.
  u32 encode(f64 x) const;
};
constexpr Minifloat E4M3{8, 3, 7, Minifloat::only_nan}, E5M2{8, 2, 15, Minifloat::ieee},
    E4M3_FNUZ{8, 3, 8, Minifloat::fnuz}, E5M2_FNUZ{8, 2, 16, Minifloat::fnuz},
    E2M1{4, 1, 1, Minifloat::none};
