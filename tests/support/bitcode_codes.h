// Puts LLVM's names for the numbers of bitcode into one scope.
#include <llvm/Bitcode/LLVMBitCodes.h>
#include <llvm/IR/CallingConv.h>
#include <llvm/Object/IRSymtab.h>

using namespace llvm::bitc;
using namespace llvm::CallingConv;
#pragma clang diagnostic ignored "-Wc++20-extensions"
using enum llvm::irsymtab::storage::Symbol::FlagBits;

#define CHECK(name, value) static_assert(name == value);
