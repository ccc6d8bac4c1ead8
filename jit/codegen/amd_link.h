/* The linker for AMD code objects. */
#ifndef HL_CODEGEN_AMD_LINK_H
#define HL_CODEGEN_AMD_LINK_H

#include "base/diag.h"
#include "base/text.h"

/* Turns the relocatable ELF that LLVM emits into the shared object that HIP loads, and appends it to the empty `out`. */
haul_status hl_amd_link(const void *object, size_t size, hl_text *out, haul_diag **out_diag);

#endif
