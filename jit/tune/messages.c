#include "tune/messages.h"

#include <math.h>
#include <string.h>

/* It changes with the form of a request or an answer. */
enum { REMOTE_FORM = 1 };

void hl_greeting_form(hl_wire *w, void *message) {
    hl_greeting *greeting = message;
    hl_wire_string(w, &greeting->device);
    hl_wire_problem(w, greeting->problem);
}

void hl_order_form(hl_wire *w, void *message) {
    hl_order *order = message;
    hl_wire_bytes(w, &order->program, &order->program_size);
    hl_wire_bool(w, &order->timing.is_wanted);
    hl_wire_bool(w, &order->timing.flushes_l2);
    hl_wire_double(w, &order->timing.best_ms);
    hl_wire_u32(w, &order->timing.timeout_ms);
    hl_wire_bool(w, &order->timing.drops);
    hl_wire_u32(w, &order->timing.most_local_bytes);
}

void hl_reply_form(hl_wire *w, void *message) {
    hl_reply *reply = message;
    hl_wire_index(w, &reply->status, HAUL_ERROR_INTERNAL + 1, "status");
    hl_wire_index(w, &reply->verdict.outcome, HAUL_OUTCOME_DROPPED + 1, "outcome");
    hl_wire_double(w, &reply->verdict.ms);
    hl_wire_u32(w, &reply->verdict.repetitions);
    hl_wire_bool(w, &reply->verdict.loses_device);
    hl_wire_u32(w, &reply->verdict.footprint.local_bytes);
    hl_wire_bool(w, &reply->verdict.footprint.has_no_room);
    hl_wire_string(w, &reply->text);
}

static void wire_version(hl_wire *w) {
    const char *version = haul_version();
    uint32_t form = REMOTE_FORM;
    hl_wire_string(w, &version);
    hl_wire_u32(w, &form);
    if (strcmp(version, haul_version()) != 0 || form != REMOTE_FORM)
        hl_throw(w->arena->escape, HAUL_ERROR_UNSUPPORTED, HL_NOWHERE,
                 "%s is from haul %.32s, and this is haul %s; a tuner and its remotes need the same release", w->subject, version,
                 haul_version());
}

void hl_request_form(hl_wire *w, void *message) {
    hl_request *request = message;
    uint32_t kind = request->kind;
    wire_version(w);
    hl_wire_index(w, &kind, HL_TO_MAKE_CODE + 1, "kind of request");
    request->kind = kind;
    hl_wire_string(w, &request->target);
    if (kind == HL_TO_POSE) {
        hl_wire_string(w, &request->card);
        hl_wire_problem(w, request->problem);
    } else if (kind == HL_TO_RUN) {
        hl_order_form(w, &request->order);
    } else {
        hl_wire_string(w, &request->kernel);
        hl_wire_u32(w, &request->options.flags);
        hl_wire_u32(w, &request->options.opt_level);
        hl_wire_u32(w, &request->options.mbarrier_timeout_ms);
    }
}

void hl_answer_form(hl_wire *w, void *message) {
    hl_answer *answer = message;
    wire_version(w);
    hl_reply_form(w, &answer->reply);
    hl_wire_check(w, isfinite(answer->reply.verdict.ms) && answer->reply.verdict.ms >= 0, "time");
    hl_wire_double(w, &answer->last_ms);
    hl_wire_string(w, &answer->loc.file);
    hl_wire_u32(w, &answer->loc.line);
    hl_wire_bytes(w, &answer->program, &answer->program_size);
}
