/* The layouts are those of Linux's elf_prstatus, elf_prpsinfo and siginfo_t. */
#include "notes.h"

#include "elf/reader.h"

#include <signal.h>

constexpr int PRSTATUS_SIGNAL_OFFSET = 12;
constexpr int PRSTATUS_SIGNAL_SETS_OFFSET = 16; /* two words; the thread's id follows */
constexpr int PROCESS_ARGUMENTS_SIZE = 80;      /* they end the note */
constexpr int PRPSINFO_PID_DISTANCE = 112;      /* from pr_pid to the end of the note */
constexpr int SIGINFO_CODE_OFFSET = 8;

static uint64_t read_word(const Target *target, Cursor *cursor)
{
    return cursor_read_uint(cursor, target->address_size);
}

bool notes_read_registers(const Target *target, Bytes note, const SavedRegisters *saved,
                          Registers *registers)
{
    const unsigned word_size = target->arch->core->word_size;
    Cursor cursor = cursor_create(note, saved->offset, target->big_endian);
    if (!cursor_require_bytes(&cursor, (uint64_t)saved->count * word_size))
        return false;
    for (size_t i = 0; i < saved->count; i++)
        register_restore(registers, saved->columns[i], cursor_read_uint(&cursor, word_size));
    return true;
}

static void read_thread(Target *target, Bytes status)
{
    Cursor signal = cursor_create(status, PRSTATUS_SIGNAL_OFFSET, target->big_endian);
    Cursor tid = cursor_create(status, PRSTATUS_SIGNAL_SETS_OFFSET + 2U * target->address_size,
                               target->big_endian);
    Cursor blocked = cursor_create(status, PRSTATUS_SIGNAL_SETS_OFFSET + target->address_size,
                                   target->big_endian);
    TargetThread thread = {.tid = cursor_read_u32(&tid),
                           .blocked_signals = read_word(target, &blocked)};
    if (!notes_read_registers(target, status, &target->arch->core->thread_status,
                              &thread.registers))
        return;
    if (target->threads.count == 0)
        target->signal = cursor_read_u16(&signal);
    vec_push(&target->threads, thread);
}

bool signal_has_address(int signal, int code)
{
    return (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE) &&
           code > SI_USER && code != SI_KERNEL;
}

static void read_signal(Target *target, Bytes info)
{
    Cursor cursor = cursor_create(info, 0, target->big_endian);
    const int signal = (int)cursor_read_u32(&cursor);
    cursor = cursor_create(info, SIGINFO_CODE_OFFSET, target->big_endian);
    const int code = (int)cursor_read_u32(&cursor);
    cursor = cursor_create(info, target->address_size == 8 ? 16 : 12, target->big_endian);
    Cursor sender = cursor; /* si_pid has the same offset as si_addr */
    const uint64_t address = read_word(target, &cursor);
    /* gdb writes one for each thread. */
    if (cursor.error || target->threads.count != 1 || signal != target->signal)
        return;
    target->is_sent = code == SI_USER || code == SI_TKILL || code == SI_QUEUE;
    target->sender_pid = target->is_sent ? cursor_read_u32(&sender) : 0;
    target->is_fault = signal_has_address(signal, code);
    target->fault_address = target->is_fault ? address : 0;
}

/* pr_uid and pr_gid have 16 bits on some architectures, so their size follows from the note's. */
static void read_process_ids(Target *target, Bytes info)
{
    const uint64_t uid_offset = 2 * (uint64_t)target->address_size;
    const uint64_t id_size = (info.size - PRPSINFO_PID_DISTANCE - uid_offset) / 2;
    if (id_size != 2 && id_size != 4)
        return;
    Cursor cursor = cursor_create(info, uid_offset, target->big_endian);
    target->uid = (uint32_t)cursor_read_uint(&cursor, (unsigned)id_size);
    cursor_skip(&cursor, id_size);
    target->pid = cursor_read_u32(&cursor);
    target->has_uid = true;
}

static void read_command(Target *target, Bytes info)
{
    Cursor cursor = cursor_create(info, info.size - PROCESS_ARGUMENTS_SIZE, target->big_endian);
    const Bytes arguments = cursor_read_bytes(&cursor, PROCESS_ARGUMENTS_SIZE);
    int length = 0;
    while ((size_t)length < arguments.size && arguments.data[length] > ' ')
        length++;
    if (length)
        target->command =
            arena_printf(&target->arena, "%.*s", length, (const char *)arguments.data);
}

void notes_read_auxv(Target *target, Bytes vector)
{
    AuxVector *auxv = &target->auxv;
    for (Cursor cursor = cursor_create(vector, 0, target->big_endian); !cursor_is_done(&cursor);) {
        const uint64_t type = read_word(target, &cursor), value = read_word(target, &cursor);
        if (type == AT_PHDR)
            auxv->program_headers = value;
        else if (type == AT_ENTRY)
            auxv->entry = value;
        else if (type == AT_BASE)
            auxv->interpreter = value;
        else if (type == AT_SYSINFO_EHDR)
            auxv->vdso = value;
        else if (type == AT_EXECFN)
            auxv->execfn = value;
    }
}

static void read_mappings(Target *target, Bytes files)
{
    const unsigned entry_size = target->address_size == 4 ? 3 * 4 : 3 * 8;
    Cursor names = cursor_create(files, 0, target->big_endian);
    const uint64_t count = read_word(target, &names), page_size = read_word(target, &names);
    if (count > cursor_get_remaining(&names) / entry_size)
        return;
    for (Cursor entries = cursor_read_slice(&names, count * entry_size);
         !cursor_is_done(&entries);) {
        FileMapping mapping = {};
        mapping.memory.start = read_word(target, &entries);
        mapping.memory.end = read_word(target, &entries);
        mapping.file_offset = read_word(target, &entries) * page_size;
        mapping.path = cursor_read_string(&names);
        if (names.error)
            return;
        target_add_mapping(target, mapping);
    }
}

void notes_read_code_mask(Target *target, Bytes masks)
{
    /* The mask for data comes first. */
    Cursor cursor = cursor_create(masks, sizeof(uint64_t), target->big_endian);
    target->code_address_mask &= ~cursor_read_u64(&cursor);
}

void core_read_notes(Target *target, Bytes notes)
{
    const uint32_t mask_note = target->arch->core->code_mask_note;
    Cursor cursor = cursor_create(notes, 0, target->big_endian);
    for (ElfNote note; elf_read_note(&cursor, 4, &note);) {
        if (elf_note_matches(&note, "CORE", NT_PRSTATUS)) {
            read_thread(target, note.content);
        } else if (elf_note_matches(&note, "CORE", NT_FPREGSET) && target->threads.count) {
            notes_read_registers(target, note.content, &target->arch->core->float_status,
                                 &vec_last(&target->threads)->registers);
        } else if (elf_note_matches(&note, "CORE", NT_SIGINFO)) {
            read_signal(target, note.content);
        } else if (elf_note_matches(&note, "CORE", NT_PRPSINFO)) {
            read_process_ids(target, note.content);
            read_command(target, note.content);
        } else if (elf_note_matches(&note, "CORE", NT_AUXV)) {
            notes_read_auxv(target, note.content);
        } else if (elf_note_matches(&note, "CORE", NT_FILE)) {
            read_mappings(target, note.content);
        } else if (mask_note && elf_note_matches(&note, "LINUX", mask_note)) {
            notes_read_code_mask(target, note.content);
        }
    }
}
