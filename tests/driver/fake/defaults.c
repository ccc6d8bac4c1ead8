/* Every function of the fake driver that has nothing to do but be counted. behaviour.c replaces the others. */
#include "functions.h"

#define HL_CUDA(field, name, parameters) \
    __attribute__((weak)) unsigned name parameters { return fake_call(#name); }
#define HL_BOTH(field, cuda, hip, parameters) HL_CUDA(field, cuda, parameters) HL_CUDA(field, hip, parameters)
#define HL_HIP HL_CUDA
#define HL_CUDA_OPTIONAL(field, name, parameters)
#define HL_HIP_STRING(field, name, parameters)
#include "driver/symbols.def"
