#include "ir/disassembler.h"

#include "base/child.h"
#include "llvm.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>

constexpr unsigned CPU_LIMIT_SECONDS = 10;

typedef struct {
    const IrLibrary *llvm;
    const LlvmTarget *target;
    const char *triple, *thumb_triple;
    void (*initializers[3])(void);
    const DisassemblyRequest *requests;
    InstructionText *texts; /* shared with the parent */
    size_t count;
} DisassemblyJob;

static LlvmDisassembler *create_disassembler(const DisassemblyJob *job, const char *triple)
{
    return triple
               ? job->llvm->CreateDisasmCPUFeatures(triple, job->target->cpu, job->target->features,
                                                    nullptr, 0, nullptr, nullptr)
               : nullptr;
}

static void disassemble_in_child(void *context)
{
    const DisassemblyJob *job = context;
    for (size_t i = 0; i < COUNT_OF(job->initializers); i++)
        job->initializers[i]();
    LlvmDisassembler *const disassemblers[] = {create_disassembler(job, job->triple),
                                               create_disassembler(job, job->thumb_triple)};
    for (size_t i = 0; i < job->count; i++) {
        const DisassemblyRequest *request = &job->requests[i];
        LlvmDisassembler *disassembler = disassemblers[request->is_thumb];
        InstructionText text = {};
        if (disassembler &&
            job->llvm->DisasmInstruction(disassembler, request->bytes.data, request->bytes.size,
                                         request->address, text.text,
                                         sizeof text.text) == request->bytes.size)
            job->texts[i] = text;
    }
}

/* Returns false if the library was built without the back end. */
static bool resolve_initializers(DisassemblyJob *job)
{
    static const char *const components[] = {"TargetInfo", "TargetMC", "Disassembler"};
    for (size_t i = 0; i < COUNT_OF(components); i++) {
        AUTO_FREE char *name =
            mem_printf("LLVMInitialize%s%s", job->target->backend, components[i]);
        job->initializers[i] = (void (*)(void))dlsym(job->llvm->handle, name);
        if (!job->initializers[i])
            return false;
    }
    return true;
}

/* LLVM puts a tab before the mnemonic and another after it. */
static void copy_without_tabs(InstructionText *to, const InstructionText *from)
{
    snprintf(to->text, sizeof to->text, "%.*s", (int)sizeof from->text - 2,
             from->text + (from->text[0] == '\t'));
    for (char *tab = to->text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

void llvm_disassemble(const IrLibrary *llvm, const LlvmTarget *target, bool big_endian,
                      DisassemblyRequest *requests, size_t count)
{
    DisassemblyJob job = {llvm,
                          target,
                          target->triples[big_endian],
                          target->thumb_triples[big_endian],
                          .requests = requests,
                          .count = count};
    if (!count || llvm->error_message || !resolve_initializers(&job))
        return;
    const size_t size = count * sizeof *job.texts;
    job.texts = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job.texts == MAP_FAILED)
        mem_exit_out_of_memory();
    child_run(disassemble_in_child, &job,
              (ChildLimits){.cpu_seconds = CPU_LIMIT_SECONDS, .log_descriptor = -1});
    for (size_t i = 0; i < count; i++)
        copy_without_tabs(&requests[i].text, &job.texts[i]);
    munmap(job.texts, size);
}
