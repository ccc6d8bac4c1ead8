/* LLVM's passes and code generators, for one module at a time. */
#ifndef HL_CODEGEN_MACHINE_H
#define HL_CODEGEN_MACHINE_H

#include "lower/module.h"

#include <llvm-c/TargetMachine.h>

/* A unit's module and the machine that it is for. */
typedef struct hl_machine {
    const hl_unit *unit;
    hl_module module;
    LLVMTargetMachineRef llvm;
} hl_machine;

/* Lowers the unit. Release the machine whether or not this fails, and do not move it. */
haul_status hl_machine_lower(hl_machine *machine, const hl_unit *unit, haul_diag **out_diag);
/* Runs the passes of the unit's optimisation level on `module`, which is the machine's own or the CPU device's. */
haul_status hl_machine_optimize(const hl_machine *machine, hl_module *module, haul_diag **out_diag);
/* Appends assembly, or a relocatable object. Code generation changes the module, so call it once. */
haul_status hl_machine_emit(hl_machine *machine, LLVMCodeGenFileType type, hl_text *out, haul_diag **out_diag);
void hl_machine_release(hl_machine *machine);

/* Registers the GPUs' back ends and the host's, all at once: LLVM's list of them cannot grow while another thread searches it. */
void hl_register_targets(void);

#endif
