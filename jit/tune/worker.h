/* A stand in another process, which a candidate can ruin without harm to this one. */
#ifndef HL_TUNE_WORKER_H
#define HL_TUNE_WORKER_H

#include "codegen/process.h"
#include "tune/messages.h"

/* Set the greeting, and zero the rest. */
typedef struct hl_worker {
    hl_greeting greeting;
    hl_process process;
    double last_ms; /* that the last candidate's runs took */
} hl_worker;

/* As hl_stand_try, for a saved program. It starts a process when there is none, and ends one that hangs or loses its device. */
haul_status hl_worker_try(hl_worker *worker, hl_order *order, hl_verdict *out_verdict, haul_diag **out_diag);
void hl_worker_stop(hl_worker *worker);

#endif
