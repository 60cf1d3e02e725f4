// Reads the disassembler's text of one instruction.
#include "interpreter.hpp"
#include <sstream>

namespace {
struct Place {
  int reg, words;
};

// Never destroyed, since a kernel may still be decoded at exit.
const auto &NAMED_REGISTERS = *new std::map<string, Place>{
    {"vcc", {VCC, 2}},
    {"vcc_lo", {VCC, 1}},
    {"vcc_hi", {VCC + 1, 1}},
    {"exec", {EXEC, 2}},
    {"exec_lo", {EXEC, 1}},
    {"exec_hi", {EXEC + 1, 1}},
    {"flat_scratch_lo", {FLAT_SCRATCH, 1}},
    {"flat_scratch_hi", {FLAT_SCRATCH + 1, 1}},
    {"m0", {M0, 1}},
};

// Takes `prefix` and `suffix` off the text, if it has both. Says whether it did.
bool strip(string &text, const string &prefix, const string &suffix) {
  if (!text.starts_with(prefix) || !text.ends_with(suffix))
    return false;
  text = text.substr(prefix.size(), text.size() - prefix.size() - suffix.size());
  return true;
}

// `v3`, `s[4:5]` or `a7`.
void read_register(const string &text, Operand &operand) {
  char file;
  int low, high;
  if (sscanf(text.c_str(), "%c[%d:%d]", &file, &low, &high) != 3) {
    if (sscanf(text.c_str(), "%c%d", &file, &low) != 2 || text.contains('.'))
      unknown("operand " + text);
    high = low;
  }
  if (file == 's')
    operand.kind = Operand::SCALAR;
  else if (file == 'v')
    operand.kind = Operand::VECTOR;
  else if (file == 'a')
    operand.kind = Operand::ACCUMULATOR;
  else
    unknown("operand " + text);
  operand.reg = low;
  operand.words = high - low + 1;
}

u64 read_number(const string &text, bool is_wide) {
  if (!text.contains('.'))
    return text[0] == '-' ? strtoll(text.c_str(), nullptr, 0) : strtoull(text.c_str(), nullptr, 0);
  return is_wide ? std::bit_cast<u64>(stod(text)) : bits_of(stof(text));
}

// `is_wide`: a floating-point literal is a double.
Operand read_operand(string text, bool is_wide) {
  Operand operand;
  strip(text, "lit(", ")");
  operand.sign_extend = strip(text, "sext(", ")");
  if (!isdigit(text[1]))
    operand.negate = strip(text, "-", "");
  operand.absolute = strip(text, "|", "|");
  bool is_high = strip(text, "", ".h");
  if (is_high || strip(text, "", ".l")) {
    operand.is_half = true;
    operand.bits = 16;
    operand.shift = is_high ? 16 : 0;
  }

  if (text == "off" || text == "null")
    return operand;
  if (auto named = NAMED_REGISTERS.find(text); named != NAMED_REGISTERS.end()) {
    operand.kind = Operand::SCALAR;
    operand.reg = named->second.reg;
    operand.words = named->second.words;
  } else if (isdigit(text[0]) || text[0] == '-') {
    operand.kind = Operand::NUMBER;
    operand.number = read_number(text, is_wide);
  } else
    read_register(text, operand);
  return operand;
}

// SDWA narrows an operand to a part such as BYTE_2 or WORD_1.
void take_selection(Parsed &parsed, const string &modifier, int index) {
  string part = parsed.take(modifier);
  if (part.empty() || part == "DWORD")
    return;
  Operand &operand = parsed.operands[index];
  operand.bits = part.starts_with("BYTE") ? 8 : 16;
  operand.shift = (part.back() - '0') * operand.bits;
}
} // namespace

Operand named_register(const string &name) { return read_operand(name, false); }

Parsed parse(const string &text) {
  Parsed parsed;
  std::istringstream words(text);
  words >> parsed.name;
  for (auto encoding : {"_e32", "_e64", "_sdwa"})
    strip(parsed.name, "", encoding);
  if (strip(parsed.name, "v_dual_", ""))
    parsed.name = "v_" + parsed.name;

  string word;
  for (bool more = true; more && words >> word;) {
    more = strip(word, "", ",");
    parsed.operands.push_back(read_operand(word, parsed.name.ends_with("64")));
  }
  while (words >> word) {
    size_t colon = word.find(':');
    parsed.modifiers[word.substr(0, colon)] = colon == word.npos ? "1" : word.substr(colon + 1);
  }

  if (std::ranges::any_of(parsed.operands, &Operand::is_half))
    parsed.take("op_sel"); // It repeats what .l and .h say.
  for (auto cache_policy : {"glc", "slc", "dlc", "sc0", "sc1", "nt"})
    parsed.take(cache_policy);
  int first_source = parsed.has("_co_") ? 2 : 1; // after the carries, if there are any
  take_selection(parsed, "dst_sel", 0);
  take_selection(parsed, "src0_sel", first_source);
  take_selection(parsed, "src1_sel", first_source + 1);
  if (string rest = parsed.take("dst_unused"); !rest.empty() && rest != "UNUSED_PAD")
    unknown(text);
  return parsed;
}
