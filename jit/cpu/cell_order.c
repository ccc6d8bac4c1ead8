/* The shadow of tensor memory, and the PTX ISA's rules for the order of two uses of a cell.
 *
 * A warp numbers its tcgen05 ops. The fence before a barrier moves the thread's HL_CELL_OPS up to the last of them, or to just
 * before a load or store that has not been awaited. The fence after one keeps the thread's clock, and its later ops may count
 * only on that. Then a use follows
 *   - a load or store, if its own warp has awaited that, or if it knows of the fence in all of that warp's lanes. A warp's
 *     stores also keep their own order;
 *   - a product or copy, if it knows of the commit. Another product or copy needs only the same thread, or that thread's fence.
 */
#include "cpu/cells.h"

enum { BANDS = HL_CELL_ROWS / HL_BAND_ROWS };

typedef struct stamp {
    const hl_point *point; /* NULL for none */
    uint32_t thread, step; /* the step is its witness's */
    uint32_t number;       /* among its warp's ops */
    uint32_t commit;       /* that covers a product or copy */
    hl_cell_use use;
} stamp;

typedef struct reading {
    struct reading *next;
    stamp stamp;
} reading;

/* The last write, and each thread's last read of each kind since. A use whose clash with a write was of an ignored kind stays
 * among the reads, whatever it was, since it could yet show another kind. */
typedef struct hl_band {
    stamp write;
    reading *reads;
} band;

typedef struct visit {
    hl_thread *t;
    stamp now;
    const stamp *earlier;
    stamp checked[2]; /* the last read and the last write, which neighbouring cells mostly share */
    bool was_ignored[2];
    uint32_t row, column;
} visit;

void hl_fence_before_sync(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    uint32_t last = t->warp->cell_ops;
    for (hl_cell_use use = HL_CELLS_LOADED; use <= HL_CELLS_STORED; use++)
        if (t->warp->unawaited_cells[use] && t->warp->unawaited_cells[use] <= last) last = t->warp->unawaited_cells[use] - 1;
    t->knows.own[HL_CELL_OPS] = last;
}

void hl_fence_after_sync(hl_thread *t, const hl_point *p, uint64_t *frame) {
    (void)p, (void)frame;
    hl_clock_drop(t->cluster, t->fenced_clock);
    t->fenced_clock = hl_clock_keep(t->knows.clock);
}

static bool is_queued(hl_cell_use use) { return use == HL_CELLS_READ || use == HL_CELLS_WRITTEN; }
static bool is_write(hl_cell_use use) { return use != HL_CELLS_LOADED && use != HL_CELLS_READ; }
static const hl_warp *warp_of(const visit *v) { return v->t->cluster->threads[v->earlier->thread].warp; }

static bool is_awaited(const visit *v) {
    uint32_t oldest = warp_of(v)->unawaited_cells[v->earlier->use];
    return !oldest || v->earlier->number < oldest;
}

/* `clock` may be NULL, which knows nothing. */
static bool follows(const visit *v, const hl_clock *clock) {
    const stamp *earlier = v->earlier;
    const uint32_t *first = v->t->cluster->run->first_slot;
    if (is_queued(earlier->use) && is_queued(v->now.use) && earlier->thread == v->now.thread) return true;
    if (!is_queued(earlier->use) && warp_of(v) == v->t->warp)
        return is_awaited(v) || (earlier->use == HL_CELLS_STORED && v->now.use == HL_CELLS_STORED);
    if (!clock) return false;
    const uint32_t *fenced = &clock->at[first[HL_CELL_OPS] + earlier->thread];
    if (is_queued(earlier->use))
        return earlier->commit <= clock->at[first[HL_PRODUCTS] + earlier->thread] ||
               (is_queued(v->now.use) && earlier->number <= *fenced);
    for (uint32_t lane = 0; lane < HL_QUARTER_ROWS; lane++)
        if (earlier->number > fenced[lane]) return false;
    return true;
}

static const char *noun_of(const stamp *s) {
    return !is_queued(s->use) ? (is_write(s->use) ? "store" : "load") : s->point->copies_cells ? "copy" : "product";
}

/* The last lane stands for a warp's load or store, since it is mostly the first that arrives for the others. */
static uint32_t witness_of(uint32_t thread, hl_cell_use use) { return is_queued(use) ? thread : thread + HL_QUARTER_ROWS - 1; }

static bool knows_issue(const visit *v, const hl_thread *t) {
    return hl_knows(t, HL_STEPS, witness_of(v->earlier->thread, v->earlier->use), v->earlier->step);
}

/* False if the clash is of a kind that is ignored. */
static bool report(const visit *v, const hl_thread *t) {
    static const char *const verbs[] = {"loaded", "stored to", "read", "overwritten", "freed"};
    static const char by_haul[] = "haul places this itself, so report it as a bug in haul";
    const stamp *earlier = v->earlier;
    hl_cluster *c = t->cluster;
    hl_fault fault = {.kind = HAUL_FINDING_PROXY_FENCE,
                      .at = hl_side_of(t, v->now.point),
                      .other = {earlier->point, c->number, earlier->thread},
                      .mend = by_haul};
    const char *how = "after", *rest;
    bool is_pipelined = is_queued(earlier->use) && is_queued(v->now.use);
    if (follows(v, t->knows.clock)) {
        rest = ", with no tcgen05.fence::after_thread_sync since the barrier or wait between them";
    } else if (is_queued(earlier->use) && !is_pipelined) {
        fault.kind = HAUL_FINDING_MISSING_WAIT;
        fault.mend = "wait for its token and then put a barrier, or wait on an mbarrier that gets "
                     "haul_mbarrier_arrive_after_products, and check that wait's parity";
        how = "before", rest = " is known to be complete";
    } else if (!is_pipelined && (warp_of(v) == t->warp || knows_issue(v, t)) && !is_awaited(v)) {
        fault.kind = HAUL_FINDING_MISSING_WAIT;
        how = "before", rest = is_write(earlier->use) ? " has had its tcgen05.wait::st" : " has had its tcgen05.wait::ld";
    } else if (knows_issue(v, t)) {
        rest = ", with no tcgen05.fence::before_thread_sync ahead of the barrier or arrival between them";
    } else {
        fault.kind = HAUL_FINDING_MISSING_BARRIER;
        fault.mend =
            "put a barrier between the two, or an mbarrier; if one lane arrives for its warp, put haul_warp_barrier first";
        how = "with no barrier between that and", rest = "";
    }
    return hl_report(c, &fault, "row %u, column %u of tensor memory is %s %s the %s that %s it%s", v->row, v->column,
                     verbs[v->now.use], how, noun_of(earlier), is_write(earlier->use) ? "writes" : "reads", rest);
}

/* Returns whether the two clash, in no way but an ignored one. */
static bool check(visit *v, const stamp *earlier) {
    bool *was_ignored = &v->was_ignored[is_write(earlier->use)];
    stamp *last = &v->checked[is_write(earlier->use)];
    if (last->point && last->thread == earlier->thread && last->number == earlier->number) return *was_ignored;
    *last = *earlier;
    *was_ignored = false;
    v->earlier = earlier;
    const hl_thread *end = v->t + (is_queued(v->now.use) ? 1 : HL_QUARTER_ROWS);
    for (const hl_thread *t = v->t; t < end; t++) {
        if ((t > v->t && !*was_ignored && t->fenced_clock == t[-1].fenced_clock) || follows(v, t->fenced_clock)) continue;
        *was_ignored = !report(v, t);
        if (!*was_ignored) break;
    }
    return *was_ignored;
}

static void report_unwritten(const visit *v) {
    hl_fault fault = {.kind = HAUL_FINDING_UNINITIALIZED,
                      .at = hl_side_of(v->t, v->now.point),
                      .mend = "write it first; the first product into some sums must not add to them"};
    hl_report(v->t->cluster, &fault, "row %u, column %u of tensor memory is read, and nothing has written it", v->row, v->column);
}

static void keep(const visit *v, band *at, const stamp *use) {
    reading *r = at->reads;
    while (r && (r->stamp.thread != use->thread || r->stamp.use != use->use)) r = r->next;
    if (!r) {
        r = hl_pool_take(&v->t->cluster->pool, sizeof *r);
        r->next = at->reads;
        at->reads = r;
    }
    r->stamp = *use;
}

static void write_band(visit *v, band *at) {
    bool write_stays = at->write.point && check(v, &at->write);
    for (reading **link = &at->reads, *r; (r = *link);) {
        if (check(v, &r->stamp)) {
            link = &r->next;
            continue;
        }
        *link = r->next;
        hl_pool_give(&v->t->cluster->pool, r, sizeof *r);
    }
    if (write_stays) keep(v, at, &at->write);
    at->write = v->now;
}

static void read_band(visit *v, band *at) {
    if (at->write.point) check(v, &at->write);
    for (const reading *r = at->reads; r; r = r->next)
        if (is_write(r->stamp.use)) check(v, &r->stamp);
    keep(v, at, &v->now);
}

void hl_track_cells(hl_thread *t, const hl_point *p, hl_cells *cells, hl_cell_area area, hl_cell_use use) {
    if (!cells->shadow) cells->shadow = hl_pool_take_zeroed(&t->cluster->pool, (size_t)BANDS * cells->count * sizeof(band));
    uint32_t step = t->cluster->threads[witness_of(t->index, use)].knows.own[HL_STEPS];
    visit v = {.t = t, .now = {p, t->index, step, t->warp->cell_ops, t->warp->products.closed + 1, use}};
    bool found_unwritten = false;
    HL_EACH_LANE (index, area.bands) {
        v.row = index * HL_BAND_ROWS;
        for (v.column = area.column - cells->first; v.column < area.column - cells->first + area.columns; v.column++) {
            band *at = &cells->shadow[index * cells->count + v.column];
            if (!at->write.point && !is_write(use) && !found_unwritten) report_unwritten(&v), found_unwritten = true;
            if (is_write(use)) write_band(&v, at);
            else read_band(&v, at);
        }
    }
}
