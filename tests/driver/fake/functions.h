/* The fake driver's functions, declared from haul's own list. */
#ifndef TESTS_DRIVER_FAKE_FUNCTIONS_H
#define TESTS_DRIVER_FAKE_FUNCTIONS_H

#include "fake.h"

#define HL_BOTH(field, cuda, hip, parameters) unsigned cuda parameters, hip parameters;
#define HL_CUDA(field, name, parameters) unsigned name parameters;
#define HL_CUDA_OPTIONAL HL_CUDA
#define HL_HIP HL_CUDA
#define HL_HIP_STRING(field, name, parameters) const char *name parameters;
#include "driver/symbols.def"
#undef HL_BOTH
#undef HL_CUDA
#undef HL_CUDA_OPTIONAL
#undef HL_HIP
#undef HL_HIP_STRING

#endif
