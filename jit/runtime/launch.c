/* Creating and running a launch. The driver's parameter list points straight into the launch's arguments, so a run copies
 * nothing, and one whose arguments have not changed goes directly to the driver. */
#include "runtime/launch.h"

#include "runtime/detour.h"
#include "runtime/handles.h"
#include "runtime/prepare.h"
#include "runtime/tensor_map.h"

#include <string.h>

/* A scalar narrower than 64 bits is the start of its argument, on the little-endian hosts that GPUs have. */
static void *value_of(const haul_launch *launch, const hl_slot *slot) {
    hl_argument *argument = &launch->arguments[slot->param];
    switch (slot->kind) {
    case HL_SLOT_SCALAR: return &argument->scalar;
    case HL_SLOT_POINTER: return (void *)&argument->data;
    case HL_SLOT_DIM: return &argument->shape[slot->index];
    case HL_SLOT_STRIDE: return &argument->strides[slot->index];
    case HL_SLOT_ASSERTION: return (void *)&launch->function->assertion;
    case HL_SLOT_POOL: return (void *)&launch->function->map_pool;
    case HL_SLOT_POOL_SIZE: return &launch->function->map_pool_size;
    case HL_SLOT_LOG: return (void *)&launch->function->log;
    case HL_SLOT_TENSOR_MAP: return launch->maps[slot->index].bytes;
    }
    return NULL;
}

static void *take(char **next, size_t bytes) {
    *next += bytes;
    return *next - bytes;
}

/* The launch and its arrays are one allocation, with the arrays in falling order of alignment. */
static haul_launch *allocate(const hl_signature *signature) {
    size_t maps = signature->maps.count * sizeof(hl_launch_map), arguments = signature->params.count * sizeof(hl_argument);
    size_t steps = signature->steps.count * sizeof(int64_t), params = (signature->slots.count + 1) * sizeof(void *);
    size_t bindings = signature->params.count * sizeof(hl_binding), stretches = signature->params.count * sizeof(hl_stretch);
    haul_launch *launch =
        hl_malloc(sizeof *launch + alignof(hl_launch_map) + maps + arguments + steps + stretches + params + bindings);
    if (!launch) return NULL;
    char *next = (char *)(launch + 1);
    next += -(uintptr_t)next % alignof(hl_launch_map);
    launch->maps = take(&next, maps);
    launch->arguments = take(&next, arguments);
    launch->steps = take(&next, steps);
    launch->stretches = take(&next, stretches);
    launch->dispatch.native.params = (void **)take(&next, params);
    launch->bindings = take(&next, bindings);
    return launch;
}

haul_status haul_launch_create(haul_function *function, haul_launch **out_launch, haul_diag **out_diag) {
    HL_REQUIRE(out_launch);
    *out_launch = NULL;
    HL_REQUIRE(function);
    const hl_signature *signature = hl_signature_of(function);
    haul_launch *launch = *out_launch = allocate(signature);
    if (!launch) return hl_fail_memory(out_diag);
    launch->function = function;
    launch->signature = signature;

    hl_dispatch *dispatch = &launch->dispatch;
    dispatch->arguments = launch->arguments;
    dispatch->stand_ins = launch->function->stand_ins;
    dispatch->checks = &launch->checks;
    dispatch->interrupt = &launch->interrupt;
    dispatch->progress = launch->progress;
    dispatch->results = &launch->results;
    dispatch->native.param_count = signature->slots.count;
    for (uint32_t i = 0; i < signature->slots.count; i++)
        dispatch->native.params[i] = value_of(launch, &signature->slots.items[i]);
    /* ROCm before 6.1 does not know the hidden argument hidden_dynamic_lds_size, and reads it from one more entry of the list. */
    dispatch->native.params[signature->slots.count] = &dispatch->native.shared_bytes;
    dispatch->native.starts_early = signature->starts_early;
    memcpy(dispatch->native.block, signature->block, sizeof signature->block);
    return HAUL_OK;
}

static void drop_results(haul_launch *launch) {
    if (launch->results) hl_cpu_results_destroy(launch->results);
    launch->results = NULL;
    if (atomic_load_explicit(launch->progress, memory_order_relaxed))
        for (size_t i = 0; i < HL_COUNT(launch->progress); i++) atomic_store(&launch->progress[i], 0);
    if (launch->printed.data || launch->printed.failed) hl_text_release(&launch->printed);
}

void haul_launch_destroy(haul_launch *launch) {
    if (!launch) return;
    drop_results(launch);
    haul_diag_destroy(launch->mistake);
    haul_launch_destroy(launch->detour);
    hl_free(launch);
}

haul_status hl_launch_check_once(haul_launch *launch, bool may_detour, haul_diag **out_diag) {
    if (launch->is_checked && (may_detour || !launch->takes_detour)) return HAUL_OK;
    haul_diag *mistake = launch->mistake;
    launch->mistake = NULL;
    launch->takes_detour = may_detour && hl_needs_detour(launch);
    haul_status status = mistake ? hl_diag_deliver(mistake, out_diag)
                                 : (launch->takes_detour ? hl_detour_check : hl_launch_check)(launch, out_diag);
    launch->is_checked = status == HAUL_OK;
    return status;
}

haul_status haul_launch_prepare(haul_launch *launch, const haul_native_launch **out_native, haul_diag **out_diag) {
    HL_REQUIRE(out_native);
    *out_native = NULL;
    HL_REQUIRE(launch);
    haul_status status = hl_launch_check_once(launch, false, out_diag);
    if (status == HAUL_OK) *out_native = &launch->dispatch.native;
    return status;
}

haul_status haul_launch_run(haul_launch *launch, haul_stream *stream, haul_diag **out_diag) {
    HL_REQUIRE(launch);
    drop_results(launch);
    const haul_device *device = launch->function->device;
    void *native = NULL;
    haul_status status = hl_launch_check_once(launch, true, out_diag);
    if (status == HAUL_OK) status = hl_stream_resolve(device, stream, &native, out_diag);
    if (status != HAUL_OK) return status;
    if (launch->takes_detour) launch = launch->detour;
    const uint32_t *grid = launch->dispatch.native.grid;
    if (!grid[0] || !grid[1] || !grid[2]) return HAUL_OK;
    status = hl_stand_ins_refill(launch, native, out_diag);
    return status == HAUL_OK ? device->backend->launch(launch->function, &launch->dispatch, native, out_diag) : status;
}

_Static_assert(ATOMIC_BOOL_LOCK_FREE == 2, "a signal handler may touch only what needs no lock");

void haul_launch_interrupt(haul_launch *launch) {
    if (launch) atomic_store(&launch->interrupt, true);
}
