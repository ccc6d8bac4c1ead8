/* A compiled kernel. */
#ifndef HL_CODEGEN_PROGRAM_H
#define HL_CODEGEN_PROGRAM_H

#include "lower/module.h"

#include <pthread.h>
#include <stdatomic.h>

struct haul_program {
    atomic_uint references; /* the user's, and one for each loaded function */
    haul_program_info info;
    hl_unit unit;
    pthread_mutex_t lock; /* over outputs that are made on request; the binary is there from the start */
    hl_text outputs[HAUL_OUTPUT_REPORT + 1];
};

/* Another reference, for haul_program_destroy. */
haul_program *hl_program_retain(const haul_program *program);

/* The program's module for the CPU device: hl_lower's, and at HAUL_OPT_FULL with LLVM's passes run on it, which may take the
 * sites off some instructions. Release it whether or not this fails. */
haul_status hl_program_lower_for_cpu(const haul_program *program, hl_module *out_module, haul_diag **out_diag);

#endif
