/* griddepcontrol. A launch may start once each block of the one before has let it, or has ended. If one of those blocks had
 * waited by then, the launches before that one have ended. Otherwise they may all still be running. */
#include "cpu/previous.h"

#include "cpu/findings.h"

enum { MOST_KEPT = 8, WORD_BITS = 64, RECENT_MARKS = 256 };

/* The bytes of one page that one line has read, or has written. */
typedef struct mark {
    struct mark *next;
    uint64_t page;
    const char *file, *op;
    uint32_t line;
    bool writes;
    uint64_t bytes[HL_PAGE_BYTES / WORD_BITS];
} mark;

struct hl_footprint {
    hl_footprint *earlier;
    haul_program *program; /* which owns the marks' strings */
    hl_pool pool;
    hl_map pages;
    mark *recent[RECENT_MARKS]; /* by a hash of page and point */
    bool has_waited, holds_next_back;
};

void hl_footprints_destroy(hl_footprint *first) {
    for (hl_footprint *next; first; first = next) {
        next = first->earlier;
        hl_pool_release(&first->pool);
        haul_program_destroy(first->program);
        hl_free(first);
    }
}

bool hl_footprints_begin(hl_run *run, haul_function *function, void *stream) {
    hl_footprint *earlier = hl_stream_exchange(function->device, stream, NULL);
    bool is_kept = run->checked && hl_target_has(function->device->target, HL_HAS_BULK);
    run->footprint = is_kept ? hl_malloc(sizeof *run->footprint) : NULL;
    if (run->footprint) run->footprint->program = hl_program_retain(function->program);
    if (run->footprint && run->signature->starts_early) run->footprint->earlier = earlier;
    else hl_footprints_destroy(earlier);
    return run->footprint || !is_kept;
}

void hl_footprints_end(hl_run *run, haul_device *device, void *stream) {
    hl_footprint *last = run->footprint;
    if (!last) return;
    for (uint32_t kept = 1; !run->footprint->holds_next_back && kept < MOST_KEPT && last->earlier; kept++) last = last->earlier;
    hl_footprints_destroy(last->earlier);
    last->earlier = NULL;
    hl_footprints_destroy(hl_stream_exchange(device, stream, run->footprint));
}

/* Whether the thread has waited, or has learned from another of its cluster that has. */
static bool knows_of_wait(hl_thread *t) {
    const hl_cluster *c = t->cluster;
    for (uint32_t i = 0; !t->previous_ended && c->has_waited && i < c->run->cluster_threads; i++)
        if (c->threads[i].previous_ended && hl_knows(t, HL_STEPS, i, c->threads[i].previous_ended))
            t->previous_ended = t->knows.own[HL_STEPS];
    return t->previous_ended;
}

static const char *kernel_of(const hl_footprint *f) { return f->program->unit.signature.name; }

/* `bits` are the bytes that the access touches in one word of a page. */
static bool check_word(hl_thread *t, const hl_fault *fault, bool writes, uint64_t bits) {
    uint64_t page = fault->address / HL_PAGE_BYTES, word = fault->address % HL_PAGE_BYTES / WORD_BITS;
    uint32_t distance = 1;
    for (const hl_footprint *f = t->cluster->run->footprint->earlier; f; f = f->earlier, distance++)
        for (const mark *m = hl_map_find(&f->pages, page + 1); m; m = m->next) {
            if (!(m->bytes[word] & bits) || !(writes || m->writes)) continue;
            if (knows_of_wait(t)) return false;
            hl_fault exact = *fault;
            exact.address = fault->address / WORD_BITS * WORD_BITS + hl_lowest(m->bytes[word] & bits);
            hl_report(
                t->cluster, &exact,
                "is %s before wait_for_previous, while '%s', %u launch%s earlier in the stream, may still %s it (%s:%u: %s)",
                writes ? "written" : "read", kernel_of(f), distance, distance > 1 ? "es" : "", m->writes ? "write" : "read",
                m->file ? m->file : "", m->line, m->op);
            return false;
        }
    return true;
}

static bool is_of(const mark *m, const hl_point *p, bool writes) {
    return m->writes == writes && m->line == p->loc.line && m->file == p->loc.file;
}

static mark *mark_for(hl_cluster *c, const hl_point *p, uint64_t page, bool writes) {
    hl_footprint *own = c->run->footprint;
    mark **recent = &own->recent[(page + (uint64_t)p->index * 37) % RECENT_MARKS], *m = *recent;
    if (m && m->page == page && is_of(m, p, writes)) return m;
    mark *first = hl_map_find(&own->pages, page + 1);
    for (m = first; m && !is_of(m, p, writes);) m = m->next;
    if (!m) {
        own->pool.owner = c->pool.owner;
        m = hl_pool_take(&own->pool, sizeof *m);
        *m = (mark){first ? first->next : NULL, page, p->loc.file, p->name, p->loc.line, writes, {0}};
        if (first) first->next = m;
        else hl_map_add(&own->pages, &own->pool, page + 1, m);
    }
    return *recent = m;
}

void hl_footprints_visit(hl_thread *t, const hl_buffer *buffer, uint64_t address, uint64_t bytes, hl_access access) {
    const hl_run *run = t->cluster->run;
    const hl_point *p = run->code->points.items[access.point];
    bool writes = access.kind & HL_WRITE, is_early = run->footprint->earlier && !t->previous_ended;
    for (uint64_t part; bytes; address += part, bytes -= part) {
        part = (uint64_t)hl_min((int64_t)bytes, (int64_t)(WORD_BITS - address % WORD_BITS));
        uint64_t bits = UINT64_MAX >> (WORD_BITS - part) << address % WORD_BITS;
        mark_for(t->cluster, p, address / HL_PAGE_BYTES, writes)->bytes[address % HL_PAGE_BYTES / WORD_BITS] |= bits;
        if (!is_early) continue;
        hl_fault fault = {.kind = HAUL_FINDING_GLOBAL_RACE,
                          .at = hl_side_of(t, p),
                          .buffer = buffer,
                          .address = address,
                          .mend = "put haul_wait_for_previous before it; haul_prefetch_tile may come earlier"};
        is_early = check_word(t, &fault, writes, bits);
    }
}

void hl_footprints_retire(hl_cluster *c) {
    const hl_run *run = c->run;
    hl_footprint *own = run->footprint;
    /* A block that a sample leaves out may be the one that waits. */
    own->has_waited |= c->has_waited || hl_is_sample(run);
    own->holds_next_back |= hl_is_sample(run);
    for (const hl_block *block = c->blocks; block < c->blocks + run->cluster_blocks; block++)
        own->holds_next_back |= block->has_waited && !block->lets_next_early;
    if (!own->earlier || own->has_waited || atomic_load(&run->ended) + 1 < run->clusters || atomic_load(&run->faulted)) return;
    hl_report(c, &(hl_fault){.kind = HAUL_FINDING_GLOBAL_RACE, .mend = "have some thread reach haul_wait_for_previous"},
              "no thread of '%s' waits for '%s', so later work in the stream may overtake that", run->signature->name,
              kernel_of(own->earlier));
}

static void wait(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    if (!t->previous_ended) t->previous_ended = t->knows.own[HL_STEPS];
    t->block->has_waited = t->cluster->has_waited = true;
}

/* A block's first is the one that counts, and any thread's may be the first. */
static void let_next_start(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    if (t->cluster->checked && !t->block->lets_next_early) t->block->lets_next_early = !knows_of_wait(t);
}

/* It is no access, but its address is one of the view's. */
static void prefetch_line(hl_thread *t, const hl_point *p, uint64_t *frame) { hl_check_global(t, p, frame[0], 1, 1, false); }

const hl_model hl_previous_models[] = {
    {"griddepcontrol.wait;", .alone = wait},
    {"llvm.nvvm.griddepcontrol.launch.dependents", .alone = let_next_start},
    {"prefetch.global.L2 [$0];", .alone = prefetch_line},
    {"llvm.amdgcn.global.prefetch", .alone = prefetch_line},
    {0},
};
