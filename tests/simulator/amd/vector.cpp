// v_ instructions. `o` is an instruction's operands, the result first.
#include "interpreter.hpp"

namespace {
using LaneFunction = std::function<u64(Wave &, int lane)>;

// The result in one lane of an instruction that writes only its first operand.
LaneFunction lane_function(Parsed &parsed) {
  auto o = parsed.operands;
  if (parsed.has("cndmask")) {
    if (o.size() == 3) // as half of a dual instruction
      o.push_back(named_register("vcc_lo"));
    return
        [=](Wave &wave, int lane) { return o[o[3].get(wave) >> lane & 1 ? 2 : 1].get(wave, lane); };
  }
  if (parsed.has("mbcnt"))
    return [=, first_lane = parsed.has("_hi_") ? 32 : 0](Wave &wave, int lane) {
      u32 lanes_below = ((1ull << lane) - 1) >> first_lane;
      return std::popcount(o[1].get(wave, lane) & lanes_below) + o[2].get(wave, lane);
    };
  bool is_subtraction = parsed.name == "v_sub_u32" || parsed.name == "v_sub_nc_u32";
  if (is_subtraction && parsed.take_number("clamp"))
    return [=](Wave &wave, int lane) {
      u32 a = o[1].get(wave, lane), b = o[2].get(wave, lane);
      return a < b ? 0 : a - b;
    };

  if (parsed.has("mac_")) // adds to its result
    o.push_back(o[0]);
  o.resize(4);
  auto compute = [=, function = operation(parsed.name).function](Wave &wave, int lane) {
    return function(o[1].get(wave, lane), o[2].get(wave, lane), o[3].get(wave, lane));
  };
  if (!parsed.name.ends_with("16") || parsed.has("32"))
    return compute;
  // RDNA keeps the upper half, and CDNA clears it.
  return [=, kept = is_rdna() ? 0xffff0000 : 0](Wave &wave, int lane) {
    return u16(compute(wave, lane)) | (o[0].get(wave, lane) & kept);
  };
}

Step compare_step(const Parsed &parsed) {
  auto o = parsed.operands;
  if (o.size() == 2) // RDNA's v_cmpx writes only EXEC
    o.insert(o.begin(), Operand());
  return [=, test = comparison(parsed.name), sets_exec = parsed.has("cmpx")](Wave &wave) {
    u64 mask = 0;
    FOR_LANES (wave)
      mask |= u64(test(o[1].get(wave, lane), o[2].get(wave, lane))) << lane;
    o[0].put(wave, mask);
    if (sets_exec)
      wave.set_pair(EXEC, mask);
  };
}

// v_pk_mov_b32, in which `op_sel:[1,0]` says which word of each source is taken.
Step packed_move_step(Parsed &parsed) {
  auto o = parsed.operands;
  int words[2] = {0, 0};
  sscanf(parsed.take("op_sel").c_str(), "[%d,%d]", &words[0], &words[1]);
  parsed.take("op_sel_hi");
  return [=](Wave &wave) {
    FOR_LANES (wave) {
      u64 result = 0;
      for (int half = 0; half < 2; half++) {
        const Operand &source = o[1 + half];
        int shift = source.kind == Operand::NUMBER ? 0 : 32 * words[half];
        result |= unsigned_field(source.get(wave, lane), shift, 32) << 32 * half;
      }
      o[0].put(wave, result, lane);
    }
  };
}

// The operands are the result, the carries out, two terms, and perhaps the carries in.
Step carry_step(const Parsed &parsed) {
  auto o = parsed.operands;
  if (parsed.has("rev"))
    std::swap(o[2], o[3]);
  o.resize(5);
  return [=, subtracts = parsed.has("sub")](Wave &wave) {
    u64 carries_in = o[4].get(wave), carries = 0;
    FOR_LANES (wave) {
      u64 a = u32(o[2].get(wave, lane)), b = u32(o[3].get(wave, lane)) + (carries_in >> lane & 1);
      u64 result = subtracts ? a - b : a + b;
      carries |= (result >> 32 & 1) << lane;
      o[0].put(wave, result, lane);
    }
    o[1].put(wave, carries);
  };
}

// The operands are the result, the carries out, two factors and a term of 64 bits.
Step wide_multiply_step(const Parsed &parsed) {
  return [o = parsed.operands, is_signed = parsed.has("i64")](Wave &wave) {
    u64 carries = 0;
    FOR_LANES (wave) {
      u64 a = u32(o[2].get(wave, lane)), b = u32(o[3].get(wave, lane));
      u64 product = is_signed ? to_i32(a) * to_i32(b) : a * b, result;
      carries |= u64(__builtin_add_overflow(product, o[4].get(wave, lane), &result)) << lane;
      o[0].put(wave, result, lane);
    }
    o[1].put(wave, carries);
  };
}
} // namespace

Step vector_step(Parsed &parsed) {
  auto o = parsed.operands;
  if (parsed.has("v_cmp"))
    return compare_step(parsed);
  if (parsed.has("readfirstlane")) // lane 0, if none is enabled
    return
        [=](Wave &wave) { o[0].put(wave, o[1].get(wave, std::countr_zero(wave.mask(EXEC)) % 64)); };
  if (parsed.has("readlane"))
    return [=](Wave &wave) { o[0].put(wave, o[1].get(wave, o[2].get(wave) % wave.width)); };
  if (parsed.has("writelane"))
    return [=](Wave &wave) { o[0].put(wave, o[1].get(wave), o[2].get(wave) % wave.width); };
  if (parsed.name == "v_swap_b32")
    return [=](Wave &wave) {
      FOR_LANES (wave)
        std::swap(o[0].word(wave, lane), o[1].word(wave, lane));
    };
  if (parsed.name == "v_pk_mov_b32")
    return packed_move_step(parsed);
  if (parsed.has("_co_"))
    return carry_step(parsed);
  if (parsed.has("mad_u64", "mad_i64"))
    return wide_multiply_step(parsed);
  return [result = o[0], compute = lane_function(parsed)](Wave &wave) {
    FOR_LANES (wave)
      result.put(wave, compute(wave, lane), lane);
  };
}

// gfx11 can issue two instructions as one, `X :: Y`. Both read before either writes.
Step dual_step(Parsed &first, Parsed &second) {
  LaneFunction compute_x = lane_function(first), compute_y = lane_function(second);
  return [=, x = first.operands[0], y = second.operands[0]](Wave &wave) {
    FOR_LANES (wave) {
      u64 x_value = compute_x(wave, lane), y_value = compute_y(wave, lane);
      x.put(wave, x_value, lane);
      y.put(wave, y_value, lane);
    }
  };
}
