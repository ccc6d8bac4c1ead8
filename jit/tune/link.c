#include "tune/link.h"

enum { MOST_REASON_BYTES = 2000 };

haul_status hl_link_write(hl_request request, hl_text *out, haul_diag **out_diag) {
    hl_request_form(&(hl_wire){.out = out}, &request);
    if (!out->failed) return HAUL_OK;
    hl_text_release(out);
    return hl_fail_memory(out_diag);
}

/* The answer points into the callback's memory. */
static haul_status exchange(const hl_link *link, const hl_text *request, hl_answer *out_answer, haul_diag **out_diag) {
    const void *reply = NULL;
    size_t size = 0;
    haul_status status = link->send(link->context, request->data, request->length, &reply, &size);
    if (!reply) size = 0;
    if (status == HAUL_OK)
        return hl_message_read(size ? reply : "", size, "a remote's reply", hl_answer_form, out_answer, out_diag);
    if (!size) return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, "its callback failed: %s", haul_status_name(status));
    return hl_fail(out_diag, HAUL_ERROR_NO_DEVICE, "%.*s", size < MOST_REASON_BYTES ? (int)size : MOST_REASON_BYTES,
                   (const char *)reply);
}

haul_status hl_link_try(hl_link *link, const hl_text *posing, const hl_order *order, hl_verdict *out_verdict, double *out_last_ms,
                        haul_diag **out_diag) {
    hl_answer answer = {0};
    hl_text request = {0};
    if (!link->has_problem) HL_TRY(exchange(link, posing, &answer, out_diag));
    HL_TRY(hl_link_write((hl_request){HL_TO_RUN, .order = *order}, &request, out_diag));
    haul_status status = exchange(link, &request, &answer, out_diag);
    hl_text_release(&request);
    link->has_problem = status == HAUL_OK;
    if (status != HAUL_OK) return status;
    if (!answer.reply.verdict.outcome) return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "its reply is to another request");
    *out_verdict = answer.reply.verdict;
    *out_last_ms = answer.last_ms;
    hl_text_add(&out_verdict->reason, answer.reply.text);
    return out_verdict->reason.failed ? hl_fail_memory(out_diag) : HAUL_OK;
}

haul_status hl_link_compile(const hl_link *link, const hl_text *request, haul_program **out_program, haul_diag **out_refusal,
                            haul_diag **out_diag) {
    hl_answer answer = {0};
    HL_TRY(exchange(link, request, &answer, out_diag));
    if (answer.reply.status == HAUL_OK) return haul_program_open(answer.program, answer.program_size, out_program, out_diag);
    (void)hl_fail_at(out_refusal, (haul_status)answer.reply.status, answer.loc, "%s", answer.reply.text);
    return HAUL_OK;
}
