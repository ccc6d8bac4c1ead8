/* haul/compile.h. A compile makes only what the driver loads; every other form is made again from the unit when it is asked for.
 */
#include "codegen/program.h"

#include "base/clock.h"
#include "codegen/amd_link.h"
#include "codegen/machine.h"
#include "codegen/report.h"
#include "text/print.h"

#include <string.h>

static bool is_amd(const haul_program *program) { return program->unit.target->info.vendor == HAUL_VENDOR_AMD; }

/* The time since `*mark`, which moves to now. */
static double lap(double *mark) {
    double start = *mark;
    *mark = hl_now_ms();
    return *mark - start;
}

static haul_status make_binary(haul_program *program, double *mark, haul_diag **out_diag) {
    haul_program_info *info = &program->info;
    hl_text object = {0}, *binary = &program->outputs[HAUL_OUTPUT_BINARY];
    hl_machine machine;
    haul_status status = hl_machine_lower(&machine, &program->unit, out_diag);
    info->lower_ms = lap(mark);
    if (status == HAUL_OK) status = hl_machine_optimize(&machine, &machine.module, out_diag);
    info->optimize_ms = lap(mark);
    if (status == HAUL_OK)
        status = hl_machine_emit(&machine, is_amd(program) ? LLVMObjectFile : LLVMAssemblyFile,
                                 is_amd(program) ? &object : binary, out_diag);
    hl_machine_release(&machine);
    info->codegen_ms = lap(mark);
    if (status == HAUL_OK && is_amd(program)) status = hl_amd_link(object.data, object.length, binary, out_diag);
    info->link_ms = lap(mark);
    hl_text_release(&object);
    return status;
}

static void describe(haul_program *program) {
    const hl_signature *signature = &program->unit.signature;
    haul_program_info *info = &program->info;
    info->name = signature->name;
    info->target = &program->unit.target->info;
    memcpy(info->block, signature->block, sizeof info->block);
    memcpy(info->cluster, signature->cluster, sizeof info->cluster);
    info->has_grid = signature->has_grid;
    info->shared_bytes = signature->shared_bytes;
    info->param_count = signature->params.count;
    info->note_count = program->unit.notes.count;
}

static haul_status read_options(haul_compile_options *ours, const haul_compile_options *theirs, haul_diag **out_diag) {
    if (!hl_read_options(ours, sizeof *ours, theirs))
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_compile: set the options' size to sizeof(haul_compile_options)");
    uint32_t unknown = ours->flags & ~(HAUL_COMPILE_LINE_INFO | HAUL_COMPILE_NO_SLOW_PATHS | HAUL_COMPILE_VERIFY);
    if (unknown) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_compile: the flags hold the unknown bits %#x", unknown);
    if (ours->opt_level > HAUL_OPT_FULL)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_compile: %u is not an optimisation level", ours->opt_level);
    return HAUL_OK;
}

haul_status haul_compile(const haul_kernel *kernel, const char *target, const haul_compile_options *options,
                         haul_program **out_program, haul_diag **out_diag) {
    if (out_program) *out_program = NULL;
    if (!kernel || !out_program) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_compile: the kernel or out_program is NULL");
    const haul_target *chip;
    haul_compile_options known;
    haul_status status = haul_target_find(target, &chip, out_diag);
    if (status == HAUL_OK) status = read_options(&known, options, out_diag);
    if (status != HAUL_OK) return status;
    haul_program *program = hl_malloc(sizeof *program);
    if (!program) return hl_fail_memory(out_diag);
    atomic_init(&program->references, 1);
    pthread_mutex_init(&program->lock, NULL);

    double mark = hl_now_ms();
    status = hl_unit_run(&program->unit, kernel, hl_target_of(chip), &known, out_diag);
    program->info.passes_ms = lap(&mark);
    if (status == HAUL_OK) status = make_binary(program, &mark, out_diag);
    if (status != HAUL_OK) {
        haul_program_destroy(program);
        return status;
    }
    describe(program);
    *out_program = program;
    return HAUL_OK;
}

haul_program *hl_program_retain(const haul_program *program) {
    haul_program *shared = (haul_program *)program;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void haul_program_destroy(haul_program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1) return;
    for (size_t i = 0; i < HL_COUNT(program->outputs); i++) hl_text_release(&program->outputs[i]);
    hl_unit_release(&program->unit);
    pthread_mutex_destroy(&program->lock);
    hl_free(program);
}

haul_status hl_program_lower_for_cpu(const haul_program *program, hl_module *out_module, haul_diag **out_diag) {
    haul_status status = hl_lower(&program->unit, true, out_module, out_diag);
    if (status != HAUL_OK || program->unit.options.opt_level != HAUL_OPT_FULL) return status;
    hl_machine machine;
    status = hl_machine_lower(&machine, &program->unit, out_diag);
    if (status == HAUL_OK) {
        LLVMSetDataLayout(out_module->module, LLVMGetDataLayoutStr(machine.module.module));
        status = hl_machine_optimize(&machine, out_module, out_diag);
    }
    hl_machine_release(&machine);
    return status;
}

static haul_status make_through_llvm(const haul_program *program, haul_output output, hl_text *out, haul_diag **out_diag) {
    hl_machine machine;
    haul_status status = hl_machine_lower(&machine, &program->unit, out_diag);
    if (status == HAUL_OK) status = hl_machine_optimize(&machine, &machine.module, out_diag);
    if (status == HAUL_OK && output == HAUL_OUTPUT_ASM) {
        LLVMSetTargetMachineAsmVerbosity(machine.llvm, true);
        status = hl_machine_emit(&machine, LLVMAssemblyFile, out, out_diag);
    } else if (status == HAUL_OK) {
        char *text = LLVMPrintModuleToString(machine.module.module);
        hl_text_add(out, text);
        LLVMDisposeMessage(text);
    }
    hl_machine_release(&machine);
    return status;
}

static haul_status make_output(const haul_program *program, haul_output output, hl_text *out, haul_diag **out_diag) {
    haul_status status = HAUL_OK;
    if (output == HAUL_OUTPUT_IR) hl_print_kernel(out, program->unit.k, 0, NULL, NULL);
    else if (output == HAUL_OUTPUT_REPORT) hl_write_report(out, program);
    else status = make_through_llvm(program, output, out, out_diag);
    if (status == HAUL_OK && out->failed) status = hl_fail_memory(out_diag);
    if (status != HAUL_OK) hl_text_release(out);
    return status;
}

haul_status haul_program_output(const haul_program *program, haul_output output, const char **out_data, size_t *out_size,
                                haul_diag **out_diag) {
    if (!program || !out_data)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_program_output: the program or out_data is NULL");
    if (output < HAUL_OUTPUT_IR || output > HAUL_OUTPUT_REPORT)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_program_output: %u is not an output", output);
    if (output == HAUL_OUTPUT_ASM && !is_amd(program)) output = HAUL_OUTPUT_BINARY;
    haul_program *shared = (haul_program *)program;
    hl_text *text = &shared->outputs[output];
    pthread_mutex_lock(&shared->lock);
    haul_status status = text->data ? HAUL_OK : make_output(program, output, text, out_diag);
    *out_data = text->data;
    if (out_size) *out_size = text->length;
    pthread_mutex_unlock(&shared->lock);
    return status;
}

const haul_program_info *haul_program_get_info(const haul_program *program) { return program ? &program->info : NULL; }

const haul_param_info *haul_program_param(const haul_program *program, uint32_t index) {
    return program && index < program->info.param_count ? &program->unit.signature.params.items[index].info : NULL;
}

const haul_note *haul_program_note(const haul_program *program, uint32_t index) {
    return program && index < program->info.note_count ? &program->unit.notes.items[index] : NULL;
}
