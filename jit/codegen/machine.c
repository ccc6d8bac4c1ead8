#include "codegen/machine.h"

#include "base/clock.h"
#include "codegen/amd_pairs.h"
#include "codegen/amd_pieces.h"
#include "codegen/apart.h"
#include "codegen/linked/ptx.h"
#include "target/intrinsics.h"

#include <llvm-c/BitWriter.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void register_targets(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUAsmPrinter();
    LLVMInitializeAMDGPUAsmParser();
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

void hl_register_targets(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets);
}

/* haul's own passes have folded, shared and pruned what they can, and variables are phis already. So LLVM's are for local arrays
 * and for calls. PTX goes on to ptxas, which schedules and allocates it anew, so a code generator's effort there buys nothing but
 * for memory on the stack. At its lowest level AMD's back end waits for every DMA before each LDS access, and at the next its
 * loops are longer. */
static void choose_passes(hl_machine *machine, const hl_unit *unit) {
    bool has_locals = false, inlines = false, passes_pointers = false, is_full = unit->options.opt_level == HAUL_OPT_FULL;
    HL_WALK (op, &unit->k->body) {
        has_locals |= op->code == HL_LOCAL;
        inlines |= op->code == HL_CALL;
        for (uint32_t i = 0; op->code == HL_CALL && i < op->argc; i++) passes_pointers |= op->args[i]->view != NULL;
    }
    bool is_plain = unit->target->info.vendor == HAUL_VENDOR_NVIDIA && !is_full && !has_locals && !passes_pointers;
    machine->effort = is_plain ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault;
    const char *rest = is_full                                                     ? ",default<O3>"
                       : unit->options.opt_level == HAUL_OPT_DEFAULT && has_locals ? ",function(sroa,early-cse)"
                                                                                   : "";
    char all[sizeof machine->pipeline] = {0};
    (void)snprintf(all, sizeof all, "%s%s%s%s", inlines ? ",always-inline,globaldce" : "",
                   passes_pointers ? ",function(infer-address-spaces)" : "",
                   machine->module.bodies.length ? ",constmerge,mergefunc" : "", rest);
    memcpy(machine->pipeline, all + 1, sizeof all - 1);
}

haul_status hl_machine_open(hl_machine *machine, haul_diag **out_diag) {
    hl_register_targets();
    char chip[32], features[32] = "";
    const char *name = machine->target->info.name;
    /* Without the chip's own instructions the code takes no suffix, so that every later chip runs it. */
    if (hl_is_family_target(machine->target))
        (void)snprintf(chip, sizeof chip, "%.*s", (int)strlen(name) - !machine->is_chip_specific, name);
    else (void)snprintf(chip, sizeof chip, "%s%s", name, machine->is_chip_specific ? "a" : "");
    if (machine->module.ptx) (void)snprintf(features, sizeof features, "+ptx%u", machine->module.ptx);
    HL_TRY(hl_borrow_machine(LLVMGetTarget(machine->module.module), chip, features, (LLVMCodeGenOptLevel)machine->effort,
                             &machine->lent, out_diag));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine->lent.llvm);
    LLVMSetModuleDataLayout(machine->module.module, layout);
    LLVMDisposeTargetData(layout);
    return HAUL_OK;
}

haul_status hl_machine_lower(hl_machine *machine, const hl_unit *unit, haul_diag **out_diag) {
    *machine = (hl_machine){.target = unit->target, .is_chip_specific = unit->signature.chip_specific};
    HL_TRY(hl_lower(unit, false, &machine->module, out_diag));
    choose_passes(machine, unit);
    HL_TRY(hl_cut_out_functions(&machine->module, out_diag));
    HL_TRY(hl_machine_open(machine, out_diag));
    HL_TRY(hl_add_linked_code(unit, &machine->module, out_diag));
    if (unit->linked) hl_choose_calls(unit, &machine->module);
    return HAUL_OK;
}

haul_status hl_machine_run(const hl_machine *machine, hl_module *module, const char *pipeline, haul_diag **out_diag) {
    if (!*pipeline) return HAUL_OK;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module->module, pipeline, machine->lent.llvm, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return HAUL_OK;
    char *message = LLVMGetErrorMessage(error);
    haul_status status = hl_fail(out_diag, HAUL_ERROR_INTERNAL, "LLVM's passes failed: %s", message);
    LLVMDisposeErrorMessage(message);
    return status;
}

/* What LLVM rejects is HAUL_ERROR_KERNEL, in LLVM's own words. */
static haul_status emit(hl_machine *machine, LLVMModuleRef module, LLVMCodeGenFileType type, hl_text *out, haul_diag **out_diag) {
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    const hl_text *errors = &machine->module.errors;
    haul_status status = HAUL_OK;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine->lent.llvm, module, type, &message, &buffer))
        status = hl_fail(out_diag, HAUL_ERROR_KERNEL, "%s", message);
    else if (errors->length) status = hl_fail(out_diag, HAUL_ERROR_KERNEL, "%s", errors->data);
    else hl_text_append(out, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    if (buffer) LLVMDisposeMemoryBuffer(buffer);
    LLVMDisposeMessage(message);
    return status == HAUL_OK && (out->failed || errors->failed) ? hl_fail_memory(out_diag) : status;
}

/* LLVM's C interface has no assembler, so the text becomes all that a new module holds. */
static haul_status assemble(hl_machine *machine, const hl_text *assembly, hl_text *out, haul_diag **out_diag) {
    const char *version = "amdhsa_code_object_version";
    LLVMModuleRef own = machine->module.module, module = LLVMModuleCreateWithNameInContext("haul", machine->module.context);
    LLVMSetTarget(module, LLVMGetTarget(own));
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, version, strlen(version),
                      LLVMGetModuleFlag(own, version, strlen(version)));
    LLVMSetModuleInlineAsm2(module, assembly->data, assembly->length);
    haul_status status = emit(machine, module, LLVMObjectFile, out, out_diag);
    LLVMDisposeModule(module);
    return status;
}

static haul_status emit_with_pairs_mended(hl_machine *machine, LLVMCodeGenFileType type, hl_text *out, haul_diag **out_diag) {
    hl_text raw = {0}, own = {0}, *mended = type == LLVMAssemblyFile ? out : &own;
    haul_status status = emit(machine, machine->module.module, LLVMAssemblyFile, &raw, out_diag);
    if (status == HAUL_OK) hl_amd_mend_pairs(raw.data, mended);
    if (status == HAUL_OK && mended->failed) status = hl_fail_memory(out_diag);
    if (status == HAUL_OK && type == LLVMObjectFile) status = assemble(machine, mended, out, out_diag);
    hl_text_release(&raw);
    hl_text_release(&own);
    return status;
}

static haul_status generate(hl_machine *machine, hl_product product, hl_text *out, double *out_optimize_ms,
                            haul_diag **out_diag) {
    double start = hl_now_ms();
    HL_TRY(hl_machine_run(machine, &machine->module, machine->pipeline, out_diag));
    if (machine->target->info.vendor == HAUL_VENDOR_AMD)
        HL_TRY(hl_amd_part_addresses(machine->module.module, !*machine->pipeline, out_diag));
    *out_optimize_ms += hl_now_ms() - start;
    if (product == HL_AS_LLVM) {
        char *text = LLVMPrintModuleToString(machine->module.module);
        hl_text_add(out, text);
        LLVMDisposeMessage(text);
        return HAUL_OK;
    }
    LLVMSetTargetMachineAsmVerbosity(machine->lent.llvm, product == HL_AS_LISTING);
    LLVMCodeGenFileType type = product == HL_AS_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (machine->target->info.vendor == HAUL_VENDOR_AMD && machine->target->generation == 11)
        return emit_with_pairs_mended(machine, type, out, out_diag);
    return emit(machine, machine->module.module, type, out, out_diag);
}

void hl_wire_target(hl_wire *w, const hl_target **target) {
    const char *name = *target ? (*target)->info.name : NULL;
    const haul_target *found = NULL;
    hl_wire_string(w, &name);
    hl_wire_check(w, haul_target_find(name, &found, NULL) == HAUL_OK, "target");
    *target = hl_target_of(found);
}

static void wire_request(hl_wire *w, hl_machine *machine, uint32_t *product, const char **bitcode, size_t *size) {
    const char *pipeline = machine->pipeline;
    hl_wire_target(w, &machine->target);
    hl_wire_bool(w, &machine->is_chip_specific);
    hl_wire_u32(w, &machine->effort);
    hl_wire_u32(w, &machine->module.ptx);
    hl_wire_string(w, &pipeline);
    hl_wire_u32(w, product);
    hl_wire_bytes(w, bitcode, size);
    if (!w->out) (void)snprintf(machine->pipeline, sizeof machine->pipeline, "%s", pipeline);
}

void hl_serve_generation(hl_wire *request, hl_text *out) {
    hl_machine machine = {0};
    uint32_t product = 0;
    const char *bitcode = NULL;
    size_t size = 0;
    wire_request(request, &machine, &product, &bitcode, &size);
    hl_module_begin(&machine.module);
    machine.module.module = hl_read_bitcode(machine.module.context, bitcode, size);
    haul_diag *diag = NULL;
    if (!machine.module.module) hl_fail(&diag, HAUL_ERROR_INTERNAL, "the worker's LLVM cannot read this one's bitcode");
    else if (hl_machine_open(&machine, &diag) == HAUL_OK) (void)generate(&machine, (hl_product)product, out, &(double){0}, &diag);
    hl_machine_release(&machine);
    if (diag) hl_throw_diag(request->arena->escape, diag);
}

static haul_status generate_apart(hl_machine *machine, uint32_t product, hl_text *out, haul_diag **out_diag) {
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(machine->module.module);
    hl_text request = {0};
    wire_request(&(hl_wire){.out = &request}, machine, &product, &(const char *){LLVMGetBufferStart(bitcode)},
                 &(size_t){LLVMGetBufferSize(bitcode)});
    LLVMDisposeMemoryBuffer(bitcode);
    haul_status status = hl_run_apart(HL_TASK_GENERATE, &request, out, out_diag);
    hl_text_release(&request);
    return status;
}

static bool may_crash(const hl_unit *unit) {
    HL_WALK (op, &unit->k->body)
        if (op->code == HL_INTRINSIC ? !hl_intrinsic_find(op->text[0])
                                     : op->code == HL_CALL && !hl_callee_of(unit->linked, op)->is_ptx)
            return true;
    return false;
}

/* Only the user's own code can make a back end fail, unless haul is wrong. */
static haul_status blame(const hl_unit *unit, const char *message, haul_diag **out_diag) {
    const char *chip = unit->target->info.name;
    const hl_op *suspect = NULL, *named = NULL;
    uint32_t suspects = 0;
    HL_WALK (op, &unit->k->body) {
        if (!hl_is_escape(op) || (op->code == HL_INTRINSIC && hl_intrinsic_find(op->text[0]))) continue;
        if (!suspects++) suspect = op;
        if (!named && op->code == HL_INTRINSIC && strstr(message, op->text[0])) named = op;
    }
    if (!suspect)
        return hl_fail_at(out_diag, HAUL_ERROR_INTERNAL, unit->k->loc, "LLVM cannot generate code for %s: %s", chip, message);
    if (named) suspect = named;
    return hl_fail_at(out_diag, HAUL_ERROR_KERNEL, suspect->loc, "%s: LLVM rejects this%s for %s: %s", hl_op_name(suspect),
                      suspects > 1 && !named ? ", or a call or assembly after it," : "", chip, message);
}

haul_status hl_machine_generate(hl_machine *machine, const hl_unit *unit, hl_product product, hl_text *out,
                                double *out_optimize_ms, haul_diag **out_diag) {
    haul_diag *diag = NULL;
    hl_text own = {0}, *made = unit->linked && unit->linked->ptx && product != HL_AS_LLVM ? &own : out;
    haul_status status = may_crash(unit) ? generate_apart(machine, product, made, &diag)
                                         : generate(machine, product, made, out_optimize_ms, &diag);
    if (status == HAUL_OK && made == &own) hl_splice_ptx(unit->linked, own.data, out);
    hl_text_release(&own);
    if (status == HAUL_OK) return out->failed ? hl_fail_memory(out_diag) : HAUL_OK;
    if (status != HAUL_ERROR_KERNEL) return hl_diag_deliver(diag, out_diag);
    status = blame(unit, haul_diag_message(diag), out_diag);
    haul_diag_destroy(diag);
    return status;
}

void hl_machine_release(hl_machine *machine) {
    hl_module_release(&machine->module);
    hl_return_machine(&machine->lent);
}
