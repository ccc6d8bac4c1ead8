/* Threads that wait by polling memory. A cluster that has some lets others run, and if all of them are stuck that is a deadlock.
 *
 * A round gives each thread a turn, which a poll ends. A cluster is stuck if, over a window of rounds, no atomic changed memory,
 * and each thread either stood still or went right round a loop that only reads and came back with the same variables. That is a
 * proof, so a loop that counts its tries, or does work between them, is left to the step limit. */
#include "cpu/findings.h"

#include <sched.h>

/* Atomics that change memory are seldom a wait, so a cluster that has only those keeps its turn for longer. */
enum { WINDOW_ROUNDS = 32, BUSY_WINDOWS = 64 };
/* A sample is given up on less than a proof, since that blames nobody. */
enum { SAMPLE_PATIENCE = 1024 };

const char hl_wait_for_started[] =
    "a GPU promises neither that all blocks fit at once nor that they start in order: launch at most haul_resident_blocks, or "
    "number the blocks by an atomic counter, so that each waits only for those that have started";

void hl_on_spin(hl_thread *t, const hl_point *p, uint64_t variables) {
    bool repeats = t->spin.loop == p && t->spin.variables == variables;
    t->spin.loop = p;
    t->spin.variables = variables;
    t->spin.repeats += repeats;
    t->cluster->watch.window.repeats += repeats;
}

void hl_note_poll(hl_thread *t, const hl_point *p, const hl_buffer *buffer, uint64_t address, bool changes) {
    hl_watch *watch = &t->cluster->watch;
    watch->window.polled = true;
    watch->window.changed |= changes;
    watch->window.waits |= !changes && !p->in_shared;
    /* Threads that poll shared memory most likely wait for one that polls global memory. */
    if (p->in_shared && watch->window.global) return;
    watch->window.global = !p->in_shared;
    watch->poll = (hl_poll){t, p, buffer, address};
}

static void open_window(hl_cluster *c) {
    const hl_run *run = c->run;
    c->watch.window = (hl_window){.rounds = 1, .live = c->live, .epoch = atomic_load(&run->ended) + atomic_load(&run->moves)};
    for (uint32_t i = 0; i < run->cluster_blocks; i++) c->blocks[i].steps_before = c->blocks[i].steps_left;
    for (hl_thread *t = c->threads; t < c->threads + run->cluster_threads; t++) {
        t->spin.repeats = 0;
        t->spin.stood_at = t->warp->yielded & hl_bit(t->lane) ? NULL : t->warp->at[t->lane];
    }
}

static bool stands_still(const hl_thread *t) {
    const hl_warp *w = t->warp;
    uint64_t lane = hl_bit(t->lane);
    if (w->exited & lane) return true;
    if (w->yielded & lane || w->at[t->lane] != t->spin.stood_at) return false;
    /* On NVIDIA, a parked lane that needs no other is only waiting for its turn. */
    return !(w->parked & lane) || t->cluster->run->lockstep || hl_lanes_needed(w, w->at[t->lane], lane) & ~w->parked;
}

static bool is_stuck(const hl_cluster *c) {
    const hl_window *window = &c->watch.window;
    uint64_t trips = 0;
    for (uint32_t i = 0; i < c->run->cluster_blocks; i++) trips += c->blocks[i].steps_before - c->blocks[i].steps_left;
    if (!window->polled || window->changed || window->live != c->live || trips != window->repeats) return false;
    for (const hl_thread *t = c->threads; t < c->threads + c->run->cluster_threads; t++)
        if (t->spin.repeats < 2 && !stands_still(t)) return false;
    return true;
}

/* For a stuck cluster: whether every resident one has been so since anything last happened, and no other can start. */
static bool all_are_stuck(hl_cluster *c) {
    hl_run *run = c->run;
    bool all = false;
    (void)pthread_mutex_lock(&run->lock);
    uint64_t ended = atomic_load(&run->ended), epoch = ended + atomic_load(&run->moves), unstarted = hl_unstarted(run);
    if (epoch == c->watch.window.epoch) {
        if (run->stuck_epoch != epoch) run->stuck = 0;
        run->stuck += c->watch.stuck_epoch != epoch;
        run->stuck_epoch = c->watch.stuck_epoch = epoch;
        all = run->stuck == run->clusters - unstarted - ended && (!unstarted || (run->stuck == run->seats && !hl_has_room(run)));
    }
    (void)pthread_mutex_unlock(&run->lock);
    return all;
}

static hl_fault fault_of(const hl_poll *poll) {
    return (hl_fault){.kind = HAUL_FINDING_DEADLOCK,
                      .at = hl_side_of(poll->thread, poll->point),
                      .buffer = poll->buffer->name ? poll->buffer : NULL,
                      .address = poll->address,
                      .mend = "check the value that the loop waits for, and that every path of its writer comes to the write"};
}

static _Noreturn void report_own_deadlock(hl_cluster *c) {
    hl_fault fault = fault_of(&c->watch.poll);
    HL_FAIL(c, &fault, "%sis polled for ever: no thread is left to change it", fault.buffer ? "" : "an address ");
}

void hl_waits_outside_sample(hl_cluster *c) {
    const hl_run *run = c->run;
    const hl_poll *poll = &c->watch.poll;
    hl_give_up(c->run, HAUL_ERROR_UNSUPPORTED, poll->point->loc,
               "a block of '%s' keeps polling '%s', and the block that it waits for may be outside the sample of %llu of %llu; "
               "check all the blocks of a smaller problem",
               run->signature->name, poll->buffer->name ? poll->buffer->name : "memory",
               (unsigned long long)run->clusters * run->cluster_blocks,
               (unsigned long long)run->grid_clusters * run->cluster_blocks);
    hl_cluster_stop(c);
}

static _Noreturn void report_deadlock_of_all(hl_cluster *c) {
    hl_run *run = c->run;
    uint64_t unstarted = hl_unstarted(run);
    /* After a fault, what they wait for was most likely to come from the block that it ended. */
    if (atomic_exchange(&run->stopped, true) || atomic_load(&run->faulted)) hl_cluster_stop(c);
    if (hl_is_sample(run)) hl_waits_outside_sample(c);
    if (!unstarted) report_own_deadlock(c);
    if (atomic_load(&run->short_of_stacks)) {
        atomic_store(&run->out_of_memory, true);
        hl_cluster_stop(c);
    }
    hl_fault fault = fault_of(&c->watch.poll);
    fault.mend = hl_wait_for_started;
    HL_FAIL(c, &fault, "%sis polled for ever: all %llu resident blocks are waiting, so the other %llu cannot start%s",
            fault.buffer ? "" : "an address ",
            (unsigned long long)(run->clusters - unstarted - atomic_load(&run->ended)) * run->cluster_blocks,
            (unsigned long long)unstarted * run->cluster_blocks,
            run->options.seed ? "; this seed starts blocks out of order, as a GPU may" : "");
}

static void close_window(hl_cluster *c) {
    hl_run *run = c->run;
    const hl_window *window = &c->watch.window;
    c->watch.has_waited = window->waits;
    if (!is_stuck(c) || hl_free_barriers(c)) {
        atomic_fetch_add(&run->moves, 1);
        c->watch.idle_windows = window->waits && !window->changed ? c->watch.idle_windows + 1 : 0;
        if (c->watch.idle_windows == SAMPLE_PATIENCE && c->checked && hl_is_sample(run)) hl_waits_outside_sample(c);
        if (window->waits || (window->global && ++c->watch.busy_windows % BUSY_WINDOWS == 0)) hl_cluster_pause(c);
        return;
    }
    if (!window->global) report_own_deadlock(c);
    if (all_are_stuck(c)) report_deadlock_of_all(c);
    /* How long it waits is up to the host, so those trips are free. */
    for (uint32_t i = 0; i < run->cluster_blocks; i++) c->blocks[i].steps_left = c->blocks[i].steps_before;
    if (!c->checked) (void)sched_yield();
    hl_cluster_pause(c);
}

void hl_watch_round(hl_cluster *c) {
    hl_watch *watch = &c->watch;
    if (!watch->poll.point) return;
    if (watch->window.rounds == 0) atomic_fetch_add(&c->run->moves, 1);
    else if (watch->window.rounds++ < WINDOW_ROUNDS) return;
    else close_window(c);
    open_window(c);
}
