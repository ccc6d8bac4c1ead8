/* The worker's side: a stand that takes its orders from a socket, or a compiler that does. */
#include "codegen/apart.h"
#include "tune/messages.h"

#include <math.h>

/* Sends a verdict, or the failure `diag`, which it destroys. */
static haul_status answer(hl_channel *channel, haul_diag *diag, const hl_verdict *verdict, haul_diag **out_diag) {
    hl_reply reply = {(uint32_t)haul_diag_status(diag), *verdict, diag ? haul_diag_text(diag) : verdict->reason.data};
    haul_status status = hl_channel_send(channel, hl_reply_form, &reply, out_diag);
    haul_diag_destroy(diag);
    return status;
}

static void report_loaded(void *channel, hl_footprint footprint) {
    (void)answer(channel, NULL, &(hl_verdict){.footprint = footprint}, NULL);
}

static haul_status obey(hl_channel *channel, hl_stand *stand, const hl_order *order, haul_diag **out_diag) {
    haul_program *program = NULL;
    haul_diag *diag = NULL;
    hl_verdict verdict = {0};
    if (haul_program_open(order->program, order->program_size, &program, &diag) == HAUL_OK &&
        hl_problem_check(stand->problem, program, &diag) == HAUL_OK)
        (void)hl_stand_try(stand, program, &order->timing, &verdict, &diag);
    haul_status status = answer(channel, diag, &verdict, out_diag);
    hl_text_release(&verdict.reason);
    haul_program_destroy(program);
    return status;
}

static haul_status take_orders(hl_channel *channel, const hl_greeting *greeting, haul_diag **out_diag) {
    hl_stand stand = {.problem = greeting->problem, .on_loaded = report_loaded, .context = channel};
    haul_diag *diag = NULL;
    (void)haul_device_open(greeting->device, &stand.device, &diag);
    haul_status status = answer(channel, diag, &(hl_verdict){0}, out_diag);
    while (stand.device && status == HAUL_OK && channel->state == HL_CHANNEL_OPEN) {
        hl_order order = {0};
        hl_text bytes = {0};
        status = hl_channel_receive(channel, hl_order_form, &order, &bytes, out_diag);
        if (status == HAUL_OK && channel->state == HL_CHANNEL_OPEN) status = obey(channel, &stand, &order, out_diag);
        hl_text_release(&bytes);
    }
    hl_stand_release(&stand);
    haul_device_destroy(stand.device);
    return status;
}

static haul_status serve_tuner(hl_channel *channel, haul_diag **out_diag) {
    hl_problem problem = {0};
    hl_greeting greeting = {NULL, &problem};
    hl_text bytes = {0};
    haul_status status = hl_channel_receive(channel, hl_greeting_form, &greeting, &bytes, out_diag);
    if (status == HAUL_OK && channel->state == HL_CHANNEL_OPEN) status = take_orders(channel, &greeting, out_diag);
    hl_problem_release(&problem);
    hl_text_release(&bytes);
    return status;
}

haul_status haul_worker_serve(int32_t descriptor, haul_diag **out_diag) {
    hl_channel channel = {descriptor, INFINITY, HL_CHANNEL_OPEN};
    hl_text bytes = {0};
    uint32_t purpose = HL_TO_TUNE;
    haul_status status = hl_channel_receive(&channel, hl_purpose_form, &purpose, &bytes, out_diag);
    hl_text_release(&bytes);
    if (status != HAUL_OK) return status;
    if (channel.state != HL_CHANNEL_OPEN)
        return hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "no tuner is at the other end; haul starts its worker by itself");
    HL_TRY(hl_channel_send(&channel, hl_purpose_form, &purpose, out_diag));
    return (purpose == HL_TO_TUNE ? serve_tuner : hl_serve_compiles)(&channel, out_diag);
}
