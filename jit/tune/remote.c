/* The far end of a remote: it compiles, or passes orders on to a worker of its own. */
#include "runtime/handles.h"
#include "tune/worker.h"

#include <stdio.h>
#include <string.h>

struct haul_remote {
    haul_device device; /* only its names, which are empty if it only compiles */
    hl_text posed;      /* the request that the problem points into; empty before the first */
    hl_problem problem;
    hl_worker worker;
    haul_cache *cache; /* made for the first compile */
    hl_text reply;
};

static void take_names(haul_remote *remote, const haul_device_info *info) {
    (void)snprintf(remote->device.id, sizeof remote->device.id, "%s", info->id);
    (void)snprintf(remote->device.name, sizeof remote->device.name, "%s", info->name);
    remote->device.info.target = info->target;
}

/* The list makes no context, so a GPU that admits one process is left to the worker. */
static haul_status find_device(haul_remote *remote, const char *id, haul_diag **out_diag) {
    haul_device_list *list = NULL;
    const haul_device_info *info = NULL;
    HL_TRY(haul_device_list_create(&list, out_diag));
    for (uint32_t i = 0; (info = haul_device_list_at(list, i)); i++)
        if (strcmp(info->id, id) == 0) take_names(remote, info);
    haul_device_list_destroy(list);
    if (*remote->device.id) return HAUL_OK;
    haul_device *device = NULL;
    HL_TRY(haul_device_open(id, &device, out_diag));
    take_names(remote, haul_device_get_info(device));
    haul_device_destroy(device);
    return HAUL_OK;
}

haul_status haul_remote_create(const char *device, haul_remote **out_remote, haul_diag **out_diag) {
    HL_REQUIRE(out_remote);
    haul_remote *remote = *out_remote = hl_malloc(sizeof *remote);
    if (!remote) return hl_fail_memory(out_diag);
    remote->worker.greeting = (hl_greeting){remote->device.id, &remote->problem};
    haul_status status = device ? find_device(remote, device, out_diag) : HAUL_OK;
    if (status == HAUL_OK) return HAUL_OK;
    haul_remote_destroy(remote);
    *out_remote = NULL;
    return status;
}

static void forget_problem(haul_remote *remote) {
    hl_worker_stop(&remote->worker);
    hl_problem_release(&remote->problem);
    hl_text_release(&remote->posed);
}

void haul_remote_destroy(haul_remote *remote) {
    if (!remote) return;
    forget_problem(remote);
    haul_cache_destroy(remote->cache);
    hl_text_release(&remote->reply);
    hl_free(remote);
}

static haul_status reply_with(haul_remote *remote, hl_answer answer, haul_diag **out_diag) {
    hl_answer_form(&(hl_wire){.out = &remote->reply}, &answer);
    return remote->reply.failed ? hl_fail_memory(out_diag) : HAUL_OK;
}

/* It takes over the request's problem, and the bytes that this points into. */
static haul_status pose(haul_remote *remote, const hl_request *request, hl_text *bytes, haul_diag **out_diag) {
    const haul_device *device = &remote->device;
    if (!*device->id) return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, "the tuner expects a device, and this remote has none");
    if (strcmp(request->card, device->name) != 0 || strcmp(request->target, device->info.target) != 0)
        return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, "the tuner expects '%.200s' (%.32s), and this remote's %s is '%s' (%s)",
                       request->card, request->target, device->id, device->name, device->info.target);
    forget_problem(remote);
    remote->problem = *request->problem;
    remote->posed = *bytes;
    *request->problem = (hl_problem){0};
    *bytes = (hl_text){0};
    return reply_with(remote, (hl_answer){0}, out_diag);
}

static haul_status run(haul_remote *remote, hl_request *request, haul_diag **out_diag) {
    if (!remote->posed.data)
        return hl_fail(
            out_diag, HAUL_ERROR_ARGUMENT,
            "this remote has not been sent the problem; all of a tuner's requests to one remote must reach the same one");
    hl_verdict verdict = {0};
    haul_status status = hl_worker_try(&remote->worker, &request->order, &verdict, out_diag);
    if (status == HAUL_OK)
        status =
            reply_with(remote, (hl_answer){{HAUL_OK, verdict, verdict.reason.data}, .last_ms = remote->worker.last_ms}, out_diag);
    hl_text_release(&verdict.reason);
    return status;
}

/* A machine that is short of memory has nothing to say of the kernel. */
static haul_status make_code(haul_remote *remote, const hl_request *request, haul_diag **out_diag) {
    haul_kernel *kernel = NULL;
    haul_program *program = NULL;
    haul_diag *diag = NULL;
    if (!remote->cache)
        HL_TRY(haul_cache_create(&(haul_cache_options){sizeof(haul_cache_options), HAUL_CACHE_NO_MEMORY, .folder = NULL},
                                 &remote->cache, out_diag));
    haul_compile_options options = request->options;
    options.cache = remote->cache;
    HL_TRY(haul_kernel_parse(request->kernel, strlen(request->kernel), "<request>", NULL, 0, &kernel, out_diag));
    hl_answer answer = {0};
    if (haul_compile(kernel, request->target, &options, &program, &diag) == HAUL_OK)
        (void)haul_program_output(program, HAUL_OUTPUT_SAVED, &answer.program, &answer.program_size, &diag);
    answer.reply = (hl_reply){(uint32_t)haul_diag_status(diag), .text = haul_diag_message(diag)};
    answer.loc = (hl_loc){haul_diag_file(diag), haul_diag_line(diag), NULL};
    haul_status status =
        answer.reply.status == HAUL_ERROR_MEMORY ? hl_fail_memory(out_diag) : reply_with(remote, answer, out_diag);
    haul_diag_destroy(diag);
    haul_program_destroy(program);
    haul_kernel_destroy(kernel);
    return status;
}

haul_status haul_remote_answer(haul_remote *remote, const void *request, size_t size, const void **out_reply, size_t *out_size,
                               haul_diag **out_diag) {
    HL_REQUIRE(out_reply);
    HL_REQUIRE(out_size);
    *out_reply = NULL;
    *out_size = 0;
    HL_REQUIRE(remote);
    HL_REQUIRE(request);
    hl_problem problem = {0};
    hl_request asked = {.target = "", .card = "", .problem = &problem, .kernel = "", .options.size = sizeof asked.options};
    hl_text bytes = {0};
    hl_text_append(&bytes, request, size);
    hl_text_release(&remote->reply);
    haul_status status =
        bytes.failed ? hl_fail_memory(out_diag)
                     : hl_message_read(size ? bytes.data : "", size, "a tuner's request", hl_request_form, &asked, out_diag);
    if (status == HAUL_OK)
        status = asked.kind == HL_TO_POSE  ? pose(remote, &asked, &bytes, out_diag)
                 : asked.kind == HL_TO_RUN ? run(remote, &asked, out_diag)
                                           : make_code(remote, &asked, out_diag);
    hl_problem_release(&problem);
    hl_text_release(&bytes);
    if (status != HAUL_OK) return status;
    *out_reply = remote->reply.data;
    *out_size = remote->reply.length;
    return HAUL_OK;
}
