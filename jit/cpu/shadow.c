/* The shadow of memory: for each cell, the last ordinary or asynchronous write, and the reads and atomics since.
 *
 * Cells are as large as the accesses allow. A page starts with those of its first access, up to 16 bytes, and splits them when a
 * finer one comes, so a kernel of vector accesses pays for one cell each. */
#include "cpu/findings.h"
#include "cpu/previous.h"

#include <string.h>

enum { FIRST_CROWD = 3 };
/* A crowd keeps so many accesses of other clusters even where fewer would find every race, so that more of their lines are named.
 */
enum { KEPT_FOR_THEIR_LINES = 8 };
/* With a bit for each kind of access: an atomic whose scope leaves out some who can reach its memory. */
enum { NARROW_ATOMIC = 1 << 4 };
/* The kinds of one access are a number below this. */
enum { KINDS_BITS = NARROW_ATOMIC + (1 << HL_ATOMIC_WRITE) + 1 };

typedef hl_crowd crowd;
typedef hl_shadow_cell cell;

/* One access on its way over its cells. */
typedef struct visit {
    hl_clash clash;
    hl_cluster *c;
    hl_pool *pool;
    uint32_t kinds, conflicting;
    uint32_t reported; /* the last point that it clashed with, plus one, so that a wide access counts once */
    bool reads, found_unwritten;
} visit;

hl_access hl_access_queued(const hl_thread *t, const hl_point *p, hl_access_kind kind, hl_timeline timeline, uint32_t time) {
    return (hl_access){.time = time,
                       .thread = (uint16_t)t->index,
                       .slot = (uint16_t)(t->run->first_slot[timeline] + t->index),
                       .point = p->index,
                       .kind = kind,
                       .timeline = timeline,
                       .issued = t->knows.own[HL_STEPS]};
}

hl_access hl_access_now(const hl_thread *t, const hl_point *p, hl_access_kind kind) {
    hl_access access = hl_access_queued(t, p, kind, HL_STEPS, t->knows.own[HL_STEPS]);
    const hl_copy_queue *queue = t->run->lockstep ? &t->warp->copies : &t->copies;
    access.copies = queue->latest > queue->closed ? queue->latest : queue->closed;
    return access;
}

static const hl_point *point_of(const visit *v, const hl_access *access) { return v->c->run->code->points.items[access->point]; }
static bool is_atomic(const hl_access *access) { return access->kind >= HL_ATOMIC_READ; }
static bool is_foreign(const visit *v, const hl_access *access) {
    return v->clash.global && access->cluster != v->clash.later.cluster;
}

static uint32_t kinds_of(const visit *v, const hl_access *access) {
    hl_reach widest = v->clash.global ? HL_REACH_DEVICE : v->c->run->code->has_peers ? HL_REACH_CLUSTER : HL_REACH_BLOCK;
    bool narrow = is_atomic(access) && point_of(v, access)->reach < widest;
    return 1U << access->kind | (narrow ? NARROW_ATOMIC : 0);
}

static bool happened(const visit *v, const hl_access *earlier) {
    const hl_thread *t = v->clash.thread;
    if (is_foreign(v, earlier)) return hl_past_holds(v->c, t->knows.clock->past, earlier);
    if (earlier->thread == t->index && earlier->timeline != HL_PHASES && earlier->time <= t->knows.own[earlier->timeline])
        return true;
    return earlier->time <= t->knows.clock->at[earlier->slot];
}

/* Whether the asynchronous proxy sees an access that has happened. Between clusters nobody keeps track. */
static bool is_fenced(const visit *v, const hl_access *earlier) {
    if (earlier->async_proxy || is_foreign(v, earlier)) return true;
    if (earlier->timeline == HL_PHASES)
        return earlier->time <= v->clash.thread->knows.clock->at[earlier->slot + v->c->run->fenced_phases];
    return hl_knows(v->clash.thread, earlier->timeline == HL_STEPS ? HL_FENCED_STEPS : HL_FENCED_COPIES, earlier->thread,
                    earlier->time);
}

/* A wave's copy follows its earlier copies, and all that the wave ran before it, even in lanes that sit the copy out. Such a lane
 * has run on ahead of the wave, so of its latest step only what lies before the copy counts. */
static bool precedes_in_wave(const visit *v, const hl_access *earlier) {
    const hl_access *later = &v->clash.later;
    bool copies = later->timeline != HL_STEPS || point_of(v, later)->carries;
    if (!v->c->run->lockstep || !copies || is_foreign(v, earlier)) return false;
    const hl_thread *other = &v->c->threads[earlier->thread];
    if (other->warp != v->clash.thread->warp) return false;
    if (earlier->timeline != HL_STEPS) return earlier->timeline == later->timeline && earlier->time < later->time;
    return earlier->time < other->knows.own[HL_STEPS] || point_of(v, earlier)->position < point_of(v, later)->position;
}

static bool conflicts(const visit *v, const hl_access *earlier) {
    const hl_access *later = &v->clash.later;
    if (!((earlier->kind | later->kind) & HL_WRITE)) return false;
    if (!is_atomic(earlier) || !is_atomic(later)) return true;
    bool same_block = v->c->threads[earlier->thread].block == v->clash.thread->block;
    hl_reach needed = is_foreign(v, earlier) ? HL_REACH_DEVICE : same_block ? HL_REACH_BLOCK : HL_REACH_CLUSTER;
    return point_of(v, earlier)->reach < needed || point_of(v, later)->reach < needed;
}

static void report(visit *v, const hl_access *earlier, bool ordered) {
    if (v->reported == earlier->point + 1U || (!ordered && precedes_in_wave(v, earlier))) return;
    v->reported = earlier->point + 1U;
    v->clash.earlier = *earlier;
    if (ordered) hl_report_unfenced(&v->clash);
    else hl_report_race(&v->clash);
}

static inline void check(visit *v, const hl_access *earlier) {
    bool ordered = happened(v, earlier);
    if (!ordered || (v->clash.later.async_proxy && !is_fenced(v, earlier))) report(v, earlier, ordered);
}

/* Whether anything that would clash with `earlier` from now on clashes with the visit's access too. */
static bool supersedes(const visit *v, const hl_access *earlier) {
    const hl_access *later = &v->clash.later;
    if (kinds_of(v, earlier) != v->kinds) return false;
    if (earlier->slot == later->slot && !is_foreign(v, earlier)) return true;
    return happened(v, earlier) && (!(v->c->run->code->flags & HL_MODEL_ASYNC_PROXY) || is_fenced(v, earlier));
}

static crowd *copy_crowd(hl_pool *pool, const crowd *from, uint32_t capacity) {
    crowd *all = memcpy(hl_pool_take(pool, hl_crowd_bytes(capacity)), from, hl_crowd_bytes(from->count));
    all->capacity = capacity;
    return all;
}

/* What a thinning has kept so far, on its way from the latest access to the earliest. */
typedef struct sieve {
    uint64_t round;
    uint32_t foreign;                       /* the accesses of other clusters that it has passed */
    uint64_t unreleased;                    /* a bit for the kinds of each that nothing can come to know of */
    hl_access last[2][HL_ATOMIC_WRITE + 1]; /* of clusters that have ended, by narrowness and kind */
    /* Of the run of one cluster's accesses that it is in: */
    uint32_t cluster;
    hl_cluster *resident; /* NULL if that has ended */
    uint64_t run;
} sieve;

static bool is_latest_of_slot(uint64_t *seen, uint64_t round, uint32_t kinds) {
    /* The round's number, above a bit for each kind that the slot has shown in it. */
    if (*seen >> KINDS_BITS != round) *seen = round << KINDS_BITS;
    bool latest = !(*seen & hl_bit(kinds));
    *seen |= hl_bit(kinds);
    return latest;
}

static void enter_run(sieve *s, hl_worker *w, uint32_t cluster) {
    s->cluster = cluster;
    s->run = ++w->rounds;
    s->resident = NULL;
    for (uint32_t i = 0; i < w->residents; i++)
        if (w->seats[i]->number == cluster) s->resident = w->seats[i];
}

/* False if whatever would race with the access races with one that has been kept. */
static bool matters(const visit *v, sieve *s, const hl_access *access, uint32_t kinds) {
    hl_cluster *c = v->c;
    if (!is_foreign(v, access)) return is_latest_of_slot(&c->clocks.seen[access->slot], s->round, kinds);
    bool spare = s->foreign++ >= KEPT_FOR_THEIR_LINES;
    if (s->unreleased & hl_bit(kinds)) return !spare;
    if (!s->run || access->cluster != s->cluster) enter_run(s, c->worker, access->cluster);
    if (s->resident) return is_latest_of_slot(&s->resident->clocks.seen[access->slot], s->round, kinds);

    if (!is_latest_of_slot(&c->worker->seen[access->slot], s->run, kinds)) return false;
    hl_access *last = &s->last[kinds >= NARROW_ATOMIC][access->kind];
    if (spare && last->time && last->cluster == access->cluster && hl_is_released_with(c, access, last)) return false;
    *last = *access;
    if (hl_is_never_released(c, access)) s->unreleased |= hl_bit(kinds);
    return true;
}

/* Keeps each timeline's latest access of each kind. Of a cluster that has ended, that is mostly one access or none. */
static void thin(const visit *v, crowd *all) {
    uint32_t kept = all->count;
    sieve s = {.round = ++v->c->worker->rounds};
    all->kinds = 0;
    for (uint32_t i = all->count; i-- > 0;) {
        const hl_access *access = &all->items[i];
        uint32_t kinds = kinds_of(v, access);
        if (!matters(v, &s, access, kinds) || supersedes(v, access)) continue;
        all->kinds |= kinds;
        all->items[--kept] = *access;
    }
    all->count -= kept;
    memmove(all->items, all->items + kept, all->count * sizeof *all->items);
}

static void join_crowd(const visit *v, cell *at) {
    if (at->one.time != HL_CROWDED) {
        crowd *all = hl_pool_take(v->pool, hl_crowd_bytes(FIRST_CROWD));
        *all = (crowd){.count = 1, .capacity = FIRST_CROWD, .kinds = kinds_of(v, &at->one)};
        all->items[0] = at->one;
        at->many.time = HL_CROWDED;
        at->many.all = all;
    }
    crowd *all = at->many.all;
    if (all->count == all->capacity) {
        thin(v, all);
        if (2 * all->count > all->capacity) {
            at->many.all = copy_crowd(v->pool, all, 2 * all->capacity + 1);
            hl_pool_give(v->pool, all, hl_crowd_bytes(all->capacity));
            all = at->many.all;
        }
    }
    all->kinds |= v->kinds;
    all->items[all->count++] = v->clash.later;
}

static void report_unwritten(visit *v) {
    const hl_clash *clash = &v->clash;
    v->found_unwritten = true;
    hl_fault fault = {.kind = HAUL_FINDING_UNINITIALIZED,
                      .at = hl_side_of(clash->thread, point_of(v, &clash->later)),
                      .buffer = clash->buffer,
                      .address = clash->address,
                      .mend = "write it first; a masked copy leaves what it skips unwritten, unless it has HAUL_COPY_ZERO_FILL"};
    hl_report(v->c, &fault, "is read, and nothing has written it");
}

/* What another array left in the same bytes does not count. */
static bool is_written(const visit *v, const cell *at) {
    if (!at->write.time || !v->clash.buffer->array->is_overlaid) return at->write.time;
    uint32_t named = point_of(v, &at->write)->shared;
    return named == HL_NO_BUFFER || point_of(v, &v->clash.later)->shared == HL_NO_BUFFER ||
           &v->c->run->buffers[named] == v->clash.buffer;
}

static void visit_cell(visit *v, cell *at) {
    hl_access *later = &v->clash.later;
    crowd *all = at->one.time == HL_CROWDED ? at->many.all : NULL;
    uint32_t kinds = all ? all->kinds : at->one.time ? 1U << at->one.kind | NARROW_ATOMIC : 0;
    /* The processor is slow to copy a struct of which a part has just been stored. */
    if (later->refills != (at->write.time != 0)) later->refills = !later->refills;
    if (at->write.time) check(v, &at->write);
    if (v->reads && !is_written(v, at) && !v->found_unwritten && !(kinds & 1U << HL_ATOMIC_WRITE)) report_unwritten(v);

    const hl_access *others = all ? all->items : &at->one;
    for (uint32_t i = 0, count = !(kinds & v->conflicting) ? 0 : all ? all->count : 1; i < count; i++)
        if (conflicts(v, &others[i])) check(v, &others[i]);

    if (later->kind == HL_WRITE) {
        if (all) hl_pool_give(v->pool, all, hl_crowd_bytes(all->capacity));
        at->write = *later;
        at->one.time = 0;
    } else if (!all && (!at->one.time || supersedes(v, &at->one))) {
        at->one = *later;
    } else {
        join_crowd(v, at);
    }
}

static void refine(hl_pool *pool, hl_page *p, uint32_t page_bytes, uint32_t shift) {
    size_t count = page_bytes >> shift;
    cell *cells = hl_pool_take_zeroed(pool, count * sizeof *cells);
    for (size_t i = 0; p->cells && i < count; i++) {
        size_t parts = (size_t)1 << (p->shift - shift);
        cells[i] = p->cells[i / parts];
        if (i % parts && cells[i].one.time == HL_CROWDED)
            cells[i].many.all = copy_crowd(pool, cells[i].many.all, cells[i].many.all->capacity);
    }
    hl_pool_give(pool, p->cells, (page_bytes >> p->shift) * sizeof *cells);
    p->cells = cells;
    p->shift = shift;
}

/* The kinds in a crowd that make it worth looking through. */
static uint32_t conflicting_kinds(uint32_t kinds) {
    if (kinds & (1U << HL_WRITE | NARROW_ATOMIC)) return ~0U;
    if (kinds & 1U << HL_READ) return 1U << HL_ATOMIC_WRITE;
    return NARROW_ATOMIC | (kinds & 1U << HL_ATOMIC_WRITE ? 1U << HL_READ : 0);
}

void hl_track(hl_access access, hl_thread *t, hl_block *block, const hl_buffer *buffer, uint64_t address, uint64_t bytes) {
    hl_cluster *c = t->cluster;
    visit v;
    v.clash.thread = t;
    v.clash.buffer = buffer;
    v.clash.later = access;
    v.clash.global = !block;
    v.c = c;
    v.pool = block ? &c->pool : &c->worker->pages.open;
    v.kinds = kinds_of(&v, &access);
    v.conflicting = conflicting_kinds(v.kinds);
    v.reported = 0;
    bool reduces = access.kind == HL_ATOMIC_WRITE && access.timeline == HL_PHASES;
    v.reads = block && (access.kind == HL_READ || reduces || (is_atomic(&access) && point_of(&v, &access)->reads));
    v.found_unwritten = false;
    for (uint32_t page_bytes = block ? HL_PAGE_BYTES : HL_GLOBAL_PAGE_BYTES; bytes;) {
        hl_page *p =
            block ? &block->shadow[address / HL_PAGE_BYTES] : hl_open_page(&c->worker->pages, address / HL_GLOBAL_PAGE_BYTES);
        uint32_t offset = address & (page_bytes - 1), part = (uint32_t)hl_min(page_bytes - offset, (int64_t)bytes);
        uint32_t shift = hl_lowest(offset | part | 1U << (p->cells ? p->shift : HL_LARGEST_CELL_SHIFT));
        if (shift < p->shift || !p->cells) refine(v.pool, p, page_bytes, shift);
        for (uint32_t at = 0; at < part; at += 1U << shift) {
            v.clash.address = address + at;
            visit_cell(&v, &p->cells[(offset + at) >> shift]);
        }
        address += part;
        bytes -= part;
    }
}

void hl_track_global(hl_thread *t, const hl_buffer *buffer, uint64_t address, uint64_t bytes, hl_access access) {
    if (t->run->footprint) hl_footprints_visit(t, buffer, address, bytes, access);
    access.cluster = (uint32_t)t->cluster->number;
    if (buffer->is_shadowed) hl_track(access, t, NULL, buffer, address, bytes);
}
