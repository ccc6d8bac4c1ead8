/* Messages on a socket: a mark, a size, and the bytes. */
#include "codegen/channel.h"

#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum { MARK_BYTES = 8, HEADER_BYTES = MARK_BYTES + 8, LONGEST_POLL_MS = 60000 };

/* Its number changes with any message's form. */
static const char mark[MARK_BYTES] = "haul w4";

void hl_purpose_form(hl_wire *w, void *message) {
    const char *version = haul_version();
    hl_wire_string(w, &version);
    hl_wire_check(w, strcmp(version, haul_version()) == 0, "version of haul");
    hl_wire_index(w, message, HL_TO_COMPILE + 1, "purpose");
}

/* What has arrived is taken even past the deadline, so a process that was suspended blames no one. */
static void transfer(hl_channel *channel, char *bytes, size_t size, bool sends) {
    while (size && channel->state == HL_CHANNEL_OPEN) {
        ssize_t count = sends ? send(channel->socket, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : recv(channel->socket, bytes, size, MSG_DONTWAIT);
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
            channel->state = HL_CHANNEL_CLOSED;
        } else {
            double left = channel->deadline - hl_now_ms();
            if (left <= 0) channel->state = HL_CHANNEL_LATE;
            else
                (void)poll(&(struct pollfd){channel->socket, sends ? POLLOUT : POLLIN, 0}, 1,
                           (int)fmin(ceil(left), LONGEST_POLL_MS));
        }
    }
}

haul_status hl_channel_send(hl_channel *channel, hl_message_form form, void *message, haul_diag **out_diag) {
    hl_text bytes = {0};
    char header[HEADER_BYTES];
    form(&(hl_wire){.out = &bytes}, message);
    memcpy(header, mark, MARK_BYTES);
    hl_store_little(header + MARK_BYTES, HEADER_BYTES - MARK_BYTES, bytes.length);
    haul_status status = bytes.failed ? hl_fail_memory(out_diag) : HAUL_OK;
    if (status == HAUL_OK) {
        transfer(channel, header, sizeof header, true);
        transfer(channel, bytes.data, bytes.length, true);
    }
    hl_text_release(&bytes);
    return status;
}

typedef struct reading {
    hl_wire wire;
    hl_message_form form;
    void *message;
} reading;

static void read_message(void *context) {
    reading *r = context;
    r->form(&r->wire, r->message);
    hl_wire_check(&r->wire, r->wire.at == r->wire.end, "length");
}

haul_status hl_message_read(const char *bytes, size_t size, const char *subject, hl_message_form form, void *out_message,
                            haul_diag **out_diag) {
    hl_escape escape = {0};
    hl_arena unused = {.escape = &escape};
    reading r = {{NULL, bytes, bytes + size, &unused, subject}, form, out_message};
    return hl_try(&escape, read_message, &r, out_diag);
}

haul_status hl_channel_receive(hl_channel *channel, hl_message_form form, void *out_message, hl_text *out_bytes,
                               haul_diag **out_diag) {
    char header[HEADER_BYTES] = {0};
    transfer(channel, header, sizeof header, false);
    if (channel->state != HL_CHANNEL_OPEN) return HAUL_OK;
    if (memcmp(header, mark, MARK_BYTES) != 0)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT,
                       "haul and its worker do not understand each other; use the haul-worker of haul %s", haul_version());
    size_t size = hl_load_little(header + MARK_BYTES, HEADER_BYTES - MARK_BYTES);
    *out_bytes = (hl_text){hl_realloc(NULL, size), size, size, false};
    if (!out_bytes->data) return hl_fail_memory(out_diag);
    transfer(channel, out_bytes->data, size, false);
    if (channel->state != HL_CHANNEL_OPEN) return HAUL_OK;
    return hl_message_read(out_bytes->data, size, "a message between haul and its worker", form, out_message, out_diag);
}
