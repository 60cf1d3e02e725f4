//! The numbers of the bitcode format, under LLVM's names. Most are in `llvm/Bitcode/LLVMBitCodes.h`.
//!
//! A test compiles each line against LLVM 22's headers.

#![allow(non_upper_case_globals)]

// Abbreviation ids and blocks of every bitstream.
pub const END_BLOCK: u64 = 0;
pub const ENTER_SUBBLOCK: u64 = 1;
pub const DEFINE_ABBREV: u64 = 2;
pub const UNABBREV_RECORD: u64 = 3;
pub const FIRST_APPLICATION_ABBREV: u64 = 4;
pub const BLOCKINFO_BLOCK_ID: u64 = 0;
pub const BLOCKINFO_CODE_SETBID: u64 = 1;

// Blocks.
pub const MODULE_BLOCK_ID: u64 = 8;
pub const PARAMATTR_BLOCK_ID: u64 = 9;
pub const PARAMATTR_GROUP_BLOCK_ID: u64 = 10;
pub const CONSTANTS_BLOCK_ID: u64 = 11;
pub const FUNCTION_BLOCK_ID: u64 = 12;
pub const IDENTIFICATION_BLOCK_ID: u64 = 13;
pub const VALUE_SYMTAB_BLOCK_ID: u64 = 14;
pub const METADATA_BLOCK_ID: u64 = 15;
pub const METADATA_ATTACHMENT_ID: u64 = 16;
pub const TYPE_BLOCK_ID_NEW: u64 = 17;
pub const USELIST_BLOCK_ID: u64 = 18;
pub const GLOBALVAL_SUMMARY_BLOCK_ID: u64 = 20;
pub const OPERAND_BUNDLE_TAGS_BLOCK_ID: u64 = 21;
pub const METADATA_KIND_BLOCK_ID: u64 = 22;
pub const STRTAB_BLOCK_ID: u64 = 23;
pub const FULL_LTO_GLOBALVAL_SUMMARY_BLOCK_ID: u64 = 24;
pub const SYMTAB_BLOCK_ID: u64 = 25;
pub const SYNC_SCOPE_NAMES_BLOCK_ID: u64 = 26;
pub const STRTAB_BLOB: u64 = 1;
pub const OPERAND_BUNDLE_TAG: u64 = 1;
pub const SYNC_SCOPE_NAME: u64 = 1;

// Records of a module.
pub const MODULE_CODE_VERSION: u64 = 1;
pub const MODULE_CODE_TRIPLE: u64 = 2;
pub const MODULE_CODE_DATALAYOUT: u64 = 3;
pub const MODULE_CODE_ASM: u64 = 4;
pub const MODULE_CODE_SECTIONNAME: u64 = 5;
pub const MODULE_CODE_DEPLIB: u64 = 6;
pub const MODULE_CODE_GLOBALVAR: u64 = 7;
pub const MODULE_CODE_FUNCTION: u64 = 8;
pub const MODULE_CODE_GCNAME: u64 = 11;
pub const MODULE_CODE_COMDAT: u64 = 12;
pub const MODULE_CODE_VSTOFFSET: u64 = 13;
pub const MODULE_CODE_ALIAS: u64 = 14;
pub const MODULE_CODE_SOURCE_FILENAME: u64 = 16;
pub const MODULE_CODE_HASH: u64 = 17;
pub const MODULE_CODE_IFUNC: u64 = 18;

// Types.
pub const TYPE_CODE_NUMENTRY: u64 = 1;
pub const TYPE_CODE_VOID: u64 = 2;
pub const TYPE_CODE_FLOAT: u64 = 3;
pub const TYPE_CODE_DOUBLE: u64 = 4;
pub const TYPE_CODE_LABEL: u64 = 5;
pub const TYPE_CODE_OPAQUE: u64 = 6;
pub const TYPE_CODE_INTEGER: u64 = 7;
pub const TYPE_CODE_HALF: u64 = 10;
pub const TYPE_CODE_ARRAY: u64 = 11;
pub const TYPE_CODE_VECTOR: u64 = 12;
pub const TYPE_CODE_X86_FP80: u64 = 13;
pub const TYPE_CODE_FP128: u64 = 14;
pub const TYPE_CODE_PPC_FP128: u64 = 15;
pub const TYPE_CODE_METADATA: u64 = 16;
pub const TYPE_CODE_X86_MMX: u64 = 17;
pub const TYPE_CODE_STRUCT_ANON: u64 = 18;
pub const TYPE_CODE_STRUCT_NAME: u64 = 19;
pub const TYPE_CODE_STRUCT_NAMED: u64 = 20;
pub const TYPE_CODE_FUNCTION: u64 = 21;
pub const TYPE_CODE_TOKEN: u64 = 22;
pub const TYPE_CODE_BFLOAT: u64 = 23;
pub const TYPE_CODE_X86_AMX: u64 = 24;
pub const TYPE_CODE_OPAQUE_POINTER: u64 = 25;
pub const TYPE_CODE_TARGET_TYPE: u64 = 26;

// Attributes.
pub const PARAMATTR_CODE_ENTRY: u64 = 2;
pub const PARAMATTR_GRP_CODE_ENTRY: u64 = 3;
pub const ATTR_KIND_NO_INLINE: u64 = 14;
pub const ATTR_KIND_NO_RECURSE: u64 = 48;

// Constants.
pub const CST_CODE_SETTYPE: u64 = 1;
pub const CST_CODE_NULL: u64 = 2;
pub const CST_CODE_UNDEF: u64 = 3;
pub const CST_CODE_INTEGER: u64 = 4;
pub const CST_CODE_WIDE_INTEGER: u64 = 5;
pub const CST_CODE_FLOAT: u64 = 6;
pub const CST_CODE_AGGREGATE: u64 = 7;
pub const CST_CODE_STRING: u64 = 8;
pub const CST_CODE_CSTRING: u64 = 9;
pub const CST_CODE_CE_BINOP: u64 = 10;
pub const CST_CODE_CE_CAST: u64 = 11;
pub const CST_CODE_DATA: u64 = 22;
pub const CST_CODE_POISON: u64 = 26;
pub const CST_CODE_INLINEASM: u64 = 30;
pub const CST_CODE_CE_GEP_WITH_INRANGE: u64 = 31;
pub const CST_CODE_CE_GEP: u64 = 32;

// Records of a function.
pub const FUNC_CODE_DECLAREBLOCKS: u64 = 1;
pub const FUNC_CODE_INST_BINOP: u64 = 2;
pub const FUNC_CODE_INST_CAST: u64 = 3;
pub const FUNC_CODE_INST_EXTRACTELT: u64 = 6;
pub const FUNC_CODE_INST_INSERTELT: u64 = 7;
pub const FUNC_CODE_INST_SHUFFLEVEC: u64 = 8;
pub const FUNC_CODE_INST_RET: u64 = 10;
pub const FUNC_CODE_INST_BR: u64 = 11;
pub const FUNC_CODE_INST_SWITCH: u64 = 12;
pub const FUNC_CODE_INST_INVOKE: u64 = 13;
pub const FUNC_CODE_INST_UNREACHABLE: u64 = 15;
pub const FUNC_CODE_INST_PHI: u64 = 16;
pub const FUNC_CODE_INST_ALLOCA: u64 = 19;
pub const FUNC_CODE_INST_LOAD: u64 = 20;
pub const FUNC_CODE_INST_VAARG: u64 = 23;
pub const FUNC_CODE_INST_EXTRACTVAL: u64 = 26;
pub const FUNC_CODE_INST_INSERTVAL: u64 = 27;
pub const FUNC_CODE_INST_CMP2: u64 = 28;
pub const FUNC_CODE_INST_VSELECT: u64 = 29;
pub const FUNC_CODE_DEBUG_LOC_AGAIN: u64 = 33;
pub const FUNC_CODE_INST_CALL: u64 = 34;
pub const FUNC_CODE_DEBUG_LOC: u64 = 35;
pub const FUNC_CODE_INST_FENCE: u64 = 36;
pub const FUNC_CODE_INST_RESUME: u64 = 39;
pub const FUNC_CODE_INST_LOADATOMIC: u64 = 41;
pub const FUNC_CODE_INST_GEP: u64 = 43;
pub const FUNC_CODE_INST_STORE: u64 = 44;
pub const FUNC_CODE_INST_STOREATOMIC: u64 = 45;
pub const FUNC_CODE_INST_CMPXCHG: u64 = 46;
pub const FUNC_CODE_INST_LANDINGPAD: u64 = 47;
pub const FUNC_CODE_OPERAND_BUNDLE: u64 = 55;
pub const FUNC_CODE_INST_UNOP: u64 = 56;
pub const FUNC_CODE_INST_FREEZE: u64 = 58;
pub const FUNC_CODE_INST_ATOMICRMW: u64 = 59;
pub const FUNC_CODE_DEBUG_RECORD_VALUE: u64 = 61;
pub const FUNC_CODE_DEBUG_RECORD_VALUE_SIMPLE: u64 = 64;
pub const FUNC_CODE_DEBUG_RECORD_DECLARE_VALUE: u64 = 66;

// Operands of instructions.
pub const CAST_ADDRSPACECAST: u64 = 12;
pub const CALL_CCONV: u64 = 1;
pub const CALL_EXPLICIT_TYPE: u64 = 15;
pub const CALL_FMF: u64 = 17;
pub const OB_METADATA: u64 = 0x8000_0000;

// Metadata.
pub const METADATA_VALUE: u64 = 2;
pub const METADATA_NODE: u64 = 3;
pub const METADATA_NAME: u64 = 4;
pub const METADATA_DISTINCT_NODE: u64 = 5;
pub const METADATA_KIND: u64 = 6;
pub const METADATA_LOCATION: u64 = 7;
pub const METADATA_NAMED_NODE: u64 = 10;
pub const METADATA_ATTACHMENT: u64 = 11;
pub const METADATA_GENERIC_DEBUG: u64 = 12;
pub const METADATA_SUBRANGE: u64 = 13;
pub const METADATA_ENUMERATOR: u64 = 14;
pub const METADATA_BASIC_TYPE: u64 = 15;
pub const METADATA_FILE: u64 = 16;
pub const METADATA_DERIVED_TYPE: u64 = 17;
pub const METADATA_COMPOSITE_TYPE: u64 = 18;
pub const METADATA_SUBROUTINE_TYPE: u64 = 19;
pub const METADATA_COMPILE_UNIT: u64 = 20;
pub const METADATA_SUBPROGRAM: u64 = 21;
pub const METADATA_LEXICAL_BLOCK: u64 = 22;
pub const METADATA_LEXICAL_BLOCK_FILE: u64 = 23;
pub const METADATA_NAMESPACE: u64 = 24;
pub const METADATA_TEMPLATE_TYPE: u64 = 25;
pub const METADATA_TEMPLATE_VALUE: u64 = 26;
pub const METADATA_GLOBAL_VAR: u64 = 27;
pub const METADATA_LOCAL_VAR: u64 = 28;
pub const METADATA_EXPRESSION: u64 = 29;
pub const METADATA_IMPORTED_ENTITY: u64 = 31;
pub const METADATA_MODULE: u64 = 32;
pub const METADATA_MACRO: u64 = 33;
pub const METADATA_MACRO_FILE: u64 = 34;
pub const METADATA_STRINGS: u64 = 35;
pub const METADATA_GLOBAL_DECL_ATTACHMENT: u64 = 36;
pub const METADATA_GLOBAL_VAR_EXPR: u64 = 37;
pub const METADATA_INDEX_OFFSET: u64 = 38;
pub const METADATA_INDEX: u64 = 39;
pub const METADATA_LABEL: u64 = 40;
pub const METADATA_STRING_TYPE: u64 = 41;
pub const METADATA_COMMON_BLOCK: u64 = 44;
pub const METADATA_GENERIC_SUBRANGE: u64 = 45;
pub const METADATA_ARG_LIST: u64 = 46;
pub const METADATA_ASSIGN_ID: u64 = 47;
pub const METADATA_SUBRANGE_TYPE: u64 = 48;
pub const METADATA_FIXED_POINT_TYPE: u64 = 49;

// Calling conventions, of `llvm/IR/CallingConv.h`.
pub const PTX_Kernel: u64 = 71;
pub const SPIR_KERNEL: u64 = 76;
pub const AMDGPU_KERNEL: u64 = 91;

// Bits in the flags of a symbol, of `llvm/Object/IRSymtab.h`.
pub const FB_undefined: u64 = 3;
pub const FB_weak: u64 = 4;
pub const FB_common: u64 = 5;
pub const FB_may_omit: u64 = 9;
pub const FB_global: u64 = 10;
pub const FB_format_specific: u64 = 11;
pub const FB_executable: u64 = 13;

// Added by LLVM 23.
pub const MODULE_CODE_ASM_PROPERTY: u64 = 19;
pub const MODULE_CODE_GUIDLIST: u64 = 20;
