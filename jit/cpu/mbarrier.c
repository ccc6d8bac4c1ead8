/* mbarriers, and the rules of their use. What signals one lands only when no thread can run without it.
 *
 * A wait names a phase only by its parity, so it is right only if it can come neither a phase early nor a phase late. Those
 * rules are checked by happens-before, like races, and so do not depend on this run's order. */
#include "cpu/mbarrier.h"

/* The PTX ISA's range for a count of arrivals or of bytes. */
enum { MAX_COUNT = (1 << 20) - 1 };
enum { ONE_ARRIVAL, COUNTED_ARRIVALS, ARRIVAL_WITH_BYTES };

/* A bulk load, a commit, or an arrival that follows a thread's copies up to the time `copy.time`. */
typedef struct hl_signal {
    struct hl_signal *next;
    hl_thread *thread;
    const hl_point *point;
    hl_copy copy;
    bool arrives;
    hl_commit commit;  /* its time is 0 in the others */
    hl_knowledge knew; /* at a commit's issue */
} signal;

typedef struct hl_arrival {
    struct hl_arrival *before;
    uint32_t thread, step;
    const hl_point *point; /* a hold's load, or a commit */
    uint32_t commit;       /* the time of one that was not empty, or 0 */
} arrival;

static hl_fault fault_of(const hl_mbarrier *m, hl_side at, hl_side other, const char *mend) {
    return (hl_fault){HAUL_FINDING_MBARRIER, at, other, m->buffer, m->address, mend};
}

#define MISUSE(m, at, other, mend, ...) hl_report((m)->block->cluster, (hl_fault[]){fault_of(m, at, other, mend)}, __VA_ARGS__)

static hl_mbarrier *find(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address) {
    hl_cluster *c = t->cluster;
    const hl_run *run = c->run;
    const hl_buffer *buffer = hl_search_shared(t, p, p->mbarriers, address, 8);
    if (address % 8) hl_misaligned(t, p, buffer, address, 8);
    if (!block->mbarriers) block->mbarriers = (hl_mbarrier **)hl_pool_take_zeroed(&c->pool, run->shared_end / 8 * sizeof(void *));
    hl_mbarrier *m = block->mbarriers[address / 8];
    if (m) return m;
    if (block->mbarrier_count == run->block_mbarriers)
        HL_FAIL(
            c,
            (&(hl_fault){HAUL_FINDING_OUT_OF_BOUNDS, hl_side_of(t, p), {0}, buffer, address, "declare it with haul_mbarriers"}),
            "is used as an mbarrier, and the kernel declares only %u", run->block_mbarriers);
    m = block->mbarriers[address / 8] = hl_pool_take(&c->pool, sizeof *m);
    *m = (hl_mbarrier){.next = c->mbarriers,
                       .block = block,
                       .buffer = buffer,
                       .address = address,
                       .slot = run->first_slot[HL_PHASES] + block->rank * run->block_mbarriers + block->mbarrier_count++};
    return c->mbarriers = m;
}

static void block_on(hl_thread *t, const hl_point *p, hl_mbarrier *m) {
    t->awaited = m;
    t->next_waiter = m->waiters;
    m->waiters = t;
    t->warp->at[t->lane] = p;
    t->warp->blocked |= hl_bit(t->lane);
    hl_suspend(t);
}

static void wake(hl_mbarrier *m) {
    for (hl_thread *t = m->waiters; t; t = t->next_waiter) {
        t->awaited = NULL;
        t->cluster->wakings++;
        t->warp->blocked &= ~hl_bit(t->lane);
        t->warp->ready |= hl_bit(t->lane);
    }
    m->waiters = NULL;
}

/* An access that is complete when the current phase is. */
static hl_access access_in_phase(const hl_thread *t, const hl_point *p, const hl_mbarrier *m, hl_access_kind kind) {
    hl_access access = hl_access_queued(t, p, kind, HL_PHASES, m->earlier + m->phase + 1);
    access.slot = (uint16_t)m->slot;
    return access;
}

/* To the shadow an init is a write and every use a read, so a use that no barrier puts after the init is a race. */
static hl_mbarrier *use_until(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, bool ends_with_phase) {
    hl_cluster *c = t->cluster;
    hl_mbarrier *m = find(t, p, block, address);
    bool early = !m->valid;
    while (!m->valid) block_on(t, p, m);
    if (early && !c->checked) MISUSE(m, hl_side_of(t, p), m->init, hl_publish_init, "is used before it is initialised");
    if (!c->checked) return m;
    hl_track_shared(t, block, m->buffer, address, 8,
                    ends_with_phase ? access_in_phase(t, p, m, HL_ATOMIC_READ) : hl_access_now(t, p, HL_ATOMIC_READ));
    if (block != t->block && hl_knows(t, HL_STEPS, m->init.thread, m->init_step) &&
        !(m->fence_step && hl_knows(t, HL_STEPS, m->init.thread, m->fence_step)))
        MISUSE(m, hl_side_of(t, p), m->init, "run haul_fence_mbarrier_init after the init and before the cluster barrier",
               "is used by another block, and no fence has published its init to the cluster");
    return m;
}

static hl_mbarrier *use(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address) {
    return use_until(t, p, block, address, false);
}

/* The complete phases that a thread is sure a wait has seen. */
static uint32_t phases_known(const hl_thread *t, const hl_mbarrier *m) {
    uint32_t time = t->knows.clock->at[m->slot];
    return time > m->earlier ? time - m->earlier : 0;
}

static hl_arrivals *arrivals_of(hl_mbarrier *m, uint32_t phase) { return &m->arrivals[phase % HL_REMEMBERED_PHASES]; }

static void forget_arrivals(hl_cluster *c, hl_arrivals *all) {
    for (arrival *a = all->latest, *before; a; a = before) {
        before = a->before;
        hl_pool_give(&c->pool, a, sizeof *a);
    }
    *all = (hl_arrivals){0};
}

/* A commit is known to have arrived once a later one of its thread has. */
static bool knows_arrivals(const hl_thread *t, const hl_arrivals *all) {
    for (const arrival *a = all->latest; a; a = a->before)
        if (!(a->commit ? hl_knows(t, HL_PRODUCTS, a->thread, a->commit + 1) : hl_knows(t, HL_STEPS, a->thread, a->step)))
            return false;
    return !all->has_copies;
}

/* Whether a wait for the last complete phase could have passed on the one of the same parity before it. */
static bool may_be_stale(const hl_thread *t, hl_mbarrier *m) {
    return phases_known(t, m) + 1 < m->phase && !knows_arrivals(t, arrivals_of(m, m->phase - 2));
}

/* For a wait that passes. */
static void observe(hl_thread *t, const hl_point *p, hl_mbarrier *m) {
    hl_cluster *c = t->cluster;
    m->observed = m->phase;
    if (hl_trace_speaks(t)) hl_trace_step(t->warp, p, t->warp->time, m->time, "phase", (int64_t)m->phase - 1);
    if (!c->checked) return;
    if (p->blocks && may_be_stale(t, m))
        MISUSE(
            m, hl_side_of(t, p), m->arrival, "wait for every phase in turn, and flip the parity each time the slot comes round",
            "has completed phase %u, but this thread never learned that phase %u was over, so a stale phase of the same parity "
            "would let it pass",
            m->phase - 1, m->phase - 2);
    hl_acquire(t, m->completed);
    if (!p->blocks || t->block != m->block) return;
    if (!m->waits) m->waits = hl_pool_take_zeroed(&c->pool, c->run->block_threads * sizeof *m->waits);
    m->waits[t - t->block->threads] = (hl_visit){p, t->knows.own[HL_STEPS]};
}

/* A warp's lanes stay within a phase of each other, so it is enough that one of them is known to have passed its wait. */
static void check_no_wait_is_lost(hl_mbarrier *m, hl_side cause, const hl_clock *clock) {
    const hl_run *run = m->block->cluster->run;
    for (const hl_warp *w = m->block->warps; m->waits && w < m->block->warps + run->block_warps; w++) {
        hl_side late = {0};
        bool passed = false;
        HL_EACH_LANE (lane, w->all) {
            const hl_thread *t = &w->threads[lane];
            hl_visit *wait = &m->waits[t - m->block->threads];
            if (wait->point && !late.point) late = hl_side_of(t, wait->point);
            passed |= wait->point && wait->step <= clock->at[run->first_slot[HL_STEPS] + t->index];
            wait->point = NULL;
        }
        if (late.point && !passed)
            MISUSE(m, late, cause, "check the wait's parity, and have the waiters release the slot before its next phase begins",
                   "can complete phase %u before this wait has run, and the wait would then have lost the phase before it",
                   m->phase);
    }
}

static void complete_if_due(hl_mbarrier *m, hl_side cause) {
    if (m->missing || m->expected != m->delivered) return;
    hl_cluster *c = m->block->cluster;
    if (m->first && !m->first->commit.time)
        MISUSE(m, hl_side_of(m->first->thread, m->first->point), m->first->arrives || !m->expect.point ? cause : m->expect,
               m->first->arrives ? "count this arrival in the init"
                                 : "expect every load's bytes; HAUL_BULK_EXPECT counts them for you",
               "completes phase %u without this copy: it has had its %u arrivals and the %lld bytes that it expects", m->phase,
               m->count, (long long)m->expected);
    if (m->holds.latest)
        MISUSE(m, hl_side_of(&c->threads[m->holds.latest->thread], m->holds.latest->point), m->arrival,
               "issue each load before an arrival of the same thread, or put a barrier between the two",
               "can complete phase %u without this load, which no arrival of that phase is sure to follow", m->phase);
    forget_arrivals(c, &m->holds);
    if (c->checked) {
        hl_clock *clock = hl_tally_open(c, &m->tally);
        clock->at[m->slot] = m->earlier + m->phase + 1;
        check_no_wait_is_lost(m, cause, clock);
        hl_clock_drop(c, m->completed);
        m->completed = hl_clock_keep(clock);
        hl_tally_clear(c, &m->tally);
    }
    m->phase++;
    forget_arrivals(c, arrivals_of(m, m->phase));
    m->missing = m->count;
    m->expected = m->delivered = 0;
    for (hl_thread *t = m->waiters; t; t = t->next_waiter) observe(t, t->warp->at[t->lane], m);
    wake(m);
}

static void count_arrivals(hl_mbarrier *m, hl_side at, uint64_t arrivals) {
    if (arrivals > m->missing) {
        MISUSE(m, at, m->init, "make the init's count equal the arrivals of a phase",
               "gets too many arrivals in phase %u: its init gave a count of %u", m->phase, m->count);
        return;
    }
    m->missing -= (uint32_t)arrivals;
    m->arrival = at;
    complete_if_due(m, at);
}

/* What adds to a phase must know that the last one is over, or it might count towards that one. */
static void enter_phase(const hl_thread *t, const hl_point *p, hl_mbarrier *m, const char *what) {
    m->time = (uint64_t)hl_max((int64_t)m->time, (int64_t)t->warp->time);
    if (!t->cluster->checked || phases_known(t, m) >= m->phase) return;
    const hl_arrivals *last = arrivals_of(m, m->phase - 1);
    if (!last->has_commits || !knows_arrivals(t, last))
        MISUSE(m, hl_side_of(t, p), m->observed < m->phase ? m->init : m->arrival,
               "make the init's count equal the arrivals of a phase, and wait for each phase before the next begins",
               "gets %s for phase %u that no wait puts after phase %u: there are too many for a count of %u, or a wait is "
               "missing or "
               "has a stale parity",
               what, m->phase, m->phase - 1, m->count);
}

static void deliver_first(hl_mbarrier *m);

static bool holds_earlier_commit(const hl_mbarrier *m, const signal *later) {
    for (const signal *s = m->first; s; s = s->next)
        if (s->thread == later->thread && s->commit.time && s->commit.time < later->commit.time) return true;
    return false;
}

/* Several commits of a thread may be on their way to one mbarrier, so only now does this one's phase show. */
static void deliver_commit(hl_mbarrier *m, const signal *s) {
    hl_cluster *c = m->block->cluster;
    for (hl_mbarrier *other = c->mbarriers; other; other = other->next)
        while (holds_earlier_commit(other, s)) deliver_first(other);
    hl_land_jobs(s->thread->block, s->commit.jobs);
    hl_thread then = *s->thread;
    then.knows = s->knew;
    enter_phase(&then, s->point, m, "an arrival");
    if (c->checked) {
        hl_arrivals *all = arrivals_of(m, m->phase);
        arrival *a = hl_pool_take(&c->pool, sizeof *a);
        *a = (arrival){all->latest, then.index, then.knows.own[HL_STEPS], s->point, s->commit.is_empty ? 0 : s->commit.time};
        all->latest = a;
        all->has_commits = true;
        hl_tally_add(&m->tally, &then, &then.knows);
        hl_clock_drop(c, then.knows.clock);
    }
    count_arrivals(m, hl_side_of(&then, s->point), 1);
}

static void deliver(hl_mbarrier *m, const signal *s) {
    if (s->commit.time) {
        deliver_commit(m, s);
        return;
    }
    /* In a trace the copy ends by the later of the two warps' clocks, as the wait for it does. */
    hl_warp *w = m->waiters && m->waiters->warp->time > s->thread->warp->time ? m->waiters->warp : s->thread->warp;
    if (s->arrives) hl_queue_land(s->thread->warp, hl_queue_for(s->thread, HL_COPIES), s->copy.time);
    else hl_land(w, &s->copy);
    m->time = (uint64_t)hl_max((int64_t)m->time, (int64_t)s->thread->warp->time);
    if (s->arrives) {
        count_arrivals(m, hl_side_of(s->thread, s->point), 1);
        return;
    }
    m->delivered += s->copy.bytes;
    complete_if_due(m, hl_side_of(s->thread, s->point));
}

static void deliver_first(hl_mbarrier *m) {
    signal *s = m->first;
    m->first = s->next;
    m->in_flight--;
    deliver(m, s);
    hl_pool_give(&m->block->cluster->pool, s, sizeof *s);
}

/* Lands what signals the mbarrier, until its phase completes. */
static void settle(hl_mbarrier *m) {
    for (uint32_t phase = m->phase; m->first && m->phase == phase;) deliver_first(m);
}

static void send(hl_mbarrier *m, signal s) {
    enum { MAX_IN_FLIGHT = 1 << 14 };
    hl_cluster *c = m->block->cluster;
    arrivals_of(m, m->phase)->has_copies |= !s.commit.time;
    if (c->run->early || s.commit.is_due) {
        deliver(m, &s);
        return;
    }
    signal *kept = hl_pool_take(&c->pool, sizeof *kept);
    *kept = s;
    *(m->first ? &m->last->next : &m->first) = kept;
    m->last = kept;
    if (++m->in_flight > MAX_IN_FLIGHT) settle(m);
}

bool hl_mbarriers_progress(hl_cluster *c) {
    uint32_t before = c->wakings;
    for (hl_mbarrier *m = c->mbarriers; m; m = m->next) {
        if (!m->waiters || !m->first) continue;
        settle(m);
        if (c->wakings != before) return true;
    }
    return false;
}

static void join_phase(hl_thread *t, const hl_point *p, hl_mbarrier *m, const char *what) {
    hl_cluster *c = t->cluster;
    enter_phase(t, p, m, what);
    if (!c->checked) return;
    hl_arrivals *all = arrivals_of(m, m->phase);
    arrival *a = hl_pool_take(&c->pool, sizeof *a);
    *a = (arrival){all->latest, t->index, t->knows.own[HL_STEPS], NULL, 0};
    all->latest = a;
    hl_release(t, &m->tally);
}

static void expect_bytes(hl_thread *t, const hl_point *p, hl_mbarrier *m, uint64_t bytes) {
    m->expect = hl_side_of(t, p);
    m->expected += (int64_t)bytes;
    if (m->expected - m->delivered > MAX_COUNT)
        MISUSE(m, m->expect, m->init, "spread the loads over more phases", "expects %lld bytes at once, and can count only to %d",
               (long long)(m->expected - m->delivered), MAX_COUNT);
}

static hl_mbarrier *use_operand(hl_thread *t, const hl_point *p, uint64_t address) {
    hl_mbarrier *m = use(t, p, hl_block_at(t, p, address), hl_offset_at(address));
    hl_reach_peer(t, p, address);
    return m;
}

/* The phase cannot end before an arrival, so the loads that are known to precede one are in time. */
static void secure_holds(const hl_thread *t, hl_mbarrier *m) {
    for (arrival **link = &m->holds.latest, *hold; (hold = *link);) {
        if (!hl_knows(t, HL_STEPS, hold->thread, hold->step)) {
            link = &hold->before;
            continue;
        }
        *link = hold->before;
        hl_pool_give(&t->cluster->pool, hold, sizeof *hold);
    }
}

static void arrive(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_mbarrier *m = use_operand(t, p, frame[0]);
    if (!m->missing) settle(m);
    frame[p->results] = m->phase;
    secure_holds(t, m);
    join_phase(t, p, m, "an arrival");
    if (hl_trace_speaks(t)) hl_trace_step(t->warp, p, t->warp->time, 0, "phase", m->phase);
    if (p->model->detail == ARRIVAL_WITH_BYTES) expect_bytes(t, p, m, frame[1]);
    count_arrivals(m, hl_side_of(t, p), p->model->detail == COUNTED_ARRIVALS ? frame[1] : 1);
}

static void expect(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_mbarrier *m = use_operand(t, p, frame[0]);
    join_phase(t, p, m, "a count of bytes");
    expect_bytes(t, p, m, frame[1]);
    complete_if_due(m, m->expect);
}

static void arrive_after_copies(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_cluster *c = t->cluster;
    hl_mbarrier *m = use_operand(t, p, frame[0]);
    secure_holds(t, m);
    join_phase(t, p, m, "an arrival");
    uint32_t time = hl_queue_mark(c, hl_queue_for(t, HL_COPIES));
    if (c->checked) hl_tally_open(c, &m->tally)->at[c->run->first_slot[HL_COPIES] + t->index] = time;
    send(m, (signal){.thread = t, .point = p, .copy.time = time, .arrives = true});
}

hl_mbarrier *hl_mbarrier_for_load(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_access *out_access) {
    hl_mbarrier *m = use(t, p, block, address);
    *out_access = access_in_phase(t, p, m, HL_WRITE);
    return m;
}

hl_mbarrier *hl_mbarrier_for_send(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_access *out_access) {
    hl_mbarrier *m = use_until(t, p, block, address, true);
    *out_access = access_in_phase(t, p, m, HL_WRITE);
    return m;
}

static void report_load_at_exit(const hl_mbarrier *m) {
    hl_fault fault = fault_of(m, m->load, (hl_side){0}, "wait for the load's phase before the block that receives it ends");
    fault.kind = HAUL_FINDING_COPY_AT_EXIT;
    hl_report(m->block->cluster, &fault,
              "counts a load that may still be writing to its block's shared memory when the block ends");
}

void hl_mbarrier_hold(hl_mbarrier *m, hl_thread *t, const hl_point *p, uint64_t bytes) {
    expect_bytes(t, p, m, bytes);
    if (!t->cluster->checked) return;
    arrival *hold = hl_pool_take(&t->cluster->pool, sizeof *hold);
    *hold = (arrival){m->holds.latest, t->index, t->knows.own[HL_STEPS], p, 0};
    m->holds.latest = hold;
}

static void add_copy(hl_mbarrier *m, hl_thread *t, const hl_point *p, hl_copy copy) {
    m->load = hl_side_of(t, p);
    m->loaded = m->phase + 1;
    if (!m->block->live) report_load_at_exit(m);
    send(m, (signal){.thread = t, .point = p, .copy = copy});
}

void hl_mbarrier_add_load(hl_mbarrier *m, hl_thread *t, const hl_point *p, hl_copy copy) {
    join_phase(t, p, m, "a load");
    add_copy(m, t, p, copy);
}

void hl_mbarrier_add_send(hl_mbarrier *m, hl_thread *t, const hl_point *p, hl_copy copy) {
    enter_phase(t, p, m, "a send");
    add_copy(m, t, p, copy);
}

static void report_commit_at_exit(const hl_mbarrier *m, hl_side commit) {
    hl_fault fault =
        fault_of(m, commit, (hl_side){0}, "wait for that phase, or for a later commit of the same thread, before the block ends");
    fault.kind = HAUL_FINDING_COPY_AT_EXIT;
    hl_report(m->block->cluster, &fault, "counts a commit that may still be on its way when its block ends");
}

void hl_mbarrier_add_commit(hl_thread *t, const hl_point *p, hl_block *block, uint32_t address, hl_commit commit) {
    hl_mbarrier *m = use(t, p, block, address);
    if (commit.is_empty) hl_visit_peer(t, p, block);
    else if (!block->live) report_commit_at_exit(m, hl_side_of(t, p));
    if (!m->missing) settle(m);
    signal s = {.thread = t, .point = p, .arrives = true, .commit = commit, .knew = t->knows};
    s.knew.own[HL_PRODUCTS] = commit.time;
    hl_clock_keep(s.knew.clock);
    t->knows.own[HL_STEPS]++;
    send(m, s);
}

/* A commit to the mbarrier that none of these threads knows to have arrived, or none. */
static hl_side unseen_commit(hl_mbarrier *m, const hl_thread *threads, uint32_t count) {
    for (const signal *s = m->first; s; s = s->next)
        if (s->commit.time) return hl_side_of(s->thread, s->point);
    for (uint32_t back = 0; back < HL_REMEMBERED_PHASES && m->observed + back <= m->phase; back++) {
        for (const arrival *a = arrivals_of(m, m->phase - back)->latest; a; a = a->before) {
            bool is_known = !a->commit;
            for (uint32_t i = 0; i < count && !is_known; i++)
                is_known = hl_knows(&threads[i], HL_PRODUCTS, a->thread, a->commit + 1);
            if (!is_known) return hl_side_of(&m->block->cluster->threads[a->thread], a->point);
        }
    }
    return (hl_side){0};
}

void hl_mbarriers_exit(hl_block *block) {
    for (hl_mbarrier *m = block->cluster->mbarriers; m; m = m->next) {
        if (m->block != block) continue;
        if (m->loaded > m->observed) report_load_at_exit(m);
        hl_side commit = unseen_commit(m, block->threads, block->cluster->run->block_threads);
        if (commit.point) report_commit_at_exit(m, commit);
    }
}

/* An arrival's state is the number of its phase, so both kinds of wait give a parity. */
static void test(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_mbarrier *m = use(t, p, t->block, (uint32_t)frame[0]);
    bool passes = (m->phase ^ frame[1]) & 1;
    frame[p->results] = passes || p->blocks;
    if (passes) {
        observe(t, p, m);
    } else if (p->blocks) {
        block_on(t, p, m);
    } else {
        settle(m);
        hl_yield(t);
    }
}

static hl_mbarrier *overwrite(hl_thread *t, const hl_point *p, uint32_t address) {
    hl_mbarrier *m = find(t, p, t->block, address);
    if (t->cluster->checked) hl_track_shared(t, t->block, m->buffer, address, 8, hl_access_now(t, p, HL_WRITE));
    if (m->loaded > m->observed)
        MISUSE(m, hl_side_of(t, p), m->load, "wait for the load first", "is overwritten while a load may still signal it");
    hl_side commit = m->valid ? unseen_commit(m, t, 1) : (hl_side){0};
    if (commit.point)
        MISUSE(m, hl_side_of(t, p), commit, "wait for the commit first", "is overwritten while a commit may still arrive on it");
    while (m->first) settle(m);
    m->loaded = m->observed = 0;
    return m;
}

static void init(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_cluster *c = t->cluster;
    hl_mbarrier *m = overwrite(t, p, (uint32_t)frame[0]);
    hl_side at = hl_side_of(t, p);
    if (frame[1] < 1 || frame[1] > MAX_COUNT)
        MISUSE(m, at, (hl_side){0}, "give the number of arrivals that complete a phase",
               "is given a count of %d, outside 1 to %d", (int32_t)frame[1], MAX_COUNT);
    if (m->valid)
        MISUSE(m, at, m->init, "have one thread initialise it once, or run haul_mbarrier_invalidate before the next init",
               "is initialised while it is live");
    /* Those that were waiting for an init go on. Those that were waiting for a phase now wait for the first. */
    if (!m->valid) wake(m);
    m->valid = true;
    m->count = m->missing = (uint32_t)hl_max((int64_t)frame[1], 1);
    m->expected = m->delivered = 0;
    m->earlier += m->phase + (m->init.point != NULL);
    m->phase = m->fence_step = 0;
    m->init = at;
    m->init_step = t->knows.own[HL_STEPS];
    m->expect = m->arrival = (hl_side){0};
    hl_pool_give(&c->pool, m->waits, c->run->block_threads * sizeof *m->waits);
    m->waits = NULL;
    hl_clock_drop(c, m->completed);
    m->completed = NULL;
    for (uint32_t i = 0; i < HL_REMEMBERED_PHASES; i++) forget_arrivals(c, &m->arrivals[i]);
    forget_arrivals(c, &m->holds);
    hl_tally_clear(c, &m->tally);
}

static void invalidate(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_mbarrier *m = overwrite(t, p, (uint32_t)frame[0]);
    if (!m->valid)
        MISUSE(m, hl_side_of(t, p), m->invalidation, "have one thread invalidate it, once after each init",
               "is invalidated while it is not live");
    m->valid = false;
    m->invalidation = hl_side_of(t, p);
}

static void fence_inits(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    for (hl_mbarrier *m = t->cluster->mbarriers; m; m = m->next)
        if (m->valid && m->init.thread == t->index && !m->fence_step) m->fence_step = t->knows.own[HL_STEPS];
}

const hl_model hl_mbarrier_models[] = {
    {"llvm.nvvm.mbarrier.init.shared", .alone = init},
    {"llvm.nvvm.mbarrier.inval.shared", .alone = invalidate},
    {"llvm.nvvm.mbarrier.arrive.shared", .alone = arrive, .detail = ONE_ARRIVAL},
    {"llvm.nvvm.mbarrier.arrive.scope.*", .alone = arrive, .detail = COUNTED_ARRIVALS},
    {"llvm.nvvm.mbarrier.arrive.expect.tx.scope.*", .alone = arrive, .detail = ARRIVAL_WITH_BYTES},
    {"llvm.nvvm.mbarrier.expect.tx.scope.*", .alone = expect},
    {"llvm.nvvm.mbarrier.test.wait.shared", .alone = test},
    {"llvm.nvvm.mbarrier.test.wait.scope.*", .alone = test},
    {"llvm.nvvm.mbarrier.test.wait.parity.scope.*", .alone = test},
    {"llvm.nvvm.mbarrier.try.wait.scope.*", .alone = test},
    {"llvm.nvvm.mbarrier.try.wait.tl.scope.*", .alone = test},
    {"llvm.nvvm.mbarrier.try.wait.parity.scope.*", .alone = test},
    {"llvm.nvvm.mbarrier.try.wait.parity.tl.scope.*", .alone = test},
    {"llvm.nvvm.cp.async.mbarrier.arrive.noinc.shared", .alone = arrive_after_copies, .flags = HL_MODEL_COPIES},
    {"llvm.nvvm.fence.mbarrier_init.release.cluster", .alone = fence_inits},
    {0},
};
