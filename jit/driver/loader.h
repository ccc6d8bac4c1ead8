/* Opening a vendor's library at run time. */
#ifndef HL_DRIVER_LOADER_H
#define HL_DRIVER_LOADER_H

#include "driver/types.h"

#include <stdbool.h>

/* One driver's functions. Those of the other vendor, and optional ones that are missing, are NULL. */
typedef struct hl_api {
#define HL_BOTH(field, cuda, hip, parameters) unsigned(*field) parameters;
#define HL_CUDA(field, name, parameters) unsigned(*field) parameters;
#define HL_CUDA_OPTIONAL HL_CUDA
#define HL_HIP HL_CUDA
#define HL_HIP_STRING(field, name, parameters) const char *(*field)parameters;
#include "driver/symbols.def"
#undef HL_BOTH
#undef HL_CUDA
#undef HL_CUDA_OPTIONAL
#undef HL_HIP
#undef HL_HIP_STRING
} hl_api;

typedef struct hl_driver {
    bool is_loaded;
    hl_api api;
    char path[512];      /* of the library that was loaded */
    char attempts[2048]; /* each library that was tried in vain, and why */
} hl_driver;

/* Each loads its library on the first call, and keeps it: neither driver survives being unloaded. */
const hl_driver *hl_cuda_driver(void);
const hl_driver *hl_hip_driver(void);

#endif
