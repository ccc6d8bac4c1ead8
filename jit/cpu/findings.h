/* What a run finds, and the other things that it leaves for the user. */
#ifndef HL_CPU_FINDINGS_H
#define HL_CPU_FINDINGS_H

#include "cpu/machine.h"

/* A thread at an instruction. All zeros is none. */
typedef struct hl_side {
    const hl_point *point;
    uint64_t cluster;
    uint32_t thread;
} hl_side;

static inline hl_side hl_side_of(const hl_thread *t, const hl_point *p) { return (hl_side){p, t->cluster->number, t->index}; }

typedef struct hl_fault {
    haul_finding_kind kind;
    hl_side at, other;
    const hl_buffer *buffer; /* or NULL */
    uint64_t address;        /* in that buffer; at a guard, of its numbers */
    const char *mend;        /* a literal */
} hl_fault;

static inline bool hl_ignores(const hl_run *run, haul_finding_kind kind) {
    return kind < HAUL_FINDING_DEADLOCK && run->options.ignore >> kind & 1;
}

/* Where the fault has a buffer, the message goes on from the name of the element. False if its kind is ignored. */
bool hl_report(hl_cluster *c, const hl_fault *fault, const char *format, ...) HL_PRINTF(3, 4);
/* Reports a fault, and stops the cluster. */
#define HL_FAIL(c, fault, ...) (hl_report(c, fault, __VA_ARGS__), hl_cluster_stop(c))

/* Stops the run for a reason that is no finding. The launch returns the first such, unless it has findings. */
void hl_give_up(hl_run *run, haul_status status, hl_loc loc, const char *format, ...) HL_PRINTF(4, 5);

/* Moves the run's findings into `results`, and says what the launch returns. */
haul_status hl_findings_deliver(hl_run *run, hl_cpu_results *results, haul_diag **out_diag);
void hl_findings_release(hl_findings *findings);

/* element.c */

/* Adds "ring[1, 20]" for the element at an address, with padding and swizzle undone, and returns the index's rank. */
uint32_t hl_name_element(hl_text *text, const hl_buffer *buffer, uint64_t address, int64_t *out_index);
/* Adds "'ring' is f32[3, 128]". */
void hl_name_extent(hl_text *text, const hl_buffer *buffer);

/* shadow.c and race.c */

/* An ordinary access by `t` now, and a copy that is complete at `time` on one of its queues. */
hl_access hl_access_now(const hl_thread *t, const hl_point *p, hl_access_kind kind);
hl_access hl_access_queued(const hl_thread *t, const hl_point *p, hl_access_kind kind, hl_timeline timeline, uint32_t time);
/* Checks an access against those before it, and records it. `block` is NULL for global memory. The access comes first so that it
 * travels in registers. */
void hl_track(hl_access access, hl_thread *t, hl_block *block, const hl_buffer *buffer, uint64_t address, uint64_t bytes);
void hl_track_global(hl_thread *t, const hl_buffer *buffer, uint64_t address, uint64_t bytes, hl_access access);

static inline void hl_track_shared(hl_thread *t, hl_block *block, const hl_buffer *buffer, uint32_t address, uint64_t bytes,
                                   hl_access access) {
    hl_track(access, t, block, buffer, address, bytes);
}

/* Two accesses to one place. The later one is the running thread's. */
typedef struct hl_clash {
    hl_thread *thread;
    const hl_buffer *buffer;
    uint64_t address;
    hl_access earlier, later;
    bool global;
} hl_clash;

/* The kind that the clash has if neither access is a copy. */
haul_finding_kind hl_kind_of_plain_race(const hl_clash *clash);
/* Each is false if the clash is of a kind that is ignored. */
bool hl_report_race(const hl_clash *clash);
bool hl_report_unfenced(const hl_clash *clash);
/* The mend for an mbarrier that is used too soon. */
extern const char hl_publish_init[];

/* trace.c: each does nothing outside the traced block. */

/* Whether a thread's own copies and waits are shown: one lane stands for its warp. */
bool hl_trace_speaks(hl_thread *t);
/* Returns the copy's span, or 0. `address` is where it begins in shared memory. */
uint32_t hl_trace_copy(hl_warp *w, const hl_point *p, uint64_t bytes, uint32_t address);
void hl_trace_landing(hl_warp *w, uint32_t span);
/* An op that kept the warp from `since` until at least `until`. `detail` names `value`, or is NULL. */
void hl_trace_step(hl_warp *w, const hl_point *p, uint64_t since, uint64_t until, const char *detail, int64_t value);
/* Writes the JSON of a cluster that has ended, however it did. */
void hl_trace_write(hl_cluster *c);

/* banks.c */

typedef struct hl_bank_count {
    uint64_t accesses, conflicts;
} hl_bank_count;

/* Counts one instruction, in which each of `lanes` accesses `bytes` at its entry of `addresses`. */
void hl_count_banks(hl_run *run, const hl_point *p, uint64_t lanes, const uint32_t *addresses, uint32_t bytes);
/* False when memory runs out. */
bool hl_banks_deliver(const hl_run *run, hl_cpu_results *results);

#endif
