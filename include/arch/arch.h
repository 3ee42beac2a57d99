/*
 * One descriptor per architecture. Other layers read its fields and never test which architecture
 * it describes. Every function here is thread-safe.
 */
#pragma once

#include "arch/core_abi.h"
#include "arch/hints.h"
#include "arch/instruction.h"
#include "arch/relocation.h"
#include "base/range.h"

typedef struct {
    Bytes bytes; /* less than 4 GiB */
    uint64_t address;
    bool big_endian;         /* byte order of instructions */
    bool has_swapped_data;   /* embedded data has the opposite byte order, as in ARM BE8 */
    uint32_t lookback_limit; /* decoding at or after this offset ignores the bytes before it */
    size_t readable_padding; /* number of readable bytes after the end of `bytes` */
} Code;

/* `offset` must be within `code`. The decoded size is at least 1 and ends within `code`, even for
 * an invalid instruction. */
typedef void Decoder(const Code *code, uint32_t offset, Instruction *instruction);

/* Flags for one byte of code. */
typedef enum {
    CODE_BYTE_INSTRUCTION = 1 << 0, /* an instruction starts here */
    CODE_BYTE_LABEL = 1 << 1,       /* has a predecessor other than the previous instruction */
    CODE_BYTE_DATA = 1 << 2,        /* a symbol identifies it as data */
    CODE_BYTE_THUMB = 1 << 3,
} CodeByteFlag;

/*
 * Decodes instructions from offset `start` into `first`, flags their first bytes, and returns a
 * pointer past the last one. Stops at `end`, after a flow of FLOW_CALL or above, and before any
 * flag except CODE_BYTE_LABEL. `byte_flags` has a CodeByteFlag set per byte, then a CODE_BYTE_DATA
 * sentinel. Requires capacity and code for at least one instruction.
 */
typedef Instruction *BlockDecoder(const Code *code, uint8_t *byte_flags, uint32_t start,
                                  Instruction *first, const Instruction *end);

/* The addresses of the literal or the jump table that the instruction reads; or an empty range. */
typedef Range DataFinder(const Code *code, const Instruction *instruction);

/* Returns registers that `instruction` definitely reads; the set may be incomplete. */
typedef RegisterSet InputReader(const Code *code, const Instruction *instruction);

typedef struct ValueEffects ValueEffects;

/* Adds to `effects`, which on entry has only expression 0. */
typedef void ValueDecoder(const Code *code, const Instruction *instruction, ValueEffects *effects);

typedef InstructionHints HintReader(const Code *code, const Instruction *instruction);

typedef struct {
    TargetKind kind; /* TARGET_NONE, TARGET_DIRECT or TARGET_SLOT */
    uint64_t address;
} StubTarget;

/* A StubReader's access to the file that contains the stub. */
typedef struct {
    const void *file;
    bool big_endian; /* byte order of data */
    Code (*get_code)(const void *file, Range range);
    bool (*find_section)(const void *file, const char *name, uint64_t *address);
} StubReaderContext;

/* Returns the target of the PLT entry or veneer at the start of `code`, if any. */
typedef StubTarget StubReader(const StubReaderContext *context, const Code *code);

typedef struct {
    const char *name; /* nullptr for a number that is not in use */
    uint8_t column;   /* its DWARF number */
} RegisterInfo;

/* The numbers of the Linux system calls that affect the stack. */
typedef struct {
    Register number_register; /* holds the system call number */
    int32_t clone, clone3;
    int32_t sigreturn, rt_sigreturn; /* 0 if the architecture lacks the call */
    int32_t exit;                    /* 0 if the call is assumed to fall through */
    bool may_be_immediate;           /* the number may be an immediate operand instead */
    bool ignores_restorer;           /* handlers return to the vDSO regardless of sa_restorer */
} SystemCalls;

/* The two words of a frame record, as offsets from the address in `pointer`. */
typedef struct {
    Register pointer;
    int8_t saved_pointer_offset; /* the caller's value of `pointer` */
    int8_t return_address_offset;
} FrameRecord;

typedef struct {
    FrameRecord items[4];
    uint8_t count;
} FrameRecords;

/* The frame that a millicode routine pushes for its caller. */
typedef struct {
    RegisterSet registers; /* the first goes to the highest word */
    int32_t size;
} SavedFrame;

constexpr int MAX_ARGUMENT_REGISTERS = 13;

/* The DWARF numbers of the registers that pass one class of arguments, in order. */
typedef struct {
    uint8_t count;
    uint8_t columns[MAX_ARGUMENT_REGISTERS];
} ArgumentRegisters;

/* How integers, pointers, float and double are passed. */
typedef struct ParameterConvention {
    ArgumentRegisters integers;
    ArgumentRegisters floats;     /* empty if that depends on compiler options */
    bool float_skips_integer;     /* a float also uses up an integer register */
    bool integer_skips_float;     /* and the reverse */
    bool has_result_register;     /* the address of a result in memory displaces no argument */
    uint8_t general_column_count; /* the general registers have the numbers below this */
    uint32_t hidden_columns;      /* a bit for each that passes a static chain or the like */
    /* One that gcc selects by an attribute without recording it in the DWARF; or nullptr. */
    const struct ParameterConvention *alternative;
} ParameterConvention;

/* A calling convention. */
typedef struct Abi {
    RegisterInfo registers[SCRATCH_REGISTER];
    Register stack_pointer;
    Register frame_pointer;
    Register return_address;      /* a pseudo-register if calls push the return address */
    uint8_t word_size;            /* of a register in a stack slot */
    uint8_t pushed_by_call;       /* bytes of return address; 0 if it comes in a register */
    uint8_t entry_cfa_offset;     /* CFA minus the stack pointer at function entry */
    bool has_back_chain;          /* the word at the stack pointer is the caller's stack pointer */
    RegisterSet callee_saved;     /* excludes `stack_pointer` and `return_address` */
    RegisterSet result_registers; /* hold integer return values */
    RegisterSet callee_saved_arguments; /* callee-saved registers that also pass an argument */
    /* callee-saved registers that pass an exception to a landing pad. */
    RegisterSet landing_pad_registers;
    RegisterSet double_word_registers; /* these take two words in memory */
    uint8_t signing_column; /* a rule for it says whether the return address is signed; or 0 */
    uint8_t vector_length_column; /* the pseudo-register that scales a frame; or 0 */
    /* Whether `column` can be the CFA's base register. */
    bool (*is_address_column)(uint32_t column);
    SystemCalls system_calls;
    const ParameterConvention *parameters; /* nullptr if arguments are passed on the stack */
    /* Of the stack at calls, if any callee may pop arguments; or 0. */
    uint8_t callee_cleanup_alignment;
    /* The register that the callee sets, if it only fetches its return address; or NO_REGISTER. */
    Register (*read_pc_thunk)(const Code *callee);
    /* Detects millicode that is called like a function. `import` is the symbol name if the callee
     * is undefined. */
    bool (*is_millicode)(const Code *callee, const char *import);
    FrameRecords frame_records; /* each layout that its compilers use; there may be none */
    uint8_t exception_column; /* this DWARF register and the next pass an exception to a handler */
    uint8_t exception_column_gap; /* how many columns that next one skips */
    Register millicode_link; /* link register of routines that modify their caller's frame; or 0 */
    /* Returns false if `name` is not such a routine. `elf_flags` is the e_flags of the caller.
     * Where libraries differ, `is_exact` selects the one that allocates only the words that it
     * saves. */
    bool (*get_millicode_frame)(const struct Abi *abi, const char *name, uint32_t elf_flags,
                                bool is_exact, SavedFrame *frame);
} Abi;

/* The meaning of bit 0 of a function symbol's value. */
typedef enum {
    LOW_BIT_IS_ADDRESS,
    LOW_BIT_MARKS_THUMB,      /* the code is for `decode_thumb` */
    LOW_BIT_MARKS_COMPRESSED, /* the code is in an encoding that has no decoder */
} SymbolLowBit;

/* The effect of a vendor-specific call frame instruction. */
typedef enum {
    VENDOR_CFA_UNKNOWN,
    VENDOR_CFA_TOGGLE_SIGNING,    /* the return address becomes signed, or ceases to be */
    VENDOR_CFA_TOGGLE_PC_SIGNING, /* the same, with SIGNING_WITH_PC */
    VENDOR_CFA_SET_SIGNING,       /* its operands are the state, and where the signing is done */
    VENDOR_CFA_SAVE_WINDOW,       /* the registers move to a new window */
    VENDOR_CFA_ADVANCE_8,         /* DW_CFA_advance_loc with an operand of 8 bytes */
} VendorCfaEffect;

typedef struct {
    uint8_t opcode;
    VendorCfaEffect effect;
} VendorCfa;

/* Splits a relocation's r_info. On entry, `symbol` and `type` hold the standard ELF split. */
typedef void RelocationInfoReader(uint64_t info, bool big_endian, uint32_t *symbol, uint32_t *type);

typedef struct {
    char text[96];
} InstructionText;

/* Returns an empty text unless `bytes` is exactly one known instruction. */
typedef InstructionText InstructionFormatter(Bytes bytes, uint64_t address);

/* Selects libLLVM's disassembler. */
typedef struct {
    const char *backend;                       /* as in LLVMInitializeAArch64Disassembler */
    const char *triples[2], *thumb_triples[2]; /* for little-endian and big-endian instructions */
    const char *cpu, *features;
} LlvmTarget;

/* Only `name` is required. Zero or nullptr means not applicable or not implemented. */
typedef struct Arch {
    const char *name; /* as reports show it, such as "x86_64" */

    /* Code. `decode` requires `read_stub`, `read_hints` and `alignment`. */
    Decoder *decode;
    Decoder *decode_thumb;
    BlockDecoder *decode_block;  /* or nullptr */
    ValueDecoder *decode_values; /* requires `abi` */
    ValueDecoder *decode_thumb_values;
    StubReader *read_stub;
    StubReader *read_thumb_stub;
    HintReader *read_hints;
    HintReader *read_thumb_hints;
    InputReader *read_inputs; /* where compilers offer conventions that preserve more registers */
    DataFinder *find_data;    /* where compilers put data inside functions */
    DataFinder *find_thumb_data;
    bool has_unpacked_displacements;  /* a long displacement is 4 contiguous little-endian bytes */
    uint8_t alignment;                /* of instructions */
    bool has_little_endian_code;      /* regardless of the byte order of data */
    uint32_t little_endian_code_flag; /* the e_flags bit that selects little-endian code */
    Bytes padding_bytes;              /* byte values allowed in padding; empty if it is in words */
    uint32_t padding_word;            /* a word of padding other than zero */
    bool zero_word_ends_code;         /* what follows it in a function is a table */
    const Abi *abi;                   /* nullptr if stack effects are not modelled */

    /* Listings use one of these two, and show bytes otherwise. */
    InstructionFormatter *format_instruction;
    const LlvmTarget *llvm_target;

    /* An extension may reuse encodings. `select_variant` returns the descriptor for the contents of
     * `attributes_section`. */
    const char *attributes_section;
    const struct Arch *(*select_variant)(Bytes attributes);

    /* Symbols and relocations. */
    SymbolLowBit symbol_low_bit;
    const char *descriptor_section; /* a function symbol in it names a pointer to the code */
    bool has_16_bit_addresses;
    const RelocationSet *relocations;
    RelocationInfoReader *read_relocation_info;

    /* The syntax of GNU as. */
    struct {
        char comment_start; /* besides two slashes, and '#' at the start of a line; 0 means '#' */
        uint8_t word_size;  /* of .word; 0 means 2 */
    } assembly;

    /* Debug and unwind information. */
    uint16_t column_count;  /* its ABI assigns no DWARF register number from this one on */
    uint8_t call_tail_size; /* a call site's return address may be this many bytes after the call */
    Bytes pseudo_call;      /* an instruction that calls nothing, but gets a call site from gcc */
    const char *data_base_section; /* base of DW_EH_PE_datarel in .eh_frame */
    bool unwinds_by_default;       /* compilers emit unwind tables for all code by default */
    uint8_t sframe_abi[2];     /* its identifier in .sframe, if little-endian and if big-endian */
    bool has_exidx;            /* exceptions unwind by .ARM.exidx */
    bool marks_hosted_objects; /* gcc writes .note.GNU-stack unless it is for bare metal */
    VendorCfa vendor_cfa[3];
    /* Returns the canonical column of a register that has several DWARF numbers. */
    uint64_t (*get_canonical_column)(uint64_t column, bool big_endian);

    const CoreAbi *core; /* nullptr if its core dumps are not read */
} Arch;

/* The descriptor for an ELF header's e_machine and class. Never nullptr: it may be named "unknown".
 */
const Arch *arch_find(uint16_t machine, uint8_t address_size);

/* Whether `bytes` contains only the padding that assemblers and linkers put between functions. */
bool arch_is_padding(const Arch *arch, Bytes bytes);

VendorCfaEffect arch_get_vendor_cfa_effect(const Arch *arch, uint8_t opcode);
