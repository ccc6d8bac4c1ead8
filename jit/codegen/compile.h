#ifndef HL_CODEGEN_COMPILE_H
#define HL_CODEGEN_COMPILE_H

#include "codegen/program.h"

/* haul_compile with no cache. The options come checked. */
haul_status hl_compile(const haul_kernel *kernel, const hl_target *target, const haul_compile_options *options,
                       haul_program **out_program, haul_diag **out_diag);

#endif
