/* Line tables (DWARF 5, 6.2), read in the order in which they are written. */
#pragma once

#include "dwarf/file.h"
#include "dwarf/form.h"

struct DwarfUnit;

/* Identifies a file across line tables: the high 16 bits hash its basename, the low 16 its path. */
typedef uint32_t FileKey;

constexpr FileKey UNKNOWN_FILE = 0;
constexpr int MD5_BYTES = 16;

/* Compares only basenames: symlinks and different compilation directories give one file several
 * paths. */
static inline bool files_may_be_same(FileKey a, FileKey b)
{
    return a >> 16 == b >> 16;
}

typedef struct {
    const struct DwarfUnit *unit; /* the first that uses it */
    uint64_t offset;
    bool is_usable; /* if false, a parse error was reported */
    UnitFormat format;
    uint8_t instruction_size;
    uint8_t operations_per_instruction;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    Bytes operand_counts;
    Cursor paths; /* the tables of directories and files */
    Cursor program;
    uint64_t first_file, file_limit; /* the file numbers that it defines */
    FileKey *file_keys;              /* by those numbers; nullptr unless it is usable */
    bool has_relative_path;
} LineHeader;

/* `header` may be null. */
static inline FileKey line_header_get_file_key(const LineHeader *header, uint64_t file)
{
    return header && header->file_keys && file < header->file_limit ? header->file_keys[file]
                                                                    : UNKNOWN_FILE;
}

/* Reads the header at `offset` in .debug_line. It points at `unit` and into its sections. */
void line_header_read(LineHeader *header, const struct DwarfUnit *unit, uint64_t offset,
                      ParseErrors *errors);
void line_header_deinit(LineHeader *header);
SectionOffset line_header_get_position(const LineHeader *header, uint64_t offset);

/* Whether the offset is the start of the program, or follows a DW_LNE_end_sequence in it. */
bool line_header_has_sequence(const LineHeader *header, uint64_t offset);

typedef struct {
    const char *directory; /* nullptr for the compilation directory */
    const char *name;      /* nullptr if there is no such file */
    const uint8_t *md5;    /* MD5_BYTES, or nullptr */
    bool is_embedded;      /* the table contains its source text */
} LineFile;

typedef VEC(LineFile) LineFiles;

/* Fills an empty vector, so that a file's number is its index. */
void line_header_read_files(const LineHeader *header, LineFiles *files);

/* Joins `comp_dir`, the file's directory and its name. The caller frees the result. */
[[nodiscard]] char *line_file_build_path(const LineFile *file, const char *comp_dir);

typedef struct {
    uint64_t address;
    int32_t line;       /* wraps as in debuggers; negative only in an invalid table */
    uint32_t file : 31; /* saturates at the maximum */
    uint32_t is_prologue_end : 1;
} LineRow;

typedef struct {
    uint64_t offset;
    VEC(LineRow) rows;   /* the last holds the address after the sequence */
    bool is_terminated;  /* false if the program stops without DW_LNE_end_sequence */
    uint64_t file_limit; /* the header's, and one more for each DW_LNE_define_file so far */
} LineSequence;

typedef struct {
    const LineHeader *header;
    Cursor cursor; /* failed if the program could not be read to its end */
    uint64_t file_limit;
    /* The first undefined extended opcode below DW_LNE_lo_user so far. */
    struct {
        uint64_t offset; /* 0 if there was none */
        uint64_t address;
        uint8_t opcode;
    } unknown;
    bool has_vendor_opcode;
    struct {
        uint8_t operations;
        uint32_t lines; /* added with wrap-around */
    } special[256];
} LineProgram;

/* Starts at the first sequence. `header` must be usable, and outlive `program`. */
void line_program_init(LineProgram *program, const LineHeader *header);

/* Seeks to the `offset` of a sequence that an earlier pass has found. */
void line_program_seek(LineProgram *program, uint64_t offset);

/* Replaces the rows of `sequence` with the next ones. False at the end. */
bool line_program_next_sequence(LineProgram *program, LineSequence *sequence);
