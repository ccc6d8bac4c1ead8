/* The shadow of memory: for each cell, the last ordinary or asynchronous write, and the reads and atomics since.
 *
 * Cells are as large as the accesses allow. A page starts with those of its first access, up to 16 bytes, and splits them when a
 * finer one comes, so a kernel of vector accesses pays for one cell each.
 *
 * A read whose cluster has ended without releasing it races with whatever conflicts with it from then on. It stands in for every
 * other read of that cell by the same instruction, since those could only show the same race between the same lines. So an
 * element that many blocks gather keeps one reader.
 *
 * Both that and a write that replaces what it races with count on the race being reported. Where its kind is ignored, the
 * accesses that could yet show another kind stay among the readers, even if they are writes. */
#include "cpu/findings.h"
#include "cpu/previous.h"

#include <string.h>

/* A crowd keeps so many accesses of other clusters even where fewer would find every race, so that more of their lines are named.
 */
enum { KEPT_FOR_THEIR_LINES = 8 };
/* So many of a cell's readers can each stand in for the others of their instruction. */
enum { MOST_STAND_INS = 16 };
/* The kinds of one access are a number below this. */
enum { KINDS_BITS = HL_NARROW_ATOMIC + (1 << HL_ATOMIC_WRITE) + 1 };

typedef hl_crowd crowd;
typedef hl_shadow_cell cell;

/* One access on its way over its cells. */
typedef struct visit {
    hl_clash clash;
    hl_cluster *c;
    hl_pool *pool;
    uint32_t kinds, conflicting;
    uint32_t reported; /* stands for the last point and manner of clash that was reported, so that a wide access counts once */
    bool reads, found_unwritten;
    bool was_ignored; /* a clash in this cell */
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

static bool is_narrow(const visit *v, const hl_access *atomic) {
    hl_reach widest = v->clash.global ? HL_REACH_DEVICE : v->c->run->code->has_peers ? HL_REACH_CLUSTER : HL_REACH_BLOCK;
    return point_of(v, atomic)->reach < widest;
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
    uint32_t key = 2U * earlier->point + ordered + 1;
    if (v->reported == key || (!ordered && precedes_in_wave(v, earlier))) return;
    v->clash.earlier = *earlier;
    if (ordered ? hl_report_unfenced(&v->clash) : hl_report_race(&v->clash)) v->reported = key;
    else v->was_ignored = true;
}

static inline void check(visit *v, const hl_access *earlier) {
    bool ordered = happened(v, earlier);
    if (!ordered || (v->clash.later.async_proxy && !is_fenced(v, earlier))) report(v, earlier, ordered);
}

/* Whether anything that would clash with `earlier` from now on clashes with the visit's access too. */
static bool supersedes(const visit *v, const hl_access *earlier) {
    const hl_access *later = &v->clash.later;
    if (hl_kinds_of(earlier) != v->kinds) return false;
    if (earlier->slot == later->slot && !is_foreign(v, earlier)) return true;
    return happened(v, earlier) && (!(v->c->run->code->flags & HL_MODEL_ASYNC_PROXY) || is_fenced(v, earlier));
}

static crowd *copy_crowd(hl_pool *pool, const crowd *from, uint32_t capacity) {
    crowd *all = memcpy(hl_pool_take(pool, hl_crowd_bytes(capacity)), from, hl_crowd_bytes(from->count));
    all->capacity = capacity;
    return all;
}

/* NULL if it has ended. */
static hl_cluster *resident(const hl_worker *w, uint32_t cluster) {
    for (uint32_t i = 0; i < w->residents; i++)
        if (w->seats[i]->number == cluster) return w->seats[i];
    return NULL;
}

/* Whether an access to global memory could yet be part of a finding that is no global-race. Only its own cluster can show one. */
static bool may_show_more(const hl_cluster *c, const hl_access *access) {
    return (access->timeline != HL_STEPS || c->run->code->flags & HL_MODEL_ASYNC_PROXY) && resident(c->worker, access->cluster);
}

/* Whether no access of another cluster can stand in for it. */
static bool must_stay(const hl_cluster *c, const hl_access *access) {
    return hl_ignores(c->run, HAUL_FINDING_GLOBAL_RACE) && may_show_more(c, access);
}

static bool is_alike(const hl_access *a, const hl_access *b) { return a->point == b->point && a->kind == b->kind; }

static bool can_stand_in(const hl_cluster *c, const hl_access *access) {
    return !resident(c->worker, access->cluster) && hl_is_never_released(c, access);
}

/* Drops the readers of global memory for which an earlier one stands in. */
static void shed(const hl_cluster *c, crowd *all) {
    uint32_t stand_ins[MOST_STAND_INS], count = 0, kept = 0;
    for (const hl_access *access = all->items; access < all->items + all->count; access++) {
        uint32_t i = 0;
        while (i < count && !is_alike(&all->items[stand_ins[i]], access)) i++;
        if (i < count && !must_stay(c, access)) continue;
        if (count < MOST_STAND_INS && can_stand_in(c, access)) stand_ins[count++] = kept;
        all->items[kept++] = *access;
    }
    all->count = kept;
}

/* Only the earliest readers are asked, so that a large crowd costs no more than a small one. */
static bool has_stand_in(const visit *v, cell *at) {
    const hl_access *later = &v->clash.later, *reader = hl_readers_of(at);
    const hl_access *end = reader + hl_min(hl_reader_count(at), MOST_STAND_INS);
    while (reader < end && is_foreign(v, reader) && !is_alike(reader, later)) reader++;
    if (reader == end || !is_foreign(v, reader) || !can_stand_in(v->c, reader)) return false;
    do reader++;
    while (reader < end && !is_alike(reader, later));
    if (reader < end) shed(v->c, at->many.all);
    return !must_stay(v->c, later);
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
    s->resident = resident(w, cluster);
}

/* False if whatever would race with the access races with one that has been kept. */
static bool matters(const visit *v, sieve *s, const hl_access *access, uint32_t kinds) {
    hl_cluster *c = v->c;
    if (!is_foreign(v, access)) return is_latest_of_slot(&c->clocks.seen[access->slot], s->round, kinds);
    bool spare = s->foreign++ >= KEPT_FOR_THEIR_LINES;
    if (s->unreleased & hl_bit(kinds) && !must_stay(c, access)) return !spare;
    if (!s->run || access->cluster != s->cluster) enter_run(s, c->worker, access->cluster);
    if (s->resident) return is_latest_of_slot(&s->resident->clocks.seen[access->slot], s->round, kinds);

    if (!is_latest_of_slot(&c->worker->seen[access->slot], s->run, kinds)) return false;
    hl_access *last = &s->last[kinds >= HL_NARROW_ATOMIC][access->kind];
    if (spare && last->time && last->cluster == access->cluster && hl_is_released_with(c, access, last)) return false;
    *last = *access;
    if (hl_is_never_released(c, access)) s->unreleased |= hl_bit(kinds);
    return true;
}

/* Keeps each timeline's latest access of each kind. Of a cluster that has ended, that is mostly one access or none. */
static void thin(const visit *v, crowd *all) {
    if (is_foreign(v, all->items)) shed(v->c, all);
    uint32_t kept = all->count;
    sieve s = {.round = ++v->c->worker->rounds};
    all->kinds = 0;
    for (uint32_t i = all->count; i-- > 0;) {
        const hl_access *access = &all->items[i];
        uint32_t kinds = hl_kinds_of(access);
        if (!matters(v, &s, access, kinds) || supersedes(v, access)) continue;
        all->kinds |= kinds;
        all->items[--kept] = *access;
    }
    all->count -= kept;
    memmove(all->items, all->items + kept, all->count * sizeof *all->items);
}

static void join_crowd(const visit *v, cell *at, const hl_access *access) {
    if (at->one.time != HL_CROWDED) {
        crowd *all = hl_pool_take(v->pool, hl_crowd_bytes(HL_LEAST_CROWD));
        *all = (crowd){.count = 1, .capacity = HL_LEAST_CROWD};
        hl_set_in_crowd(all, 0, &at->one);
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
    hl_set_in_crowd(all, all->count++, access);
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

/* Without copies, all the clashes in one array are of one kind. */
static bool outlasts_write(const visit *v, const hl_access *earlier) {
    enum {
        ASYNCHRONOUS =
            HL_MODEL_COPIES | HL_MODEL_STORES | HL_MODEL_TENSOR_STORES | HL_MODEL_ASYNC_PROXY | HL_MODEL_PRODUCTS | HL_MODEL_SENDS
    };
    if (!earlier->time || !(v->clash.global ? may_show_more(v->c, earlier) : v->c->run->code->flags & ASYNCHRONOUS)) return false;
    return !supersedes(v, earlier) && (!happened(v, earlier) || (v->clash.later.async_proxy && !is_fenced(v, earlier)));
}

/* Leaves for the cell's readers those of its accesses that outlast the visit's write. */
static void keep_rivals(const visit *v, cell *at) {
    cell old = *at;
    const hl_access *readers = hl_readers_of(&old);
    uint32_t count = outlasts_write(v, &old.write), kept = 0;
    for (uint32_t i = 0; i < hl_reader_count(&old); i++) count += outlasts_write(v, &readers[i]);
    hl_expect_readers(v->pool, at, count);
    for (uint32_t i = 0; i < hl_reader_count(&old); i++)
        if (outlasts_write(v, &readers[i])) hl_set_reader(at, kept++, readers[i]);
    if (kept < count) hl_set_reader(at, kept, old.write);
    hl_drop_readers(v->pool, &old);
}

/* Whether the crowd holds rivals, and all that the visit could find among them is ignored. Many threads that write one flag would
 * otherwise each go over all the others. A write that follows the first and the last of them does so, to drop what it follows. */
static bool is_moot(const visit *v, const crowd *all) {
    const hl_access *later = &v->clash.later;
    if (!all || !(all->kinds & 1U << HL_WRITE) || all->has_copies || later->timeline != HL_STEPS || later->async_proxy)
        return false;
    bool may_follow_all = later->kind == HL_WRITE && happened(v, all->items) && happened(v, &all->items[all->count - 1]);
    return !may_follow_all && hl_ignores(v->c->run, hl_kind_of_plain_race(&v->clash));
}

static void visit_cell(visit *v, cell *at) {
    v->was_ignored = false;
    hl_access *later = &v->clash.later;
    crowd *all = hl_crowd_of(at);
    uint32_t kinds = all ? all->kinds : at->one.time ? 1U << at->one.kind | HL_NARROW_ATOMIC : 0;
    /* The processor is slow to copy a struct of which a part has just been stored. */
    if (later->refills != (at->write.time != 0)) later->refills = !later->refills;
    if (at->write.time) check(v, &at->write);
    if (v->reads && !is_written(v, at) && !v->found_unwritten && !(kinds & 1U << HL_ATOMIC_WRITE)) report_unwritten(v);

    const hl_access *others = all ? all->items : &at->one;
    bool moot = is_moot(v, all);
    for (uint32_t i = 0, count = moot || !(kinds & v->conflicting) ? 0 : all ? all->count : 1; i < count; i++)
        if (conflicts(v, &others[i])) check(v, &others[i]);

    if (later->kind == HL_WRITE) {
        if (moot && outlasts_write(v, &at->write)) join_crowd(v, at, &at->write);
        if (!moot && v->was_ignored) keep_rivals(v, at);
        else if (!moot) hl_drop_readers(v->pool, at);
        at->write = *later;
    } else if (!all && (!at->one.time || supersedes(v, &at->one))) {
        at->one = *later;
    } else if (!v->clash.global || !has_stand_in(v, at)) {
        join_crowd(v, at, later);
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
    p->shift = (uint8_t)shift;
}

/* The kinds in a crowd that make it worth looking through. */
static uint32_t conflicting_kinds(uint32_t kinds) {
    if (kinds & (1U << HL_WRITE | HL_NARROW_ATOMIC)) return ~0U;
    if (kinds & 1U << HL_READ) return 1U << HL_WRITE | 1U << HL_ATOMIC_WRITE;
    return 1U << HL_WRITE | HL_NARROW_ATOMIC | (kinds & 1U << HL_ATOMIC_WRITE ? 1U << HL_READ : 0);
}

static hl_page *global_page(hl_cluster *c, uint64_t address, uint32_t bytes) {
    hl_pages *pages = &c->worker->pages;
    for (hl_page *p; (p = hl_page_to_pack(pages)); hl_pack_page(pages, p))
        for (cell *at = p->cells; at < p->cells + (HL_GLOBAL_PAGE_BYTES >> p->shift); at++)
            if (hl_crowd_of(at)) shed(c, at->many.all);
    return hl_page_for(pages, address, bytes);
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
    if (is_atomic(&access)) v.clash.later.is_narrow = is_narrow(&v, &access);
    v.kinds = hl_kinds_of(&v.clash.later);
    v.conflicting = conflicting_kinds(v.kinds);
    v.reported = 0;
    bool reduces = access.kind == HL_ATOMIC_WRITE && access.timeline == HL_PHASES;
    v.reads = block && (access.kind == HL_READ || reduces || (is_atomic(&access) && point_of(&v, &access)->reads));
    v.found_unwritten = false;
    for (uint32_t page_bytes = block ? HL_PAGE_BYTES : HL_GLOBAL_PAGE_BYTES; bytes;) {
        uint32_t offset = address & (page_bytes - 1), part = (uint32_t)hl_min(page_bytes - offset, (int64_t)bytes);
        hl_page *p = block ? &block->shadow[address / HL_PAGE_BYTES] : global_page(c, address, part);
        bool in_table = p->form == HL_PAGE_IN_TABLE;
        uint32_t shift = hl_lowest(offset | part | 1U << (p->cells || in_table ? p->shift : HL_LARGEST_CELL_SHIFT));
        if (!in_table && (shift < p->shift || !p->cells)) refine(v.pool, p, page_bytes, shift);
        if (!in_table) p->visits += part >> shift;
        for (uint32_t at = 0; at < part; at += 1U << shift) {
            uint32_t index = (offset + at) >> shift;
            cell taken;
            v.clash.address = address + at;
            if (in_table) hl_table_get(p->table, index, v.pool, &taken);
            visit_cell(&v, in_table ? &taken : &p->cells[index]);
            if (in_table) hl_return_cell(&c->worker->pages, p, index, &taken);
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
