// ds_, flat_, global_, scratch_ and buffer_ instructions. Global addresses are the process's own.
#include "interpreter.hpp"
#include <array>
#include <atomic>

namespace {
enum class Space { LDS, FLAT, GLOBAL, SCRATCH, BUFFER };
enum class Action { LOAD, STORE, ATOMIC };

u8 *in_lds(Wave &wave, u32 address, u32 bytes) {
  if (u64(address) + bytes > wave.lds_size)
    die("LDS byte %u is used, but the launch has %u: %s", address, wave.lds_size, current_text());
  return (u8 *)LDS_WINDOW + address;
}

u8 *in_private(Wave &wave, int lane, u32 address, u32 bytes) {
  if (u64(address) + bytes > wave.private_size)
    die("private byte %u is used, but the launch has %u: %s", address, wave.private_size,
        current_text());
  return &wave.scratch[lane * wave.private_size + address];
}

// An instruction's operands by their roles. One that it lacks reads as 0.
struct Access {
  Space space;
  Action action;
  Operand result, address, base, data, data2;
  i64 offset;

  // The host's address of what a lane accesses.
  u8 *find(Wave &wave, int lane, i64 offset, u32 bytes) const {
    // A buffer's scalar offset counts bytes of the whole wave.
    u64 scalar = base.get(wave) / (space == Space::BUFFER ? wave.width : 1);
    u64 at = address.get(wave, lane) + scalar + offset;
    auto is_in = [&](u64 window) { return space == Space::FLAT && at >> 32 == window >> 32; };
    if (space == Space::LDS || is_in(LDS_WINDOW))
      return in_lds(wave, at, bytes);
    if (space == Space::SCRATCH || space == Space::BUFFER || is_in(PRIVATE_WINDOW))
      return in_private(wave, lane, at, bytes);
    return (u8 *)at;
  }
};

Space space_of(const string &name) {
  const std::pair<const char *, Space> prefixes[] = {{"ds_", Space::LDS},
                                                     {"flat_", Space::FLAT},
                                                     {"global_", Space::GLOBAL},
                                                     {"scratch_", Space::SCRATCH},
                                                     {"buffer_", Space::BUFFER}};
  for (auto [prefix, space] : prefixes)
    if (name.starts_with(prefix))
      return space;
  unknown(name);
}

Action action_of(const Parsed &parsed) {
  if (parsed.has("_load", "_read"))
    return Action::LOAD;
  return parsed.has("_store", "_write") && !parsed.has("xchg") ? Action::STORE : Action::ATOMIC;
}

Access read_access(Parsed &parsed) {
  Access access = {.space = space_of(parsed.name),
                   .action = action_of(parsed),
                   .offset = parsed.take_number("offset")};
  auto operands = parsed.operands;
  if (access.space == Space::BUFFER) {
    // Only as gfx90a's stack, whose buffer is in s[0:3].
    if (operands[2].reg != 0 || access.action == Action::ATOMIC)
      unknown(parsed.name);
    parsed.take("offen");
    access.result = access.data = operands[0];
    access.address = operands[1];
    access.base = operands[3];
    return access;
  }
  if (access.space == Space::GLOBAL || access.space == Space::SCRATCH) {
    access.base = operands.back();
    operands.pop_back();
  }
  bool returns = access.action == Action::LOAD;
  if (access.action == Action::ATOMIC)
    returns = access.space == Space::LDS ? parsed.has("_rtn") : operands.size() == 3;
  if (returns) {
    access.result = operands[0];
    operands.erase(operands.begin());
  }
  operands.resize(3);
  access.address = operands[0];
  access.data = operands[1];
  access.data2 = operands[2];
  return access;
}

// What a load or a store moves for each lane: one value, or for some LDS instructions two.
struct Transfer {
  int count;
  u32 bytes; // of each value
  std::array<i64, 2> offsets;
  bool is_signed;
  bool is_half; // d16: half of a register, whose other half a load leaves alone
  int shift;    // of that half

  u32 words() const { return (bytes + 3) / 4; }
};

Transfer read_transfer(Parsed &parsed, const Access &access) {
  Transfer transfer = {.count = parsed.has("2addr", "read2", "write2") ? 2 : 1,
                       .offsets = {access.offset},
                       .is_signed = parsed.has("_i8", "_i16", "sbyte", "sshort"),
                       .is_half = parsed.has("d16"),
                       .shift = parsed.has("d16_hi") ? 16 : 0};
  if (parsed.has("byte", "_b8", "_u8", "_i8"))
    transfer.bytes = 1;
  else if (parsed.has("short", "_b16", "_u16", "_i16"))
    transfer.bytes = 2;
  else if (access.action == Action::LOAD)
    transfer.bytes = 4 * access.result.words / transfer.count;
  else
    transfer.bytes = 4 * access.data.words;
  if (transfer.count == 2) {
    int scale = transfer.bytes * (parsed.has("st64", "stride64") ? 64 : 1);
    transfer.offsets = {parsed.take_number("offset0") * scale,
                        parsed.take_number("offset1") * scale};
  }
  return transfer;
}

Step load_step(const Access &access, const Transfer &transfer) {
  return [=](Wave &wave) {
    FOR_LANES (wave) {
      u32 words[4] = {};
      for (int i = 0; i < transfer.count; i++)
        memcpy(words + i * transfer.words(),
               access.find(wave, lane, transfer.offsets[i], transfer.bytes), transfer.bytes);
      if (transfer.is_signed)
        words[0] = signed_field(words[0], 0, 8 * transfer.bytes);
      if (transfer.is_half) {
        u32 kept = access.result.word(wave, lane) & ~(0xffffu << transfer.shift);
        words[0] = u32(u16(words[0])) << transfer.shift | kept;
      }
      for (int i = 0; i < access.result.words; i++)
        access.result.word(wave, lane, i) = words[i];
    }
  };
}

Step store_step(const Access &access, const Transfer &transfer) {
  return [=](Wave &wave) {
    FOR_LANES (wave)
      for (int i = 0; i < transfer.count; i++) {
        const Operand &source = i == 0 ? access.data : access.data2;
        u32 words[4];
        for (u32 word = 0; word < transfer.words(); word++)
          words[word] = source.word(wave, lane, word) >> transfer.shift;
        memcpy(access.find(wave, lane, transfer.offsets[i], transfer.bytes), words, transfer.bytes);
      }
  };
}

// The new value, from the old one and the instruction's data.
Function atomic_function(const Parsed &parsed) {
  if (parsed.has("cmp"))
    return [](u64 old, u64 value, u64 expected) { return old == expected ? value : old; };
  if (parsed.has("swap", "xchg"))
    return [](u64, u64 value, u64) { return value; };
  if (parsed.has("_inc"))
    return [](u64 old, u64 limit, u64) { return old >= limit ? 0 : old + 1; };
  if (parsed.has("_add") && parsed.has("_f32"))
    return operation("v_add_f32").function;
  if (parsed.has("_f32", "_f64"))
    unknown(parsed.name);
  // The table's functions of these names work on all 64 bits.
  for (auto [part, name] : {std::pair{"_add", "v_add_u32"},
                            {"_sub", "v_sub_u32"},
                            {"_and", "v_and_b32"},
                            {"_xor", "v_xor_b32"},
                            {"_or", "v_or_b32"}})
    if (parsed.has(part))
      return operation(name).function;
  if (parsed.has("max_u32") || parsed.name.ends_with("umax"))
    return operation("v_max_u32").function;
  if (parsed.has("min_u32") || parsed.name.ends_with("umin"))
    return operation("v_min_u32").function;
  unknown(parsed.name);
}

// It has to be atomic on the host too, which serves printf and malloc meanwhile.
template <class Value> Step atomic_step(const Parsed &parsed, Access access) {
  if (parsed.has("cmp") && access.space != Space::LDS) { // One operand holds both values.
    access.data.words = sizeof(Value) / 4;
    access.data2 = access.data;
    access.data2.reg += access.data.words;
  }
  if (parsed.has("cmpst_")) // CDNA's has the expected value first.
    std::swap(access.data, access.data2);
  return [=, update = atomic_function(parsed)](Wave &wave) {
    FOR_LANES (wave) {
      std::atomic_ref place(*(Value *)access.find(wave, lane, access.offset, sizeof(Value)));
      u64 data = access.data.get(wave, lane), data2 = access.data2.get(wave, lane);
      Value old = place.load();
      while (!place.compare_exchange_strong(old, update(old, data, data2)))
        continue;
      access.result.put(wave, old, lane);
    }
  };
}

// ds_bpermute_b32, which touches no memory: each lane reads the data of the lane at its address.
Step permute_step(Parsed &parsed) {
  return [o = parsed.operands, offset = parsed.take_number("offset")](Wave &wave) {
    u32 results[64];
    FOR_LANES (wave) {
      int from = (o[1].get(wave, lane) + offset) / 4 % wave.width;
      results[lane] = wave.mask(EXEC) >> from & 1 ? o[2].get(wave, from) : 0;
    }
    FOR_LANES (wave)
      o[0].put(wave, results[lane], lane);
  };
}
} // namespace

Step memory_step(Parsed &parsed) {
  if (parsed.name == "ds_bpermute_b32")
    return permute_step(parsed);
  Access access = read_access(parsed);
  if (access.action == Action::LOAD)
    return load_step(access, read_transfer(parsed, access));
  if (access.action == Action::STORE)
    return store_step(access, read_transfer(parsed, access));
  if (parsed.name.ends_with("64") || parsed.name.ends_with("x2"))
    return atomic_step<u64>(parsed, access);
  return atomic_step<u32>(parsed, access);
}
