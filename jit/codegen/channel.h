/* Messages between haul and its worker, on a socket. */
#ifndef HL_CODEGEN_CHANNEL_H
#define HL_CODEGEN_CHANNEL_H

#include "codegen/wire.h"

/* A message is a struct, and the function that moves it over a wire. What a receiver gets points into the bytes that came. */
typedef void (*hl_message_form)(hl_wire *w, void *message);
/* The bytes must be exactly one message. `subject` names them in a refusal. */
haul_status hl_message_read(const char *bytes, size_t size, const char *subject, hl_message_form form, void *out_message,
                            haul_diag **out_diag);

typedef struct hl_channel {
    int socket;
    double deadline; /* by hl_now_ms */
    enum { HL_CHANNEL_OPEN, HL_CHANNEL_CLOSED, HL_CHANNEL_LATE } state;
} hl_channel;

/* Once the other side has gone or the deadline has passed, these do nothing and succeed: the channel's state tells. */
haul_status hl_channel_send(hl_channel *channel, hl_message_form form, void *message, haul_diag **out_diag);
/* `out_bytes` is empty, and is to be released in any case. */
haul_status hl_channel_receive(hl_channel *channel, hl_message_form form, void *out_message, hl_text *out_bytes,
                               haul_diag **out_diag);

/* What a worker is for. It is the first message, as a uint32_t, and the worker sends it back. */
enum { HL_TO_TUNE, HL_TO_COMPILE };
void hl_purpose_form(hl_wire *w, void *message);

#endif
