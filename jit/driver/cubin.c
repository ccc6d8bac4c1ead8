/* The driver's linker runs the compiler that loading PTX would, so its output suits exactly that driver and card. */
#include "driver/cubin.h"

#include "driver/gpu.h"

#include <stdio.h>

static void run_linker(const haul_device *device, const hl_text *ptx, hl_text *out_cubin) {
    hl_gpu_calls calls = hl_gpu_enter(device);
    hl_cuda_linker linker = NULL;
    void *cubin = NULL;
    size_t size = 0;
    HL_GPU_CALL(calls, link_create(0, NULL, NULL, &linker));
    HL_GPU_CALL(calls, link_add(linker, HL_CUDA_INPUT_PTX, ptx->data, ptx->length + 1, "haul", 0, NULL, NULL));
    if (HL_GPU_CALL(calls, link_complete(linker, &cubin, &size)) == HL_GPU_SUCCESS && size)
        hl_text_append(out_cubin, cubin, size);
    if (linker) calls.api->link_destroy(linker);
    if (out_cubin->failed) hl_text_release(out_cubin);
    (void)hl_gpu_leave(&calls, NULL, "linking");
}

void hl_cuda_assemble(const haul_device *device, const haul_program *program, hl_text *out_cubin) {
    const hl_api *api = &hl_cuda_driver()->api;
    int version = 0;
    if (!api->link_create || !api->link_add || !api->link_complete || !api->link_destroy || !api->driver_version) return;
    if (api->driver_version(&version) != HL_GPU_SUCCESS) return;
    char maker[sizeof device->name + 64];
    (void)snprintf(maker, sizeof maker, "CUDA %d, %s, %s", version, device->info.target, device->name);
    const hl_text *ptx = &program->outputs[HAUL_OUTPUT_BINARY];
    hl_cubin_store *store = program->store;
    if (store && store->find(store, maker, ptx, out_cubin)) return;
    run_linker(device, ptx, out_cubin);
    if (store && out_cubin->data) store->keep(store, maker, ptx, out_cubin);
}
