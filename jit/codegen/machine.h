/* LLVM's passes and code generators, for one module at a time. */
#ifndef HL_CODEGEN_MACHINE_H
#define HL_CODEGEN_MACHINE_H

#include "codegen/shelf.h"
#include "codegen/wire.h"
#include "lower/module.h"

/* A module, and how it is to be compiled. */
typedef struct hl_machine {
    const hl_target *target;
    bool is_chip_specific;
    uint32_t effort; /* an LLVMCodeGenOptLevel */
    char pipeline[256];
    hl_module module;
    hl_lent_machine lent;
} hl_machine;

/* What a module becomes. A listing is assembly with comments. */
typedef enum hl_product { HL_AS_LLVM, HL_AS_ASSEMBLY, HL_AS_LISTING, HL_AS_OBJECT } hl_product;

/* Lowers the unit. Release the machine whether or not this fails, and do not move it. */
haul_status hl_machine_lower(hl_machine *machine, const hl_unit *unit, haul_diag **out_diag);
/* Fills `lent` from the fields before it, and gives the module its layout. */
haul_status hl_machine_open(hl_machine *machine, haul_diag **out_diag);
/* Runs LLVM's passes on `module`, which need not be the machine's own. */
haul_status hl_machine_run(const hl_machine *machine, hl_module *module, const char *pipeline, haul_diag **out_diag);
/* Runs the pipeline on the unit's module, and appends the product. That changes the module, so call it once. It adds the time of
 * the pipeline to `out_optimize_ms`, unless a worker ran that. */
haul_status hl_machine_generate(hl_machine *machine, const hl_unit *unit, hl_product product, hl_text *out,
                                double *out_optimize_ms, haul_diag **out_diag);
void hl_machine_release(hl_machine *machine);

/* A worker's share of hl_machine_generate. */
void hl_serve_generation(hl_wire *request, hl_text *out);
/* By its name. */
void hl_wire_target(hl_wire *w, const hl_target **target);

/* Registers the GPUs' back ends and the host's, all at once: LLVM's list of them cannot grow while another thread searches it. */
void hl_register_targets(void);

#endif
