/* The machine code that the CUDA driver makes of PTX, as bytes that can be kept. */
#ifndef HL_DRIVER_CUBIN_H
#define HL_DRIVER_CUBIN_H

#include "driver/backend.h"

/* Fills the empty `out_cubin` from the program's cache, or else from the driver's linker. It stays empty if the driver has no
 * linker or that fails; loading the PTX then gives the reason. Threads may call it at once. */
void hl_cuda_assemble(const haul_device *device, const haul_program *program, hl_text *out_cubin);

#endif
