/* Target machines that are kept between compiles. A new one works out its chip's tables, which takes as long as a small kernel.
 */
#ifndef HL_CODEGEN_SHELF_H
#define HL_CODEGEN_SHELF_H

#include "base/diag.h"

#include <llvm-c/TargetMachine.h>

/* A machine serves one thread at a time, so it leaves the shelf while it is in use. */
typedef struct hl_lent_machine {
    LLVMTargetMachineRef llvm;
    char name[96]; /* all that it was made from */
    uint32_t compiles;
} hl_lent_machine;

haul_status hl_borrow_machine(const char *triple, const char *chip, const char *features, LLVMCodeGenOptLevel effort,
                              hl_lent_machine *out_machine, haul_diag **out_diag);
/* Empties `machine`, which may be empty already. */
void hl_return_machine(hl_lent_machine *machine);

#endif
