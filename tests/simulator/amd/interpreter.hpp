// What the interpreter's files share. It runs the text that LLVM's disassembler gives for gfx90a,
// gfx942 and gfx1100. An unknown instruction, operand or modifier stops the run.
#pragma once
#include "gpu.hpp"
#include <algorithm>
#include <bit>
#include <map>

using std::string;

[[noreturn]] inline void unknown(const string &what) {
  die("the interpreter does not know: %s", what.c_str());
}

// Loops with `lane` over the lanes that EXEC enables.
#define FOR_LANES(wave)                                                                            \
  for (u64 left = wave.mask(EXEC), lane; left && (lane = std::countr_zero(left), true);            \
       left &= left - 1)

// A register's low bits as a value of some type, and back.
inline float to_f32(u64 bits) { return std::bit_cast<float>(u32(bits)); }
inline u64 bits_of(float value) { return std::bit_cast<u32>(value); }
inline i64 to_i32(u64 bits) { return i32(bits); }
inline i64 to_i24(u64 bits) { return i32(bits << 8) >> 8; }
inline u64 to_u24(u64 bits) { return bits & 0xffffff; }

inline u64 unsigned_field(u64 value, int from, int bits) {
  return bits ? value >> from << (64 - bits) >> (64 - bits) : 0;
}

inline i64 signed_field(i64 value, int from, int bits) {
  return bits ? value >> from << (64 - bits) >> (64 - bits) : 0;
}

struct Operand {
  enum { NONE, SCALAR, VECTOR, ACCUMULATOR, NUMBER } kind = NONE;
  int reg = 0, words = 1;
  int shift = 0, bits = 32; // the part of the register that is meant
  u64 number = 0;
  bool negate = false, absolute = false, sign_extend = false;
  bool is_half = false; // v0.l or v0.h, which leaves the other half alone

  u32 &word(Wave &wave, int lane, int index = 0) const {
    if (kind == SCALAR)
      return wave.scalars[reg + index];
    return (kind == VECTOR ? wave.vgprs : wave.agprs)[(reg + index) * wave.width + lane];
  }

  u64 get(Wave &wave, int lane = 0) const {
    u64 value = number;
    if (kind != NUMBER && kind != NONE)
      value = word(wave, lane) | (words > 1 ? u64(word(wave, lane, 1)) << 32 : 0);
    if (bits < 32)
      value =
          u32(sign_extend ? signed_field(value, shift, bits) : unsigned_field(value, shift, bits));
    u64 sign = 1ull << (words > 1 ? 63 : 31);
    if (absolute)
      value &= ~sign;
    return negate ? value ^ sign : value;
  }

  void put(Wave &wave, u64 value, int lane = 0) const {
    if (kind == NONE)
      return;
    u32 kept = is_half ? word(wave, lane) & ~(0xffffu << shift) : 0;
    word(wave, lane) = unsigned_field(value, 0, bits) << shift | kept;
    if (words > 1)
      word(wave, lane, 1) = value >> 32;
  }
};

// `name operand, operand modifier:value`. Whatever understands a modifier takes it; one that is
// left over makes the instruction unknown.
struct Parsed {
  string name;
  std::vector<Operand> operands;
  std::map<string, string> modifiers;

  // Whether the name has any of the parts.
  bool has(auto... parts) const { return (name.contains(parts) || ...); }

  string take(const string &modifier) {
    auto node = modifiers.extract(modifier);
    return node ? node.mapped() : "";
  }

  i64 take_number(const string &modifier) { return strtoll(take(modifier).c_str(), nullptr, 0); }
};

// parse.cpp
Parsed parse(const string &text);
Operand named_register(const string &name);

// operations.cpp
using Function = u64 (*)(u64 a, u64 b, u64 c);
struct Operation {
  Function function;
  bool sets_scc; // to "not zero", if the instruction is scalar
};
Operation operation(const string &name);
std::function<bool(u64, u64)> comparison(const string &name);

// scalar.cpp, vector.cpp and memory.cpp
Step scalar_step(Parsed &parsed);
Step vector_step(Parsed &parsed);
Step dual_step(Parsed &first, Parsed &second);
Step memory_step(Parsed &parsed);
