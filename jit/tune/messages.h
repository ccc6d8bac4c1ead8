/* What a tuner and its worker say to each other. The tuner sends a greeting and then orders, and each gets a reply. An order
 * that is about to run gets one more before that, with the outcome pending.
 *
 * A remote gets requests, and gives exactly one reply to each. */
#ifndef HL_TUNE_MESSAGES_H
#define HL_TUNE_MESSAGES_H

#include "codegen/channel.h"
#include "tune/stand.h"

typedef struct hl_greeting {
    const char *device; /* its id */
    hl_problem *problem;
} hl_greeting;

typedef struct hl_order {
    const char *program;
    size_t program_size;
    hl_timing timing;
} hl_order;

typedef struct hl_reply {
    uint32_t status;
    hl_verdict verdict; /* but for its reason */
    const char *text;   /* that reason, or the failure's */
} hl_reply;

typedef struct hl_request {
    enum { HL_TO_POSE, HL_TO_RUN, HL_TO_MAKE_CODE } kind;
    const char *target;
    /* To pose a problem, on the device that the tuner expects: */
    const char *card;
    hl_problem *problem;
    /* To run: */
    hl_order order;
    /* To make code: */
    const char *kernel; /* as text */
    haul_compile_options options;
} hl_request;

/* What a remote made of a request. The reply's status is that of a compile, and its text is then the bare message. */
typedef struct hl_answer {
    hl_reply reply;
    double last_ms; /* as a worker has it */
    hl_loc loc;
    const char *program; /* saved */
    size_t program_size;
} hl_answer;

void hl_request_form(hl_wire *w, void *message);
void hl_answer_form(hl_wire *w, void *message);
void hl_greeting_form(hl_wire *w, void *message);
void hl_order_form(hl_wire *w, void *message);
void hl_reply_form(hl_wire *w, void *message);

#endif
