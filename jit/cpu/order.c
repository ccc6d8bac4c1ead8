/* Vector clocks that threads share, and the tree of those that other clusters released. */
#include "cpu/machine.h"

#include <string.h>

static size_t clock_bytes(const hl_cluster *c) { return sizeof(hl_clock) + c->run->slots * sizeof(uint32_t); }

/* The run rounds its slots up to a whole number of these. Times stay below 2^31. */
typedef int32_t times __attribute__((vector_size(HL_SLOT_UNIT * sizeof(int32_t)), aligned(4), may_alias));

/* Returns 1 if `a` has a later time than `b` somewhere, and 2 if `b` has. `to` may be either. */
static int join_times(uint32_t *to, const uint32_t *a, const uint32_t *b, uint32_t slots) {
    times a_later = {0}, b_later = {0};
    for (uint32_t i = 0; i < slots; i += HL_SLOT_UNIT) {
        times x = *(const times *)(a + i), y = *(const times *)(b + i), greater = x > y;
        a_later |= greater;
        b_later |= y > x;
        *(times *)(to + i) = (x & greater) | (y & ~greater);
    }
    int later = 0;
    for (int i = 0; i < HL_SLOT_UNIT; i++) later |= (a_later[i] & 1) | (b_later[i] & 2);
    return later;
}

static hl_clock *blank_clock(hl_cluster *c, const hl_past *past) {
    hl_clock *clock = hl_pool_take(&c->pool, clock_bytes(c));
    *clock = (hl_clock){.id = ++c->clocks.last_id, .past = past, .references = 1};
    return clock;
}

static hl_clock *copy_clock(hl_cluster *c, const hl_clock *from) {
    hl_clock *clock = blank_clock(c, from->past);
    memcpy(clock->at, from->at, c->run->slots * sizeof *clock->at);
    return clock;
}

hl_clock *hl_clock_create(hl_cluster *c) {
    hl_clock *clock = blank_clock(c, NULL);
    memset(clock->at, 0, c->run->slots * sizeof *clock->at);
    return clock;
}

hl_clock *hl_clock_keep(hl_clock *clock) {
    if (clock) clock->references++;
    return clock;
}

void hl_clock_drop(hl_cluster *c, hl_clock *clock) {
    if (clock && --clock->references == 0) hl_pool_give(&c->pool, clock, clock_bytes(c));
}

/* Threads that share a clock ask the same question one after another, and must get the same clock back to go on sharing. */
static hl_join_memo *memo_for(hl_cluster *c, uint64_t first, uint64_t second) {
    hl_join_memo *memo = &c->clocks.memos[(first * 5 + second) % HL_JOIN_MEMOS];
    if (memo->first == first && memo->second == second) return memo;
    hl_clock_drop(c, memo->result);
    *memo = (hl_join_memo){first, second, NULL};
    return memo;
}

hl_clock *hl_clock_join(hl_cluster *c, hl_clock *a, hl_clock *b) {
    if (!a || !b || a == b) return hl_clock_keep(a ? a : b);
    hl_join_memo *memo = memo_for(c, a->id, b->id);
    if (memo->result) return hl_clock_keep(memo->result);
    hl_clock *both = blank_clock(c, hl_past_join(c, a->past, b->past));
    int later = join_times(both->at, a->at, b->at, c->run->slots);
    hl_clock *same = !(later & 1) && both->past == b->past ? b : !(later & 2) && both->past == a->past ? a : NULL;
    if (same) hl_clock_drop(c, both);
    memo->result = same ? hl_clock_keep(same) : both;
    return hl_clock_keep(memo->result);
}

hl_clock *hl_tally_open(hl_cluster *c, hl_tally *tally) {
    hl_clock *clock = tally->clock;
    if (!clock) return tally->clock = hl_clock_create(c);
    if (clock->references == 1) {
        clock->id = ++c->clocks.last_id;
        return clock;
    }
    tally->clock = copy_clock(c, clock);
    clock->references--;
    return tally->clock;
}

static void add_own_times(hl_clock *clock, const hl_thread *t, const hl_knowledge *knowledge) {
    const hl_run *run = t->run;
    uint32_t *at = clock->at + t->index;
    for (const hl_timeline *timeline = run->timelines, *end = timeline + run->timeline_count; timeline < end; timeline++) {
        uint32_t *time = &at[run->first_slot[*timeline]], own = knowledge->own[*timeline];
        *time = own > *time ? own : *time;
    }
}

void hl_tally_add(hl_tally *tally, const hl_thread *t, const hl_knowledge *knowledge) {
    hl_cluster *c = t->cluster;
    const hl_run *run = c->run;
    hl_clock *known = knowledge->clock;
    bool news = tally->clock && tally->last_added != known->id;
    if (!tally->clock) tally->clock = hl_clock_keep(known);
    tally->last_added = known->id;
    hl_clock *clock = hl_tally_open(c, tally);
    if (news) {
        join_times(clock->at, clock->at, known->at, run->slots);
        clock->past = hl_past_join(c, clock->past, known->past);
    }
    add_own_times(clock, t, knowledge);
}

void hl_tally_clear(hl_cluster *c, hl_tally *tally) {
    hl_clock_drop(c, tally->clock);
    *tally = (hl_tally){0};
}

void hl_release(hl_thread *t, hl_tally *tally) {
    hl_tally_add(tally, t, &t->knows);
    t->knows.own[HL_STEPS]++;
}

static void learn(hl_thread *t, hl_clock *clock) {
    hl_clock_drop(t->cluster, t->knows.clock);
    t->knows.clock = clock;
}

void hl_acquire(hl_thread *t, hl_clock *clock) { learn(t, hl_clock_join(t->cluster, t->knows.clock, clock)); }

void hl_release_lanes(hl_warp *w, uint64_t lanes, hl_tally *tally) {
    const hl_clock *added = NULL;
    HL_EACH_LANE (lane, w->block->cluster->checked ? lanes : 0) {
        hl_thread *t = &w->threads[lane];
        if (tally->clock && t->knows.clock == added) add_own_times(tally->clock, t, &t->knows);
        else hl_tally_add(tally, t, &t->knows);
        added = t->knows.clock;
        t->knows.own[HL_STEPS]++;
    }
}

void hl_acquire_lanes(hl_warp *w, uint64_t lanes, hl_clock *clock) {
    hl_clock *before = NULL, *after = NULL;
    HL_EACH_LANE (lane, w->block->cluster->checked ? lanes : 0) {
        hl_thread *t = &w->threads[lane];
        after = t->knows.clock == before ? hl_clock_keep(after) : hl_clock_join(t->cluster, t->knows.clock, clock);
        before = t->knows.clock;
        learn(t, after);
    }
}

void hl_order_lanes(hl_warp *w, uint64_t lanes) {
    hl_cluster *c = w->block->cluster;
    if (!c->checked) return;
    hl_tally tally = {0};
    hl_release_lanes(w, lanes, &tally);
    HL_EACH_LANE (lane, lanes) learn(&w->threads[lane], hl_clock_keep(tally.clock));
    hl_tally_clear(c, &tally);
}

/* What the thread knows of others' accesses is fenced too, since its fence then lies between those and whatever follows. */
static void fence_what_is_known(hl_thread *t, bool whole_cluster) {
    hl_cluster *c = t->cluster;
    const hl_run *run = c->run;
    size_t first = whole_cluster ? 0 : t->block->threads->index;
    size_t bytes = (whole_cluster ? run->cluster_threads : run->block_threads) * sizeof(uint32_t);
    hl_join_memo *memo = memo_for(c, t->knows.clock->id, whole_cluster ? 0 : ~(uint64_t)first); /* no clock has such an id */
    if (!memo->result) {
        memo->result = copy_clock(c, t->knows.clock);
        uint32_t *at = memo->result->at + first;
        memcpy(at + run->first_slot[HL_FENCED_STEPS], at + run->first_slot[HL_STEPS], bytes);
        if (run->code->flags & HL_MODEL_COPIES)
            memcpy(at + run->first_slot[HL_FENCED_COPIES], at + run->first_slot[HL_COPIES], bytes);
        uint32_t *phases =
            memo->result->at + run->first_slot[HL_PHASES] + (whole_cluster ? 0 : t->block->rank * run->block_mbarriers);
        if (run->fenced_phases)
            memcpy(phases + run->fenced_phases, phases,
                   (whole_cluster ? run->fenced_phases : run->block_mbarriers) * sizeof *phases);
    }
    learn(t, hl_clock_keep(memo->result));
}

void hl_fence_proxy(hl_thread *t, bool whole_cluster) {
    uint32_t *own = t->knows.own;
    own[HL_FENCED_STEPS] = own[HL_STEPS]++;
    own[HL_FENCED_COPIES] = own[HL_COPIES];
    fence_what_is_known(t, whole_cluster);
}

/* The past. A join copies only where two trees differ, so a chain of n clusters that pass a flag along costs n log n. */

enum { FAN_BITS = 2, FAN = 1 << FAN_BITS };

/* The children of the lowest nodes are arrays of times. */
struct hl_past {
    const void *children[FAN];
};

static uint32_t height_of(const hl_run *run) {
    uint32_t height = 1;
    while (height * FAN_BITS < 32 && (run->grid_clusters - 1) >> height * FAN_BITS) height++;
    return height;
}

static uint32_t child_for(uint64_t cluster, uint32_t height) { return cluster >> (height - 1) * FAN_BITS & (FAN - 1); }

static const void *join_trees(hl_cluster *c, const void *a, const void *b, uint32_t height) {
    if (!a || !b || a == b) return a ? a : b;
    if (height == 0) {
        size_t bytes = c->run->slots * sizeof(uint32_t);
        uint32_t *both = hl_pool_take(&c->worker->lasting, bytes);
        int later = join_times(both, a, b, c->run->slots);
        if (later == 3) return both;
        hl_pool_give(&c->worker->lasting, both, bytes);
        return later == 1 ? a : b;
    }
    hl_past both;
    for (uint32_t i = 0; i < FAN; i++)
        both.children[i] = join_trees(c, ((const hl_past *)a)->children[i], ((const hl_past *)b)->children[i], height - 1);
    if (memcmp(&both, b, sizeof both) == 0) return b;
    if (memcmp(&both, a, sizeof both) == 0) return a;
    return memcpy(hl_pool_take(&c->worker->lasting, sizeof both), &both, sizeof both);
}

const hl_past *hl_past_join(hl_cluster *c, const hl_past *a, const hl_past *b) {
    return a == b ? a : join_trees(c, a, b, height_of(c->run));
}

/* The times that one cluster has put into pasts, the latest first. What a past knows of it is a join of some of these. */
typedef struct release {
    const struct release *next;
    const uint32_t *known;
} release;

typedef struct releases {
    const release *latest;
    uint64_t count;
} releases;

enum { MAX_RELEASES_SEARCHED = 64 };

static void remember_release(hl_cluster *c, const uint32_t *known) {
    hl_worker *w = c->worker;
    releases *all = hl_map_find(&w->releases, c->number + 1);
    if (!all) hl_map_add(&w->releases, &w->lasting, c->number + 1, all = hl_pool_take_zeroed(&w->lasting, sizeof *all));
    if (++all->count > MAX_RELEASES_SEARCHED) return;
    release *latest = hl_pool_take(&w->lasting, sizeof *latest);
    *latest = (release){all->latest, known};
    all->latest = latest;
}

/* Whether some release of the access's cluster may hold it, and not `without`, which may be NULL. */
static bool may_be_released(const hl_cluster *c, const hl_access *access, const hl_access *without) {
    const releases *all = hl_map_find(&c->worker->releases, access->cluster + (uint64_t)1);
    if (all && all->count > MAX_RELEASES_SEARCHED) return true;
    for (const release *r = all ? all->latest : NULL; r; r = r->next)
        if (access->time <= r->known[access->slot] && !(without && without->time <= r->known[without->slot])) return true;
    return false;
}

bool hl_is_never_released(const hl_cluster *c, const hl_access *access) { return !may_be_released(c, access, NULL); }
bool hl_is_released_with(const hl_cluster *c, const hl_access *access, const hl_access *with) {
    return !may_be_released(c, with, access);
}

const hl_past *hl_past_add(hl_cluster *c, const hl_past *past, const hl_clock *clock) {
    size_t bytes = c->run->slots * sizeof *clock->at;
    const void *tree = memcpy(hl_pool_take(&c->worker->lasting, bytes), clock->at, bytes);
    remember_release(c, tree);
    for (uint32_t height = 1; height <= height_of(c->run); height++) {
        hl_past *node = hl_pool_take_zeroed(&c->worker->lasting, sizeof *node);
        node->children[child_for(c->number, height)] = tree;
        tree = node;
    }
    return hl_past_join(c, hl_past_join(c, past, clock->past), tree);
}

/* NULL if nothing is known of that cluster. */
static const uint32_t *times_in(const hl_run *run, const hl_past *past, uint64_t cluster) {
    const void *tree = past;
    for (uint32_t height = height_of(run); tree && height > 0; height--)
        tree = ((const hl_past *)tree)->children[child_for(cluster, height)];
    return tree;
}

bool hl_past_holds(const hl_cluster *c, const hl_past *past, const hl_access *access) {
    const uint32_t *known = times_in(c->run, past, access->cluster);
    return known && access->time <= known[access->slot];
}

hl_clock *hl_clock_of_past(hl_cluster *c, const hl_past *past) {
    hl_clock *clock = hl_clock_create(c);
    clock->past = past;
    /* What a cluster released before it paused may come back to it through others. */
    const uint32_t *own = times_in(c->run, past, c->number);
    if (own) memcpy(clock->at, own, c->run->slots * sizeof *own);
    return clock;
}
