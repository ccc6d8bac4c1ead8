/* Device memory, and the copies to, from and within it. */
#include "runtime/handles.h"

haul_status haul_memory_allocate(haul_device *device, size_t bytes, void **out_pointer, haul_diag **out_diag) {
    HL_REQUIRE(out_pointer);
    *out_pointer = NULL;
    HL_REQUIRE(device);
    return bytes ? device->backend->allocate(device, bytes, out_pointer, out_diag) : HAUL_OK;
}

haul_status haul_memory_free(haul_device *device, void *pointer, haul_diag **out_diag) {
    HL_REQUIRE(device);
    return pointer ? device->backend->free(device, pointer, out_diag) : HAUL_OK;
}

static haul_status copy(const char *call, haul_device *device, hl_copy_kind kind, void *to, const void *from, size_t bytes,
                        haul_stream *stream, haul_diag **out_diag) {
    if (!device) return hl_refuse_null(call, "device", out_diag);
    void *native = NULL;
    haul_status status = hl_stream_resolve(device, stream, &native, out_diag);
    if (status != HAUL_OK || !bytes) return status;
    if (!to || !from) return hl_refuse_null(call, to ? "the source" : "the destination", out_diag);
    status = device->backend->copy(device, kind, to, from, bytes, native, out_diag);
    if (status != HAUL_OK || kind == HL_COPY_ON_DEVICE) return status;
    return device->backend->stream_synchronize(device, native, out_diag);
}

haul_status haul_memory_upload(haul_device *device, void *to, const void *from_host, size_t bytes, haul_stream *stream,
                               haul_diag **out_diag) {
    return copy(__func__, device, HL_COPY_UPLOAD, to, from_host, bytes, stream, out_diag);
}

haul_status haul_memory_download(haul_device *device, void *to_host, const void *from, size_t bytes, haul_stream *stream,
                                 haul_diag **out_diag) {
    return copy(__func__, device, HL_COPY_DOWNLOAD, to_host, from, bytes, stream, out_diag);
}

haul_status haul_memory_copy(haul_device *device, void *to, const void *from, size_t bytes, haul_stream *stream,
                             haul_diag **out_diag) {
    return copy(__func__, device, HL_COPY_ON_DEVICE, to, from, bytes, stream, out_diag);
}

haul_status haul_memory_fill(haul_device *device, void *to, uint8_t byte, size_t bytes, haul_stream *stream,
                             haul_diag **out_diag) {
    HL_REQUIRE(device);
    void *native = NULL;
    haul_status status = hl_stream_resolve(device, stream, &native, out_diag);
    if (status != HAUL_OK || !bytes) return status;
    HL_REQUIRE(to);
    return device->backend->fill(device, to, byte, bytes, native, out_diag);
}
