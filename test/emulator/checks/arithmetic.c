// Plain C, which is compiled both for the host and for the chip.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((vector_size(4)));
typedef i16 i16x2 __attribute__((vector_size(4)));
typedef f16 f16x2 __attribute__((vector_size(4)));
typedef f32 f32x2 __attribute__((vector_size(8)));

#define AS(T, bits) ((union { u64 word; T value; }){bits}).value
#define BITS(T) (8 * sizeof(T))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// The result has the type R, and a, b and c have the type T. The test reads the list's text too.
#define CASE(R, T, expression)                                              \
  {                                                                         \
    T a = AS(T, x), b = AS(T, y), c = AS(T, z);                             \
    R result = expression;                                                  \
    u64 word = 0;                                                           \
    __builtin_memcpy(&word, &result, sizeof result);                        \
    *out++ = word;                                                          \
  }

#define INTEGER(T)                                                          \
  CASE(T, T, a + b) CASE(T, T, a - b - c) CASE(T, T, a * b + c)             \
  CASE(T, T, b > 0 ? a / b : c) CASE(T, T, b > 0 ? a % b : c)               \
  CASE(T, T, a / 7) CASE(T, T, a << (b & BITS(T) - 1))                      \
  CASE(T, T, a >> (b & BITS(T) - 1)) CASE(T, T, a >> 3 & 15)                \
  CASE(T, T, (a & b) | (~a & c)) CASE(T, T, ~(a ^ b)) CASE(T, T, (a ^ b) + c) \
  CASE(T, T, (a << 2) + b) CASE(T, T, a << 5 | b) CASE(T, T, a < 0 ? -a : a) \
  CASE(T, T, MIN(a, MIN(b, c))) CASE(T, T, MAX(a, MIN(b, c)))               \
  CASE(T, T, MIN(MAX(a, 3), 90)) CASE(T, T, a + 30000)                      \
  CASE(u8, T, (a < b) | (a == c) << 1 | (b >= c) << 2 | (a != 77) << 3)     \
  CASE(f16, T, (f32)a) CASE(f32, T, a) CASE(f64, T, a) CASE(i64, T, a)

#define FLOAT(T, suffix)                                                    \
  CASE(T, T, a + b) CASE(T, T, -a - b) CASE(T, T, a * b) CASE(T, T, a / b)  \
  CASE(T, T, a * 0.5f) CASE(T, T, a + (T)1234.5) CASE(T, T, a < b ? a : c)  \
  CASE(T, T, __builtin_fabs##suffix(a) + -b) CASE(T, T, __builtin_sqrt##suffix(a)) \
  CASE(T, T, __builtin_floor##suffix(a)) CASE(T, T, __builtin_ceil##suffix(a)) \
  CASE(T, T, __builtin_trunc##suffix(a)) CASE(T, T, __builtin_rint##suffix(a)) \
  CASE(T, T, __builtin_round##suffix(a))                                    \
  CASE(T, T, a == b ? c : __builtin_fmin##suffix(a + b, b + b) + 0)         \
  CASE(T, T, a == b ? c : __builtin_fmax##suffix(a + b, b + b) + 0)         \
  CASE(u8, T, (a < b) | !(a <= c) << 1 | (b != c) << 2 | __builtin_isunordered(a, b) << 3) \
  CASE(u8, T, !__builtin_isinf(a) | !__builtin_isfinite(b) << 1)            \
  CASE(i32, T, a > -2e9 && a < 2e9 ? (i32)a : 0) CASE(u32, T, a > 0 && a < 4e9 ? (u32)a : 0) \
  CASE(i64, T, a > -9e18 && a < 9e18 ? (i64)a : 0) CASE(f32, T, a) CASE(f64, T, a)

#define PAIR(T) CASE(T, T, a + b) CASE(T, T, a - c) CASE(T, T, a * b) CASE(T, T, ((T){a[1], b[0]}) * c)

#define CASES                                                               \
  INTEGER(i8) INTEGER(u8) INTEGER(i16) INTEGER(u16) INTEGER(i32) INTEGER(u32) INTEGER(i64) INTEGER(u64) \
  FLOAT(f16, f) FLOAT(f32, f) FLOAT(f64, ) PAIR(u16x2) PAIR(f16x2) PAIR(f32x2) \
  CASE(i16x2, i16x2, a >> (b & 15)) CASE(u16x2, u16x2, a << (b & 15))       \
  CASE(f32, f32, __builtin_fmaf(a, b, c)) CASE(f64, f64, __builtin_fma(a, -b, c)) \
  CASE(f32, f16, __builtin_fmaf(a, b, c)) CASE(f16, f32, a) CASE(f16, f64, a) \
  CASE(f32, f32, __builtin_ldexpf(a, (i8)y)) CASE(f64, f64, __builtin_ldexp(a, (i16)y % 1200)) \
  CASE(u32, u32, (u64)a * b >> 32) CASE(i32, i32, (i64)a * b >> 32)         \
  CASE(u64, u64, (unsigned __int128)a * b >> 64) CASE(i64, i32, (i64)a * b + z) \
  CASE(u32, u32, (a & 0xFFFFFF) * (b & 0xFFFFFF) + c) CASE(i32, i32, (a << 8 >> 8) * (b << 8 >> 8)) \
  CASE(u32, u32, a + b < a ? ~0u : a + b) CASE(u32, u32, a > b ? a - b : 0) \
  CASE(u32, u32, a << 9 | b >> 23) CASE(u32, u32, __builtin_bswap32(a))     \
  CASE(i32, u64, __builtin_popcountl(a)) CASE(i32, u64, a ? __builtin_clzl(a) : 64) \
  CASE(i32, u32, a ? __builtin_ctz(a) : 32) CASE(i32, i32, (i8)(a >> 8) + (i16)(b >> 16)) \
  CASE(f32, u32, a >> 16 & 255) CASE(u32, u32, collatz(a % 4096 + 1)) CASE(u32, u32, shuffled(a, b))

// A loop that lanes leave at different times.
static u32 collatz(u32 n) {
  u32 steps = 0;
  for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

// A call, an array in scratch memory, and a table among the code object's constants.
__attribute__((noinline)) static u32 shuffled(u32 a, u32 b) {
  static const u16 primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
  u32 own[80];
  for (int at = 0; at < 80; at++) own[(at + b % 80) % 80] = a * primes[(at + b) % 8];
  return own[a % 80];
}

__attribute__((always_inline)) static inline void row(const u64 *in, u64 *out) {
  u64 x = in[0], y = in[1], z = in[2];
  CASES
}

#ifdef __AMDGCN__
// With a row for each block, all is uniform, and runs on the scalar unit as far as it can.
__attribute__((amdgpu_kernel)) void check(const __attribute__((address_space(1))) u64 *restrict in,
                                          __attribute__((address_space(1))) u64 *restrict out,
                                          u32 width) {
  u32 at = __builtin_amdgcn_workgroup_id_x();
  if (!IS_UNIFORM) at = 64 * at + __builtin_amdgcn_workitem_id_x();
  row((const u64 *)in + 3 * at, (u64 *)out + width * at);
}
#else
void check(const u64 *in, u64 *out, u32 width, u32 rows) {
  for (u32 at = 0; at < rows; at++) row(in + 3 * at, out + width * at);
}
#endif
