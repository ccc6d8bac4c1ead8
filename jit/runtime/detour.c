#include "runtime/detour.h"

#include "runtime/handles.h"
#include "runtime/prepare.h"
#include "runtime/tensor_map.h"

#include <string.h>

bool hl_needs_detour(const haul_launch *launch) {
    if (launch->function->given->unit.options.flags & HAUL_COMPILE_NO_SLOW_PATHS) return false;
    for (uint32_t i = 0; i < launch->signature->maps.count; i++) {
        uint32_t param = launch->signature->maps.items[i].param;
        bool is_hauls = launch->signature->params.items[param].info.kind == HAUL_PARAM_VIEW;
        if (is_hauls && launch->bindings[param] == HL_BOUND_VIEW && !hl_tensor_map_describes(launch, i)) return true;
    }
    return false;
}

static haul_status load_without_maps(haul_function *function, haul_diag **out_diag) {
    haul_program *program = NULL;
    haul_status status = hl_program_without_maps(function->given, HL_COMPILE_WITHOUT_MAPS, &program, out_diag);
    if (status == HAUL_OK) status = haul_function_load(function->device, program, &function->without_maps, out_diag);
    haul_program_destroy(program);
    return status;
}

static haul_status create_detour(haul_launch *launch, haul_diag **out_diag) {
    haul_function *function = launch->function;
    pthread_mutex_lock(&function->given->lock);
    haul_status status = function->without_maps ? HAUL_OK : load_without_maps(function, out_diag);
    pthread_mutex_unlock(&function->given->lock);
    if (status == HAUL_OK) status = haul_launch_create(function->without_maps, &launch->detour, out_diag);
    if (status != HAUL_OK) return status;
    launch->detour->dispatch.checks = &launch->checks;
    launch->detour->dispatch.interrupt = &launch->interrupt;
    launch->detour->dispatch.progress = launch->progress;
    launch->detour->dispatch.results = &launch->results;
    return HAUL_OK;
}

haul_status hl_detour_check(haul_launch *launch, haul_diag **out_diag) {
    haul_status status = launch->detour ? HAUL_OK : create_detour(launch, out_diag);
    if (status != HAUL_OK) return status;
    haul_launch *detour = launch->detour;
    const hl_signature *signature = launch->signature;
    memcpy(detour->bindings, launch->bindings, signature->params.count * sizeof *launch->bindings);
    memcpy(detour->arguments, launch->arguments, signature->params.count * sizeof *launch->arguments);
    for (uint32_t i = 0; i < signature->maps.count; i++)
        for (uint32_t j = 0; j < detour->signature->maps.count; j++) {
            uint32_t param = signature->maps.items[i].param;
            if (launch->bindings[param] == HL_BOUND_READY_MAP && detour->signature->maps.items[j].param == param)
                detour->maps[j] = launch->maps[i];
        }
    detour->has_grid = launch->has_grid;
    memcpy(detour->grid, launch->grid, sizeof launch->grid);
    memcpy(detour->cluster, launch->cluster, sizeof launch->cluster);
    return hl_launch_check(detour, out_diag);
}
