// s_ instructions. `o` is an instruction's operands, the result first.
#include "interpreter.hpp"

namespace {
Step branch_step(const Parsed &parsed) {
  i64 distance = 4 * int16_t(parsed.operands[0].number);
  auto jump = [=](Wave &wave) { wave.set_pair(PC, wave.pair(PC) + distance); };
  if (parsed.name == "s_branch")
    return jump;
  if (!parsed.has("scc", "vcc", "exec"))
    unknown(parsed.name);
  int tested = parsed.has("scc") ? SCC : parsed.has("vcc") ? VCC : EXEC;
  bool on_zero = parsed.has("scc0", "vccz", "execz");
  return [=](Wave &wave) {
    if ((wave.mask(tested) == 0) == on_zero)
      jump(wave);
  };
}

// s_and_saveexec_b64 and its kin.
Step save_exec_step(const Parsed &parsed) {
  auto o = parsed.operands;
  Operand exec = named_register(o[0].words == 2 ? "exec" : "exec_lo");
  string combining = parsed.name.substr(0, parsed.name.find("_saveexec")) + "_b64";
  return [=, combine = operation(combining).function](Wave &wave) {
    u64 old = exec.get(wave);
    exec.put(wave, combine(o[1].get(wave), old, 0));
    o[0].put(wave, old);
    wave.scalars[SCC] = exec.get(wave) != 0;
  };
}

// An instruction of the table in operations.cpp.
Step table_step(const string &name, std::vector<Operand> o) {
  Operation found = operation(name);
  bool picks = name.starts_with("s_min") || name.starts_with("s_max");
  o.resize(3);
  return [=](Wave &wave) {
    u64 a = o[1].get(wave), b = o[2].get(wave), result = found.function(a, b, 0);
    o[0].put(wave, result);
    if (found.sets_scc)
      wave.scalars[SCC] = (o[0].words > 1 ? result : u32(result)) != 0;
    if (picks)
      wave.scalars[SCC] = u32(result) != u32(b);
  };
}
} // namespace

Step scalar_step(Parsed &parsed) {
  auto o = parsed.operands;
  string name = parsed.name;
  if (parsed.has("branch"))
    return branch_step(parsed);
  if (name == "s_getpc_b64")
    return [=](Wave &wave) { o[0].put(wave, wave.pair(PC)); };
  if (name == "s_setpc_b64")
    return [=](Wave &wave) { wave.set_pair(PC, o[0].get(wave)); };
  if (name == "s_swappc_b64")
    return [=](Wave &wave) {
      u64 target = o[1].get(wave);
      o[0].put(wave, wave.pair(PC));
      wave.set_pair(PC, target);
    };
  if (name.starts_with("s_load_"))
    return [=, offset = parsed.take_number("offset")](Wave &wave) {
      u64 address = (o[1].get(wave) + o[2].get(wave) + offset) & ~3ull;
      memcpy(&o[0].word(wave, 0), (void *)address, 4 * o[0].words);
    };
  if (parsed.has("_saveexec"))
    return save_exec_step(parsed);

  // A k stands for a literal of 16 bits.
  if (parsed.has("cmpk_", "addk_", "mulk_") && parsed.has("_i32"))
    o[1].number = int16_t(o[1].number);
  if (parsed.has("addk_", "mulk_")) {
    o = {o[0], o[0], o[1]};
    name.erase(name.find('k'), 1);
  }

  if (name.starts_with("s_cmp"))
    return [=, test = comparison(name)](Wave &wave) {
      wave.scalars[SCC] = test(o[0].get(wave), o[1].get(wave));
    };
  auto chosen_bit = [=](Wave &wave) { return 1ull << o[1].get(wave) % (32 * o[0].words); };
  if (name.starts_with("s_bitcmp"))
    return [=, wanted = parsed.has("bitcmp1")](Wave &wave) {
      wave.scalars[SCC] = bool(o[0].get(wave) & chosen_bit(wave)) == wanted;
    };
  if (name.starts_with("s_bitset"))
    return [=, sets = parsed.has("bitset1")](Wave &wave) {
      u64 old = o[0].get(wave), bit = chosen_bit(wave);
      o[0].put(wave, sets ? old | bit : old & ~bit);
    };
  if (name.starts_with("s_cselect"))
    return [=](Wave &wave) { o[0].put(wave, o[wave.scalars[SCC] ? 1 : 2].get(wave)); };

  // These set SCC to their overflow or carry.
  int sign = parsed.has("sub") ? -1 : 1;
  if (name == "s_add_i32" || name == "s_sub_i32")
    return [=](Wave &wave) {
      i64 result = to_i32(o[1].get(wave)) + sign * to_i32(o[2].get(wave));
      o[0].put(wave, result);
      wave.scalars[SCC] = result != to_i32(result);
    };
  bool takes_carry = name == "s_addc_u32" || name == "s_subb_u32";
  if (takes_carry || name == "s_add_u32" || name == "s_sub_u32")
    return [=](Wave &wave) {
      i64 second = i64(u32(o[2].get(wave))) + (takes_carry && wave.scalars[SCC]);
      i64 result = u32(o[1].get(wave)) + sign * second;
      o[0].put(wave, result);
      wave.scalars[SCC] = result != u32(result);
    };
  if (int shift; name.ends_with("_add_u32") && sscanf(name.c_str(), "s_lshl%d", &shift) == 1)
    return [=](Wave &wave) {
      u64 result = (u64(u32(o[1].get(wave))) << shift) + u32(o[2].get(wave));
      o[0].put(wave, result);
      wave.scalars[SCC] = result != u32(result);
    };
  return table_step(name, o);
}
