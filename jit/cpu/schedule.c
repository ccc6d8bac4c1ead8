/* Takes a cluster's threads in turn. A thread runs until it must meet others, and then switches straight to the next one.
 *
 * Fibers do not reconverge, so a warp puts them together again: once none of its lanes can run, those at the lowest position go
 * on together. That is how a wave runs on AMD, where it decides which lanes share an instruction.
 *
 * A thread gets its fiber when it first runs. If the one before it has just ended, it takes that one's, and its empty lists of
 * copies. So threads that never stop cost no switch, and share memory that is in the cache. */
#include "cpu/findings.h"

enum { SLICE_TRIPS = 256, RANDOM_SLICE_TRIPS = 8 };

uint64_t hl_mix(uint64_t *state) {
    uint64_t bits = *state = *state * 0xd1342543de82ef95 + 1;
    bits = (bits ^ bits >> 32) * 0xdaba0b6eb09322e3;
    return bits ^ bits >> 32;
}

static bool is_random(const hl_cluster *c) { return c->run->options.seed > 1; }

uint64_t hl_first_group(const hl_warp *w, uint32_t position) {
    const hl_point *first = NULL;
    uint64_t lanes = 0;
    if (w->common) return w->common->position >= position ? w->parked : 0;
    HL_EACH_LANE (lane, w->parked) {
        const hl_point *p = w->at[lane];
        if (p == first) lanes |= hl_bit(lane);
        else if (p->position >= position && (!first || p->position < first->position)) first = p, lanes = hl_bit(lane);
    }
    return lanes;
}

uint64_t hl_with_partners(const hl_warp *w, uint64_t lanes) {
    const hl_model *model = w->at[hl_lowest(lanes)]->model;
    if (model->flags & HL_MODEL_UNALIGNED)
        HL_EACH_LANE (lane, w->parked) lanes |= w->at[lane]->model == model ? hl_bit(lane) : 0;
    return lanes;
}

void hl_run_together(hl_warp *w, uint64_t lanes) {
    const hl_point *p = w->at[hl_lowest(lanes)];
    w->parked &= ~lanes;
    w->ready |= lanes;
    p->model->together(w, p, lanes);
    while ((p = p->then)) {
        w->at[hl_lowest(lanes)] = p;
        w->frame_offset = p->frame_offset;
        if (hl_lanes_needed(w, p, lanes) & ~lanes) hl_report_divergence(w, lanes);
        p->model->together(w, p, lanes);
    }
    w->frame_offset = 0;
}

uint64_t hl_lanes_needed(const hl_warp *w, const hl_point *p, uint64_t lanes) {
    uint32_t flags = p->model->flags, first = hl_lowest(lanes);
    if (flags & (HL_MODEL_MASKED | HL_MODEL_MASKED_SECOND))
        return (hl_frame_of(w, first)[flags & HL_MODEL_MASKED ? 0 : 1] & w->all) | hl_bit(first);
    return flags & HL_MODEL_WHOLE_WARP || p->whole_warp ? w->all : lanes;
}

/* Lets one group of parked lanes go on, if one can. NVIDIA's lanes wait for those that they name, and AMD's for nobody. */
static bool release_group(hl_warp *w, bool lockstep) {
    uint32_t position = 0;
    for (uint64_t lanes; (lanes = hl_first_group(w, position));) {
        const hl_point *p = w->at[hl_lowest(lanes)];
        lanes = hl_with_partners(w, lanes);
        uint64_t needed = hl_lanes_needed(w, p, lanes);
        if (needed & ~lanes && !lockstep) {
            position = p->position + 1;
            continue;
        }
        if (needed & ~lanes) hl_report_divergence(w, lanes);
        hl_run_together(w, lanes & needed);
        return true;
    }
    return false;
}

/* A lane that waits for an mbarrier holds up all of a wave. */
static bool can_run(hl_cluster *c, hl_warp *w) {
    if (!w->ready && w->blocked && c->run->lockstep) return false;
    while (!w->ready)
        if (!w->parked || w->yielded & ~w->polling || !release_group(w, c->run->lockstep)) return false;
    return true;
}

/* A random schedule keeps an order of precedence for a while, so that some warps get far ahead of others. */
static void swap_precedence(hl_cluster *c, uint32_t a) {
    uint32_t b = (uint32_t)(hl_mix(&c->random) % c->warp_count), warp = c->warp_order[a];
    c->warp_order[a] = c->warp_order[b];
    c->warp_order[b] = warp;
}

static bool wake_yielded(hl_cluster *c) {
    uint64_t any = 0;
    for (hl_warp *w = c->warps; w < c->warps + c->warp_count; w++) {
        any |= w->yielded;
        w->ready |= w->yielded;
        w->yielded = w->polling = 0;
    }
    return any != 0;
}

static hl_warp *choose_warp(hl_cluster *c) {
    if (is_random(c) && hl_mix(&c->random) % 4 == 0) swap_precedence(c, 0);
    for (;;) {
        /* A warp that opens a barrier clears this, since warps earlier in the order may then be ready. */
        c->warp = c->warps;
        for (uint32_t i = 0; c->warp && i < c->warp_count; i++)
            if (can_run(c, &c->warps[c->warp_order[i]]) && c->warp) return &c->warps[c->warp_order[i]];
        if (!c->warp) continue;
        bool landed = hl_mbarriers_progress(c);
        if (!landed) hl_watch_round(c);
        if (!wake_yielded(c) && !landed) hl_stall(c);
    }
}

static hl_thread *take_lane(hl_warp *w, uint32_t lane) {
    w->ready &= ~hl_bit(lane);
    return &w->threads[lane];
}

static HL_IN_FULL hl_thread *choose_thread(hl_cluster *c) {
    hl_warp *w = c->warp;
    if (!w || !can_run(c, w) || !c->warp) w = choose_warp(c);
    c->warp = w;
    uint64_t seed = c->run->options.seed, ready = w->ready;
    if (seed > 1) {
        uint64_t later = ready & ~(hl_bit((uint32_t)hl_mix(&c->random) % HL_MAX_WARP) - 1);
        ready = later ? later : ready;
    }
    return take_lane(w, seed == 1 ? 63 - (uint32_t)__builtin_clzll(ready) : hl_lowest(ready));
}

static hl_thread *next_thread(hl_cluster *c) {
    hl_warp *w = c->warp;
    return w && w->ready && !c->run->options.seed ? take_lane(w, hl_lowest(w->ready)) : choose_thread(c);
}

static void run_threads(void *argument);

static hl_fiber *fiber_of(hl_thread *t) {
    if (!t->fiber.stack) hl_fiber_prepare(&t->fiber, t->cluster->stacks, t->index, run_threads, t);
    return &t->fiber;
}

HL_IN_FULL void hl_suspend(hl_thread *t) {
    hl_cluster *c = t->cluster;
    hl_thread *next = c->current = next_thread(c);
    if (next != t) hl_fiber_switch(&t->fiber, fiber_of(next));
}

static HL_IN_FULL void start_next(hl_thread *t, hl_thread *next) { hl_fiber_switch(&t->fiber, fiber_of(next)); }

/* Most switches are from here to the next lane, so that case saves no registers and leaves nothing on the stack. It only tests
 * the masks, and does not compute the lane from them, so the processor can go on before it has loaded them. */
void hl_meet(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_warp *w = t->warp;
    uint32_t lane = t->lane;
    uint64_t ready = w->ready;
    if (w->common != p) w->common = w->parked ? NULL : p;
    w->at[lane] = p;
    w->frames[lane] = frame;
    w->parked |= hl_bit(lane);
    hl_thread *next = t + 1;
    if (!ready || hl_lowest(ready) != lane + 1 || t->run->options.seed) {
        hl_suspend(t);
        return;
    }
    w->ready = ready & (ready - 1);
    t->cluster->current = next;
    if (!next->fiber.stack) {
        start_next(t, next);
        return;
    }
    hl_fiber_jump(&t->fiber, &next->fiber);
}

static void step_aside(hl_thread *t) {
    t->warp->yielded |= hl_bit(t->lane);
    hl_suspend(t);
}

void hl_yield(hl_thread *t) {
    if (!t->cluster->run->lockstep) t->warp->polling |= hl_bit(t->lane);
    step_aside(t);
}

void hl_cluster_pause(hl_cluster *c) {
    c->paused = true;
    hl_fiber_switch(&c->current->fiber, &c->home);
}

void hl_cluster_stop(hl_cluster *c) {
    /* Between two threads, `current` is still the one whose stack this is. */
    hl_fiber_switch(&c->current->fiber, &c->home);
    __builtin_unreachable();
}

static uint32_t fresh_slice(hl_cluster *c) {
    if (!is_random(c)) return SLICE_TRIPS;
    uint64_t bits = hl_mix(&c->random);
    return bits & 1 ? SLICE_TRIPS : 1 + (uint32_t)(bits >> 1) % RANDOM_SLICE_TRIPS;
}

static _Noreturn void run_away(hl_thread *t, const hl_point *p) {
    hl_run *run = t->cluster->run;
    if (t->cluster->watch.has_waited && hl_is_sample(run)) hl_waits_outside_sample(t->cluster);
    /* The other blocks would most likely do the same, and take as long. */
    atomic_store(&run->stopped, true);
    hl_fault fault = {.kind = HAUL_FINDING_STEP_LIMIT,
                      .at = hl_side_of(t, p),
                      .mend =
                          "check the loop's bounds, and that it waits for other threads only by atomics; if it is meant to be "
                          "this long, raise step_limit"};
    bool crowds_out = t->cluster->watch.has_waited && hl_unstarted(run);
    if (crowds_out) fault.mend = hl_wait_for_started;
    HL_FAIL(t->cluster, &fault, "this loop is still running after the block's threads have made %llu trips between them%s",
            (unsigned long long)run->options.step_limit, crowds_out ? "; it may be waiting for a block that cannot start" : "");
}

static bool meets_at(const hl_run *run, const hl_point *loop) {
    return (loop->meets && run->lockstep) || (loop->banks && run->counts_banks);
}

static HL_IN_FULL void on_loop(hl_thread *t, const hl_point *p, uint64_t *frame) {
    const hl_run *run = t->run;
    if (hl_is_stopped(run)) hl_cluster_stop(t->cluster);
    if (t->block->steps_left-- == 0) run_away(t, p);
    if (++t->block->trips == HL_TRIPS_A_LOT) {
        t->block->trips = 0;
        hl_add_progress(run, HAUL_PROGRESS_TRIPS, HL_TRIPS_A_LOT);
    }
    if (--t->slice == 0) {
        t->slice = fresh_slice(t->cluster);
        step_aside(t);
    }
    if (meets_at(run, p)) hl_meet(t, p, frame);
}

void hl_on_loop(hl_thread *t, const hl_point *p, uint64_t *frame) {
    hl_block *block = t->block;
    if (!block->steps_left || block->trips == HL_TRIPS_A_LOT - 1 || t->slice == 1 || hl_is_stopped(t->run)) {
        on_loop(t, p, frame);
        return;
    }
    block->steps_left--;
    block->trips++;
    t->slice--;
    if (meets_at(t->run, p)) hl_meet(t, p, frame);
}

/* A new step, so that the checker can tell this trip's accesses from the last one's. */
static void begin_trip(hl_warp *w, const hl_point *p, uint64_t lanes) {
    (void)p;
    if (w->block->cluster->checked)
        HL_EACH_LANE (lane, lanes) w->threads[lane].knows.own[HL_STEPS]++;
}

const hl_model hl_loop_model = {.together = begin_trip};

static void end_block(hl_block *block) {
    const hl_run *run = block->cluster->run;
    hl_mbarriers_exit(block);
    hl_cells_exit(block);
    for (uint32_t i = 0; run->code->flags & HL_MODEL_STORES && i < run->block_threads; i++)
        hl_queue_land(block->threads[i].warp, &block->threads[i].stores, UINT32_MAX);
    for (uint32_t i = 0; i < run->block_warps; i++) hl_queue_land(&block->warps[i], &block->warps[i].stores, UINT32_MAX);
    hl_peers_exit(block);
}

static void run_thread(hl_thread *t) {
    hl_cluster *c = t->cluster;
    t->slice = fresh_slice(c);
    c->entry(t, t->run->dispatch->native.params);
    if (t->last_store) hl_bulk_exit(t);
    if (t->maps) hl_made_maps_exit(t);
    t->warp->exited |= hl_bit(t->lane);
    if (--t->block->live == 0) end_block(t->block);
    if (--c->live == 0) hl_cluster_stop(c);
}

static void run_threads(void *argument) {
    for (hl_thread *t = argument, *next;; t = next) {
        run_thread(t);
        next = t->cluster->current = next_thread(t->cluster);
        if (next->fiber.stack) hl_fiber_jump(&t->fiber, &next->fiber);
        next->fiber = t->fiber;
        t->fiber = (hl_fiber){0};
        if (t->pieces.oldest != t->pieces.next) continue;
        next->pieces = (hl_pieces){t->pieces.start, t->pieces.start, t->pieces.start, t->pieces.end};
        if (t->copies.count) continue;
        next->copies.copies = t->copies.copies;
        next->copies.capacity = t->copies.capacity;
    }
}

void hl_cluster_begin(hl_cluster *c) {
    const hl_run *run = c->run;
    c->random = run->options.seed ^ c->number << 32;
    for (uint32_t i = 0; i < c->warp_count; i++) c->warp_order[i] = run->options.seed == 1 ? c->warp_count - 1 - i : i;
    for (uint32_t i = 0; is_random(c) && i < c->warp_count; i++) swap_precedence(c, i);
    hl_fiber_adopt(&c->home);
    c->current = next_thread(c);
}

void hl_cluster_run(hl_cluster *c) {
    c->paused = false;
    hl_fiber_switch(&c->home, fiber_of(c->current));
}

void hl_cluster_end(hl_cluster *c) {
    for (uint32_t i = 0; i < c->run->cluster_threads; i++) hl_fiber_abandon(&c->threads[i].fiber);
}
