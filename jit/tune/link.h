/* The near end of a remote. A failure here is the remote's, or that of the way to it, and never a candidate's. */
#ifndef HL_TUNE_LINK_H
#define HL_TUNE_LINK_H

#include "tune/messages.h"

/* Set the callback, and zero the rest. */
typedef struct hl_link {
    haul_tune_send send;
    void *context;
    bool has_problem;
} hl_link;

/* The bytes of a request, in the empty `out`. */
haul_status hl_link_write(hl_request request, hl_text *out, haul_diag **out_diag);
/* As hl_worker_try. `posing` is the request that poses the problem, which it sends once. */
haul_status hl_link_try(hl_link *link, const hl_text *posing, const hl_order *order, hl_verdict *out_verdict, double *out_last_ms,
                        haul_diag **out_diag);
/* Gives the program of a request to make code, or else the reason why the kernel has none. */
haul_status hl_link_compile(const hl_link *link, const hl_text *request, haul_program **out_program, haul_diag **out_refusal,
                            haul_diag **out_diag);

#endif
