/* The tuner's side of isolation. */
#include "tune/worker.h"

#include "base/clock.h"

/* The worker has so long to open its device, and to load a candidate, which can mean that the driver compiles it. */
enum { PREPARING_MS = 300000 };

void hl_worker_stop(hl_worker *worker) { hl_process_end(&worker->process, NULL); }

/* Takes a reply, after sending `message` if that is not NULL. A worker that dies or stays silent gives the verdict that a
 * candidate would deserve. */
static haul_status exchange(hl_worker *worker, hl_message_form form, void *message, uint32_t timeout_ms, hl_verdict *out_verdict,
                            haul_diag **out_diag) {
    hl_channel *channel = &worker->process.channel;
    hl_reply reply = {0};
    hl_text bytes = {0};
    double start = hl_now_ms();
    channel->deadline = start + timeout_ms;
    haul_status status = message ? hl_channel_send(channel, form, message, out_diag) : HAUL_OK;
    if (status == HAUL_OK) status = hl_channel_receive(channel, hl_reply_form, &reply, &bytes, out_diag);
    if (status == HAUL_OK && reply.status != HAUL_OK)
        status = hl_fail(out_diag, (haul_status)reply.status, "in the worker: %s", reply.text);
    worker->last_ms = hl_now_ms() - start;
    *out_verdict = reply.verdict;
    if (channel->state == HL_CHANNEL_CLOSED) {
        out_verdict->outcome = HAUL_OUTCOME_FAULT;
        hl_process_end(&worker->process, &out_verdict->reason);
    } else if (channel->state == HL_CHANNEL_LATE) {
        out_verdict->outcome = HAUL_OUTCOME_TIMEOUT;
        hl_text_format(&out_verdict->reason, "it had not finished after %u ms", timeout_ms);
    } else if (status == HAUL_OK) {
        hl_text_add(&out_verdict->reason, reply.text);
    }
    if (status != HAUL_OK || channel->state == HL_CHANNEL_LATE || out_verdict->loses_device) hl_worker_stop(worker);
    out_verdict->loses_device = false;
    hl_text_release(&bytes);
    return status == HAUL_OK && out_verdict->reason.failed ? hl_fail_memory(out_diag) : status;
}

static haul_status make_ready(hl_worker *worker, haul_diag **out_diag) {
    if (hl_process_is_ready(&worker->process)) return HAUL_OK;
    HL_TRY(
        hl_process_start(&worker->process, HL_TO_TUNE, "run the candidates in this process with HAUL_TUNE_IN_PROCESS", out_diag));
    hl_verdict verdict = {0};
    haul_status status = exchange(worker, hl_greeting_form, &worker->greeting, PREPARING_MS, &verdict, out_diag);
    if (status == HAUL_OK && !worker->process.id)
        status = hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, "the worker cannot open the device: %s", verdict.reason.data);
    hl_text_release(&verdict.reason);
    return status;
}

haul_status hl_worker_try(hl_worker *worker, hl_order *order, hl_verdict *out_verdict, haul_diag **out_diag) {
    HL_TRY(make_ready(worker, out_diag));
    HL_TRY(exchange(worker, hl_order_form, order, PREPARING_MS, out_verdict, out_diag));
    if (out_verdict->outcome != HAUL_OUTCOME_PENDING) return HAUL_OK;
    hl_text_release(&out_verdict->reason);
    hl_footprint footprint = out_verdict->footprint;
    haul_status status = exchange(worker, NULL, NULL, order->timing.timeout_ms, out_verdict, out_diag);
    out_verdict->footprint = footprint;
    return status;
}
