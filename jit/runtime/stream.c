/* Streams and events. */
#include "runtime/handles.h"

static haul_status refuse_foreign(const char *what, const haul_device *owner, const haul_device *device, haul_diag **out_diag) {
    return hl_fail(out_diag, HAUL_ERROR_ARGUMENT,
                   "the %s was made on another haul_device (%s), and cannot be used on this one (%s)", what, owner->id,
                   device->id);
}

haul_status hl_stream_resolve(const haul_device *device, const haul_stream *stream, void **out_native, haul_diag **out_diag) {
    *out_native = stream ? stream->native : NULL;
    return !stream || stream->device == device ? HAUL_OK : refuse_foreign("stream", stream->device, device, out_diag);
}

haul_status haul_stream_wrap(haul_device *device, void *native, haul_stream **out_stream, haul_diag **out_diag) {
    HL_REQUIRE(out_stream);
    *out_stream = NULL;
    HL_REQUIRE(device);
    if (native && device->info.backend == HAUL_BACKEND_CPU)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_stream_wrap: the CPU device cannot use a GPU's stream");
    *out_stream = hl_malloc(sizeof **out_stream);
    if (!*out_stream) return hl_fail_memory(out_diag);
    **out_stream = (haul_stream){device, native, true};
    return HAUL_OK;
}

haul_status haul_stream_create(haul_device *device, haul_stream **out_stream, haul_diag **out_diag) {
    HL_REQUIRE(out_stream);
    *out_stream = NULL;
    HL_REQUIRE(device);
    haul_stream *stream = hl_malloc(sizeof *stream);
    if (!stream) return hl_fail_memory(out_diag);
    stream->device = device;
    haul_status status = device->backend->stream_create(device, &stream->native, out_diag);
    if (status == HAUL_OK) *out_stream = stream;
    else hl_free(stream);
    return status;
}

void *haul_stream_native(const haul_stream *stream) { return stream ? stream->native : NULL; }

haul_status haul_stream_synchronize(haul_stream *stream, haul_diag **out_diag) {
    HL_REQUIRE(stream);
    return stream->device->backend->stream_synchronize(stream->device, stream->native, out_diag);
}

/* Both drivers let a stream wait for an event of another card. */
haul_status haul_stream_wait(haul_stream *stream, haul_event *event, haul_diag **out_diag) {
    HL_REQUIRE(stream);
    HL_REQUIRE(event);
    haul_device *device = stream->device;
    if (event->device->backend != device->backend) return refuse_foreign("event", event->device, device, out_diag);
    return device->backend->stream_wait(device, stream->native, event->native, out_diag);
}

void haul_stream_destroy(haul_stream *stream) {
    if (stream && !stream->borrowed) stream->device->backend->stream_destroy(stream->device, stream->native);
    hl_free(stream);
}

haul_status haul_event_create(haul_device *device, haul_event **out_event, haul_diag **out_diag) {
    HL_REQUIRE(out_event);
    *out_event = NULL;
    HL_REQUIRE(device);
    haul_event *event = hl_malloc(sizeof *event);
    if (!event) return hl_fail_memory(out_diag);
    event->device = device;
    haul_status status = device->backend->event_create(device, &event->native, out_diag);
    if (status == HAUL_OK) *out_event = event;
    else hl_free(event);
    return status;
}

haul_status haul_event_record(haul_event *event, haul_stream *stream, haul_diag **out_diag) {
    HL_REQUIRE(event);
    void *native = NULL;
    haul_status status = hl_stream_resolve(event->device, stream, &native, out_diag);
    if (status == HAUL_OK) status = event->device->backend->event_record(event->device, event->native, native, out_diag);
    if (status == HAUL_OK) event->recorded = true;
    return status;
}

haul_status haul_event_synchronize(haul_event *event, haul_diag **out_diag) {
    HL_REQUIRE(event);
    return event->device->backend->event_synchronize(event->device, event->native, out_diag);
}

haul_status haul_event_elapsed_ms(haul_event *start, haul_event *end, double *out_ms, haul_diag **out_diag) {
    HL_REQUIRE(start);
    HL_REQUIRE(end);
    HL_REQUIRE(out_ms);
    if (end->device != start->device) return refuse_foreign("end event", end->device, start->device, out_diag);
    if (!start->recorded || !end->recorded)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "haul_event_elapsed_ms: the %s event was never recorded",
                       start->recorded ? "end" : "start");
    /* On another stream the start may still be ahead. */
    haul_status status = haul_event_synchronize(end, out_diag);
    if (status == HAUL_OK) status = haul_event_synchronize(start, out_diag);
    if (status != HAUL_OK) return status;
    return start->device->backend->event_elapsed(start->device, start->native, end->native, out_ms, out_diag);
}

void haul_event_destroy(haul_event *event) {
    if (event) event->device->backend->event_destroy(event->device, event->native);
    hl_free(event);
}
