/* From a kernel to a program. A compile makes only what the driver loads; every other form is made again when it is asked for. */
#include "codegen/compile.h"

#include "base/clock.h"
#include "codegen/amd_link.h"
#include "codegen/linked/prepare.h"
#include "codegen/machine.h"
#include "codegen/saved.h"
#include "text/print.h"

#include <string.h>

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
    if (status == HAUL_OK)
        status = hl_machine_generate(&machine, &program->unit, hl_program_is_amd(program) ? HL_AS_OBJECT : HL_AS_ASSEMBLY,
                                     hl_program_is_amd(program) ? &object : binary, &info->optimize_ms, out_diag);
    hl_machine_release(&machine);
    info->codegen_ms = lap(mark) - info->optimize_ms;
    if (status == HAUL_OK && hl_program_is_amd(program)) status = hl_amd_link(object.data, object.length, binary, out_diag);
    info->link_ms = lap(mark);
    hl_text_release(&object);
    return status;
}

typedef struct copying {
    haul_kernel *to;
    const haul_kernel *from;
} copying;

static void copy_kernel(void *context) {
    const copying *c = context;
    hl_kernel_copy(c->to, c->from);
}

/* A copy costs much less than the text, which few programs are asked for. */
static haul_status keep_kernel(haul_program *program, const haul_kernel *kernel, haul_diag **out_diag) {
    program->kernel = hl_kernel_create(&program->escape);
    if (!program->kernel) return hl_fail_memory(out_diag);
    return hl_try(&program->escape, copy_kernel, &(copying){program->kernel, kernel}, out_diag);
}

static haul_status run_passes(haul_program *program, const haul_kernel *kernel, const hl_target *target,
                              const haul_compile_options *options, haul_diag **out_diag) {
    const hl_linked *linked = NULL;
    HL_TRY(hl_prepare_linked(&program->arena, kernel, target, options->flags & HL_COMPILE_GUARDS, &linked, out_diag));
    return hl_unit_run_linked(&program->unit, kernel, linked, target, options, out_diag);
}

haul_status hl_compile(const haul_kernel *kernel, const hl_target *target, const haul_compile_options *options,
                       haul_program **out_program, haul_diag **out_diag) {
    haul_program *program = hl_program_create();
    if (!program) return hl_fail_memory(out_diag);
    double mark = hl_now_ms();
    haul_status status = run_passes(program, kernel, target, options, out_diag);
    if (status == HAUL_OK) status = keep_kernel(program, kernel, out_diag);
    program->info.passes_ms = lap(&mark);
    if (status == HAUL_OK) status = make_binary(program, &mark, out_diag);
    return hl_program_finish(program, status, out_program);
}

void hl_program_release_ir(haul_program *program) {
    hl_unit_release(&program->unit);
    haul_kernel_destroy(program->kernel);
    haul_program_destroy(program->replayed);
    haul_program_destroy(program->guarded);
}

static haul_status parse_source(const haul_program *program, haul_kernel **out_kernel, haul_diag **out_diag) {
    return haul_kernel_parse(program->source, strlen(program->source), "<saved>", NULL, 0, out_kernel, out_diag);
}

/* Runs the passes again. They may have changed since the program was saved, and guards need more parameters, so the result is a
 * program apart, with its own signature. */
static haul_status replay(const haul_program *program, uint32_t flags, haul_program **out_replayed, haul_diag **out_diag) {
    haul_program *replayed = hl_program_create();
    if (!replayed) return hl_fail_memory(out_diag);
    haul_kernel *parsed = NULL;
    haul_compile_options options = program->unit.options;
    options.flags &= ~(uint32_t)HAUL_COMPILE_NO_SLOW_PATHS; /* a later haul may know of more, and the program must still run */
    options.flags |= flags;
    haul_status status = program->kernel ? HAUL_OK : parse_source(program, &parsed, out_diag);
    if (status == HAUL_OK)
        status = run_passes(replayed, parsed ? parsed : program->kernel, program->unit.target, &options, out_diag);
    haul_kernel_destroy(parsed);
    return hl_program_finish(replayed, status, out_replayed);
}

haul_status hl_program_without_maps(const haul_program *program, uint32_t flag, haul_program **out_program,
                                    haul_diag **out_diag) {
    haul_kernel *parsed = NULL;
    haul_compile_options options = program->unit.options;
    options.flags |= flag;
    haul_status status = program->kernel ? HAUL_OK : parse_source(program, &parsed, out_diag);
    if (status == HAUL_OK)
        status = hl_compile(parsed ? parsed : program->kernel, program->unit.target, &options, out_program, out_diag);
    haul_kernel_destroy(parsed);
    return status;
}

/* The program itself, or for an opened one the stand-in that it owns. The caller holds the lock. */
static haul_status find_ir(haul_program *program, haul_program **out_holder, haul_diag **out_diag) {
    haul_status status = program->unit.k || program->replayed ? HAUL_OK : replay(program, 0, &program->replayed, out_diag);
    *out_holder = program->replayed ? program->replayed : program;
    return status;
}

haul_status hl_program_exchange_for_guarded(haul_program **program, haul_diag **out_diag) {
    haul_program *given = *program;
    if (given->unit.options.flags & HL_COMPILE_GUARDS) return HAUL_OK;
    pthread_mutex_lock(&given->lock);
    haul_status status = given->guarded ? HAUL_OK : replay(given, HL_COMPILE_GUARDS, &given->guarded, out_diag);
    pthread_mutex_unlock(&given->lock);
    if (status != HAUL_OK) return status;
    *program = hl_program_retain(given->guarded);
    haul_program_destroy(given);
    return HAUL_OK;
}

haul_status hl_program_lower_for_cpu(const haul_program *program, hl_module *out_module, haul_diag **out_diag) {
    HL_TRY(hl_lower(&program->unit, true, out_module, out_diag));
    HL_TRY(hl_inline_linked_code(&program->unit, out_module, out_diag));
    if (program->unit.options.opt_level != HAUL_OPT_FULL) return HAUL_OK;
    hl_machine machine = {.target = program->unit.target,
                          .is_chip_specific = program->unit.signature.chip_specific,
                          .effort = LLVMCodeGenLevelDefault,
                          .module = {.module = out_module->module, .ptx = out_module->ptx}};
    HL_TRY(hl_machine_open(&machine, out_diag));
    haul_status status = hl_machine_run(&machine, out_module, "default<O3>", out_diag);
    hl_return_machine(&machine.lent);
    return status;
}

static haul_status make_through_llvm(const haul_program *program, haul_output output, hl_text *out, haul_diag **out_diag) {
    hl_machine machine;
    haul_status status = hl_machine_lower(&machine, &program->unit, out_diag);
    if (status == HAUL_OK)
        status = hl_machine_generate(&machine, &program->unit, output == HAUL_OUTPUT_ASM ? HL_AS_LISTING : HL_AS_LLVM, out,
                                     &(double){0}, out_diag);
    hl_machine_release(&machine);
    return status;
}

static haul_status save(const haul_program *program, hl_text *out, haul_diag **out_diag) {
    hl_text source = {0};
    hl_print_kernel(&source, program->kernel, HAUL_PRINT_LOCATIONS, NULL, NULL);
    if (!source.failed) hl_program_save(program, source.data, out);
    haul_status status = source.failed ? hl_fail_memory(out_diag) : HAUL_OK;
    hl_text_release(&source);
    return status;
}

haul_status hl_program_make_output(haul_program *program, haul_output output, hl_text *out, haul_diag **out_diag) {
    if (output == HAUL_OUTPUT_SAVED) return save(program, out, out_diag);
    haul_program *holder = NULL;
    haul_status status = find_ir(program, &holder, out_diag);
    if (status != HAUL_OK) return status;
    if (output != HAUL_OUTPUT_LOWERED) return make_through_llvm(holder, output, out, out_diag);
    hl_print_kernel(out, holder->unit.k, 0, NULL, NULL);
    return HAUL_OK;
}
