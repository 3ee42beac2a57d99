/*
 * Prints the control flow that disassembly finds, which the end-to-end tests compare with the
 * compiler's labels.
 *
 *   dump-flow tables FILE   "ADDRESS FUNCTION TARGET..." for each indirect jump. In place of
 * unknown targets it prints "table" if the jump looks like that of a switch, and otherwise
 * "unknown". In an object file, addresses are synthetic.
 */
#include "flow/disassembly.h"
#include "flow/model_program.h"

#include <inttypes.h>
#include <stdio.h>

static void print_jump(const Disassembly *disassembly, const Instruction *jump)
{
    const uint64_t address = disassembly->code.address + jump->offset;
    const Symbol *symbol = region_find_function(disassembly->region, address)->symbol;
    const JumpTable *table = disassembly_find_jump_table(disassembly, jump);
    printf("%" PRIx64 " %s", address, symbol ? symbol->name : "-");
    if (!table)
        printf(jump->target_kind == TARGET_TABLE ? " table" : " unknown");
    for (uint32_t i = 0; table && i < table->target_count; i++)
        printf(" %" PRIx64, disassembly->jump_targets.items[table->first_target + i]);
    putchar('\n');
}

static void print_tables(const Model *model)
{
    const Image *image = model->binary->image;
    Program program = program_from_model(model);
    Regions regions = regions_from_model(model);
    Disassembly disassembly = {.program = &program, .arch = image->arch};
    vec_each (region, &regions) {
        if (region->functions->is_stub ||
            !disassembly_decode(&disassembly, region, image_get_code(image, region->code),
                                &(CodeAddresses){}))
            continue;
        vec_each (instruction, &disassembly.instructions)
            if (instruction->flow != FLOW_CALL && instruction->target_kind >= TARGET_SLOT)
                print_jump(&disassembly, instruction);
    }
    disassembly_deinit(&disassembly);
    vec_free(&regions);
    program_deinit(&program);
}

int main(int argc, char **argv)
{
    AUTO_FREE char *error = nullptr;
    const SearchOptions search = {};
    const bool has_valid_arguments = argc == 3 && strcmp(argv[1], "tables") == 0;
    Binary *binary = has_valid_arguments ? binary_open(argv[2], &search, &error) : nullptr;
    if (!binary) {
        fprintf(stderr, "%s\n", error ? error : "usage: dump-flow tables FILE");
        return 2;
    }
    Model model;
    model_build_without_units(&model, binary);
    print_tables(&model);
    model_deinit(&model);
    binary_close(binary);
    return 0;
}
