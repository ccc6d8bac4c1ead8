/* Keeps the time of LLVM's strength reduction in step with a kernel's length. */
#ifndef HL_CODEGEN_AMD_PIECES_H
#define HL_CODEGEN_AMD_PIECES_H

#include "base/diag.h"

#include <llvm-c/Core.h>

/* For a module that goes straight to AMD's back end. `is_as_lowered` says that none of LLVM's passes has run on it: they may
 * leave sums that are poison. */
haul_status hl_amd_part_addresses(LLVMModuleRef module, bool is_as_lowered, haul_diag **out_diag);

#endif
