/* A launch: the arguments that the setters gave, and what the checks made of them. All of its memory but a detour's is allocated
 * at creation. */
#ifndef HL_RUNTIME_LAUNCH_H
#define HL_RUNTIME_LAUNCH_H

#include "cpu/cpu.h"
#include "runtime/overlap.h"

#include <stdalign.h>

/* How a parameter got its argument. */
typedef enum hl_binding {
    HL_UNBOUND,
    HL_BOUND_SCALAR,
    HL_BOUND_VIEW,
    HL_BOUND_READY_MAP /* the caller's own CUtensorMap, of which haul knows the shape at most */
} hl_binding;

/* One of the signature's tensor maps. */
typedef struct hl_launch_map {
    alignas(HL_TENSOR_MAP_BYTES) uint8_t bytes[HL_TENSOR_MAP_BYTES];
    hl_tensor_layout layout; /* what `bytes` encodes; of rank 0 if haul did not encode them */
} hl_launch_map;

struct haul_launch {
    /* Workers keep writing this, so it lies away from what they keep reading. */
    atomic_uint_fast64_t progress[HAUL_PROGRESS_TRIPS + 1];
    haul_function *function;
    const hl_signature *signature;
    haul_check_options checks;
    hl_cpu_results *results; /* of the last run on the CPU device, or NULL */
    hl_text printed;         /* what has been read from the function's log since the last run */
    haul_diag *mistake;      /* the setters' first since the last run */

    hl_binding *bindings; /* these two for each parameter */
    hl_argument *arguments;
    bool has_grid;
    bool views_lie_apart;         /* a jit has seen to that */
    uint32_t grid[3], cluster[3]; /* as set; a cluster of zeros is not set */

    bool is_checked; /* no argument has changed since the fields below were made */
    int64_t *steps;
    hl_launch_map *maps;
    hl_stretch *stretches; /* room for the search for overlaps */
    hl_dispatch dispatch;
    atomic_bool interrupt; /* this and `progress` are the only fields that other threads touch */
    haul_launch *detour;   /* NULL until one is needed */
    bool takes_detour;
};

/* Makes the checks of a run, unless no argument has changed since they were last made. */
haul_status hl_launch_check_once(haul_launch *launch, bool may_detour, haul_diag **out_diag);
/* Records a setter's mistake as HAUL_ERROR_ARGUMENT, for the next run to report. Only the first is kept. */
void hl_launch_defer(haul_launch *launch, const char *format, ...) HL_PRINTF(2, 3);
/* The name of the function that gives a parameter its argument. */
const char *hl_setter_for(const haul_param_info *param);

#endif
