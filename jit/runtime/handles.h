/* What the runtime's entry points share: streams and events, and the checks on handles. */
#ifndef HL_RUNTIME_HANDLES_H
#define HL_RUNTIME_HANDLES_H

#include "driver/backend.h"

struct haul_stream {
    haul_device *device;
    void *native;
    bool borrowed;
};

struct haul_event {
    haul_device *device;
    void *native;
    atomic_bool recorded;
};

/* Leaves an entry point that has an `out_diag` if one of its arguments is NULL. */
#define HL_REQUIRE(argument)                                                   \
    do {                                                                       \
        if (!(argument)) return hl_refuse_null(__func__, #argument, out_diag); \
    } while (0)

static inline haul_status hl_refuse_null(const char *call, const char *argument, haul_diag **out_diag) {
    (void)hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "%s: %s is NULL", call, argument);
    return HAUL_ERROR_ARGUMENT;
}

/* The driver's handle for a stream of `device`. Both are NULL for the default stream. */
haul_status hl_stream_resolve(const haul_device *device, const haul_stream *stream, void **out_native, haul_diag **out_diag);

static inline const hl_signature *hl_signature_of(const haul_function *function) { return &function->program->unit.signature; }

#endif
