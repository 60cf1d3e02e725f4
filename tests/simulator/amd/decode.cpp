// Turns machine code into text with LLVM's disassembler, and the text into a Step.
#include "interpreter.hpp"
#include <dlfcn.h>
#include <sched.h>

namespace {
constexpr int LONGEST_INSTRUCTION_BYTES = 12;
constexpr int CLOCK_TICKS_PER_INSTRUCTION = 10;

// A function of LLVM's C interface. DEEPBIND, because the runtime has loaded another LLVM release.
template <class Function> Function *from_llvm(const string &name) {
  static void *llvm = dlopen("libLLVM.so.22.1", RTLD_LAZY | RTLD_DEEPBIND);
  if (!llvm)
    die("%s", dlerror());
  return (Function *)dlsym(llvm, name.c_str());
}

void *new_disassembler(u32 wave_width) {
  for (string part : {"TargetInfo", "TargetMC", "Disassembler"})
    from_llvm<void()>("LLVMInitializeAMDGPU" + part)();
  string features = is_rdna() ? "+real-true16" : "";
  if (is_rdna() && wave_width == 64) // as the HSA runtime's own copying kernels are
    features += ",+wavefrontsize64";
  using Create = void *(const char *, const char *, const char *, void *, int, void *, void *);
  auto create = from_llvm<Create>("LLVMCreateDisasmCPUFeatures");
  return create("amdgcn-amd-amdhsa", arch.c_str(), features.c_str(), nullptr, 0, nullptr, nullptr);
}

// An instruction with only its text and size.
Instruction disassemble(u64 pc, u32 wave_width) {
  static auto print =
      from_llvm<size_t(void *, u64, u64, u64, char *, size_t)>("LLVMDisasmInstruction");
  static std::map<u32, void *> disassemblers;
  if (!disassemblers.contains(wave_width))
    disassemblers[wave_width] = new_disassembler(wave_width);
  char line[300];
  u32 size = print(disassemblers[wave_width], pc, LONGEST_INSTRUCTION_BYTES, pc, line, sizeof line);
  if (!size)
    die("no instruction at %#lx: %08x", pc, *(u32 *)pc);
  string text = line + strspn(line, "\t ");
  // LLVM 19 emits `v_readfirstlane_b32 m0, ...`, which 22 prints with a comment of protest.
  size_t protest = text.find("/*Invalid register");
  if (protest != text.npos && text.starts_with("v_readfirstlane"))
    text.erase(protest, text.find("*/", protest) + 2 - protest);
  return {.text = text, .size = size};
}

// The instructions that concern the schedule or the machine, whose operands `parse` does not know.
// Empty for any other.
Step control_step(const string &text) {
  auto is = [&](auto... names) { return (text.starts_with(names) || ...); };
  if (is("s_endpgm"))
    return [](Wave &wave) { wave.done = true; };
  if (is("s_barrier"))
    return [](Wave &wave) { wave.at_barrier = true; };
  if (is("s_trap", "s_code_end", "s_sethalt"))
    return [](Wave &) { die("the kernel trapped"); };
  if (is("s_sleep"))
    return [](Wave &) { sched_yield(); };
  if (is("s_sendmsg ")) // A host thread serves printf and malloc while the kernel runs.
    return [](Wave &) { wake_host(); };
  if (is("s_waitcnt", "s_nop", "s_delay_alu", "s_clause", "s_setprio", "s_set_inst_prefetch",
         "s_dcache", "s_icache", "buffer_gl", "buffer_wb", "buffer_inv", "v_nop"))
    return [](Wave &) {};

  int result;
  if (sscanf(text.c_str(), "%*s s[%d", &result) != 1)
    return {};
  if (is("s_memrealtime") || text.ends_with("GET_REALTIME)"))
    return [=](Wave &wave) {
      wave.set_pair(result, instructions_executed() * CLOCK_TICKS_PER_INSTRUCTION);
    };
  if (is("s_mov_b64") && text.ends_with("_base")) {
    u64 window = text.ends_with("shared_base") ? LDS_WINDOW : PRIVATE_WINDOW;
    return [=](Wave &wave) { wave.set_pair(result, window); };
  }
  return {};
}
} // namespace

Instruction decode(u64 pc, u32 wave_width) {
  Instruction instruction = disassemble(pc, wave_width);
  const string &text = instruction.text;
  instruction.step = control_step(text);
  if (instruction.step)
    return instruction;

  const string separator = " :: ";
  size_t dual = text.find(separator);
  Parsed first = parse(text.substr(0, dual)), second;
  if (dual != text.npos) {
    second = parse(text.substr(dual + separator.size()));
    instruction.step = dual_step(first, second);
  } else if (text.starts_with("s_"))
    instruction.step = scalar_step(first);
  else if (text.starts_with("v_"))
    instruction.step = vector_step(first);
  else
    instruction.step = memory_step(first);

  for (const Parsed *part : {&first, &second}) {
    if (!part->modifiers.empty())
      unknown(text);
    for (const Operand &operand : part->operands)
      if (operand.kind == Operand::VECTOR)
        instruction.vgpr_count = std::max<u32>(instruction.vgpr_count, operand.reg + operand.words);
  }
  return instruction;
}
