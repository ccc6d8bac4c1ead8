/* An abstract run of the kernel. Its state says, for each token or variable that may hold a pending copy, the fewest turns that
 * the counter has taken since, over all the paths on which that copy is still pending. A wait for N completes exactly those with
 * N or more, so nothing is lost where paths meet. Loops with constant bounds are run trip by trip, and the others until they
 * settle. */
#include "analysis/token_flow.h"

#include <string.h>

enum { OPEN = -1, MAX_EXACT_TRIPS = 2 * HL_NO_WAIT + 2, MAX_ROUNDS = 4, STEPS_FOR_EACH_OP = 256 };

typedef struct pending {
    uint32_t holder;
    int32_t distance; /* or OPEN: a holder has one entry for each open copy, and one for all that are closed */
    uint32_t arm;
    const hl_op *origin, *fork;
} pending;

typedef struct state {
    HL_LIST(pending) list; /* sorted */
    bool reachable;
    bool far; /* copies beyond the largest count may be pending; dropping their entries bounds the state */
} state;

/* The states that one if or loop needs, kept for each depth so that their memory is used again. */
typedef struct frame {
    state other, head, before, breaks, continues;
} frame;

typedef struct run {
    hl_flow *flows;
    hl_arena *scratch;
    bool *matters, *is_read; /* by id: an op's regions hold something of interest; a token has a user */
    int32_t *needs;          /* by id: the least distance that a wait has met */
    state **heads;           /* by id: loops' heads, remembered once the budget is spent */
    frame *frames[2 * HL_MAX_NESTING];
    frame *loop;
    state merged, taken;
    int64_t budget;
    bool unsettled; /* a count fell after an earlier visit had used it */
} run;

static int compare(const pending *a, const pending *b) {
    if (a->holder != b->holder) return a->holder < b->holder ? -1 : 1;
    int64_t left = a->distance == OPEN ? (int64_t)a->origin->id : -1, right = b->distance == OPEN ? (int64_t)b->origin->id : -1;
    return (left > right) - (left < right);
}

static void copy_state(run *r, state *to, const state *from) {
    to->list.count = 0;
    for (uint32_t i = 0; i < from->list.count; i++) HL_PUSH(r->scratch, to->list, from->list.items[i]);
    to->reachable = from->reachable;
    to->far = from->far;
}

static void make_unreachable(state *s) {
    s->list.count = 0;
    s->reachable = s->far = false;
}

static bool same_state(const state *a, const state *b) {
    if (a->list.count != b->list.count || a->far != b->far || a->reachable != b->reachable) return false;
    for (uint32_t i = 0; i < a->list.count; i++)
        if (compare(&a->list.items[i], &b->list.items[i]) || a->list.items[i].distance != b->list.items[i].distance) return false;
    return true;
}

/* `into` is arm 0 of `fork`, and `from` arm 1. Returns whether `into` changed. */
static bool join(run *r, state *into, const state *from, const hl_op *fork) {
    bool changed = (from->far && !into->far) || (from->reachable && !into->reachable);
    r->merged.list.count = 0;
    for (uint32_t i = 0, j = 0; i < into->list.count || j < from->list.count;) {
        int order = i == into->list.count ? 1 : j == from->list.count ? -1 : compare(&into->list.items[i], &from->list.items[j]);
        const pending *ours = order <= 0 ? &into->list.items[i++] : NULL, *theirs = order >= 0 ? &from->list.items[j++] : NULL;
        bool takes_theirs = !ours || (theirs && theirs->distance < ours->distance);
        pending kept = takes_theirs ? *theirs : *ours;
        if (fork && ours && theirs && ours->distance != theirs->distance) {
            kept.fork = fork;
            kept.arm = takes_theirs;
        }
        changed |= takes_theirs;
        HL_PUSH(r->scratch, r->merged.list, kept);
    }
    r->merged.reachable = into->reachable || from->reachable;
    r->merged.far = into->far || from->far;
    state old = *into;
    *into = r->merged;
    r->merged = old;
    return changed;
}

static uint32_t first_of(const state *s, uint32_t holder) {
    uint32_t low = 0, high = s->list.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (s->list.items[middle].holder < holder) low = middle + 1;
        else high = middle;
    }
    return low;
}

#define EACH_HELD(entry, s, token)                                                             \
    for (pending *entry = (s)->list.count ? (s)->list.items + first_of(s, (token)->id) : NULL; \
         entry && entry < (s)->list.items + (s)->list.count && entry->holder == (token)->id; entry++)

/* Adds to what `taken` holds for the next `hold`. */
static void take(run *r, pending entry) {
    entry.holder = 0;
    uint32_t at = r->taken.list.count;
    while (at && compare(&r->taken.list.items[at - 1], &entry) > 0) at--;
    if (at && compare(&r->taken.list.items[at - 1], &entry) == 0) {
        if (entry.distance < r->taken.list.items[at - 1].distance) r->taken.list.items[at - 1] = entry;
        return;
    }
    HL_PUSH(r->scratch, r->taken.list, entry);
    memmove(&r->taken.list.items[at + 1], &r->taken.list.items[at], (r->taken.list.count - 1 - at) * sizeof entry);
    r->taken.list.items[at] = entry;
}

/* Makes `holder` hold what was taken, and nothing else. */
static void hold(run *r, state *s, const hl_op *holder) {
    uint32_t count = r->is_read[holder->id] ? r->taken.list.count : 0;
    uint32_t begin = first_of(s, holder->id), end = first_of(s, holder->id + 1), tail = s->list.count - end;
    r->taken.list.count = 0;
    if (!count && begin == end) return;
    while (s->list.count < begin + count + tail) HL_PUSH(r->scratch, s->list, (pending){0});
    memmove(&s->list.items[begin + count], &s->list.items[end], tail * sizeof(pending));
    s->list.count = begin + count + tail;
    for (uint32_t i = 0; i < count; i++) {
        s->list.items[begin + i] = r->taken.list.items[i];
        s->list.items[begin + i].holder = holder->id;
    }
}

/* Drops the entries that have `distance` or more, and returns how many there were. */
static uint32_t drop_from(state *s, int32_t distance) {
    uint32_t kept = 0, before = s->list.count;
    for (uint32_t i = 0; i < before; i++)
        if (s->list.items[i].distance < distance) s->list.items[kept++] = s->list.items[i];
    s->list.count = kept;
    return before - kept;
}

static void take_turn(run *r, state *s, const hl_op *commit) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->list.count; i++) {
        pending entry = s->list.items[i];
        if (entry.distance == OPEN) r->flows[entry.origin->id].group = commit;
        entry.distance++;
        if (kept && s->list.items[kept - 1].holder == entry.holder) kept--; /* the later entry was open, so it is the nearer */
        s->list.items[kept++] = entry;
    }
    s->list.count = kept;
    s->far |= drop_from(s, HL_NO_WAIT) > 0;
}

static void note_listed(run *r, state *s, const hl_op *commit) {
    for (uint32_t i = 0; i < commit->argc; i++) {
        const hl_op *token = commit->args[i];
        hl_flow *flow = &r->flows[token->id];
        bool open = false;
        EACH_HELD(entry, s, token) {
            open |= entry->distance == OPEN;
            if (entry->distance != OPEN) flow->listed_closed = entry->origin;
        }
        flow->listed_open |= open;
        if (!open && flow->role == HL_ROLE_ISSUE && !flow->listed_again) flow->listed_again = commit;
    }
}

static void need(run *r, const hl_op *wait, const pending *entry) {
    hl_flow *flow = &r->flows[wait->id];
    if (entry->distance >= r->needs[wait->id]) return;
    r->needs[wait->id] = entry->distance;
    flow->awaited = entry->origin;
    flow->fork = entry->fork;
    flow->arm = entry->arm;
}

static bool holds_older_copy(const run *r, state *s, const hl_op *wait) {
    const hl_flow *flow = &r->flows[wait->id];
    int32_t oldest = flow->count;
    for (uint32_t i = 0; i < wait->argc; i++)
        EACH_HELD(entry, s, wait->args[i]) oldest = (int32_t)hl_max(oldest, entry->distance);
    for (uint32_t i = 0; flow->awaited && hl_loop_around(wait->parent) && i < s->list.count; i++) {
        const pending *entry = &s->list.items[i];
        if (entry->distance > oldest && entry->origin->loc.line != flow->awaited->loc.line) return true;
    }
    return false;
}

static void infer(run *r, state *s, const hl_op *wait) {
    hl_flow *flow = &r->flows[wait->id];
    for (uint32_t i = 0; i < wait->argc; i++) {
        if (s->far && r->matters[wait->args[i]->id]) need(r, wait, &(pending){.distance = HL_MAX_WAIT_COUNT});
        EACH_HELD(entry, s, wait->args[i]) {
            if (entry->distance == OPEN) r->flows[entry->origin->id].awaited_open = true;
            else need(r, wait, entry);
        }
    }
    if (r->needs[wait->id] < flow->count) {
        r->unsettled |= hl_loop_around(wait->parent) != NULL;
        flow->count = r->needs[wait->id];
    }
    flow->drains_older |= flow->count < HL_NO_WAIT && holds_older_copy(r, s, wait);
}

static void step(run *r, state *s, const hl_op *op) {
    hl_flow *flow = &r->flows[op->id];
    flow->amid_copies |= s->list.count || s->far;
    switch (flow->role) {
    case HL_ROLE_WATCH: return;
    case HL_ROLE_TURN: take_turn(r, s, NULL); return;
    case HL_ROLE_WAIT:
    case HL_ROLE_FIXED_WAIT:
        if (flow->role == HL_ROLE_WAIT) infer(r, s, op);
        if (flow->count == HL_NO_WAIT) return;
        drop_from(s, flow->count);
        s->far = false;
        return;
    case HL_ROLE_COMMIT:
    case HL_ROLE_ISSUE_TURN:
        if (flow->role == HL_ROLE_COMMIT) note_listed(r, s, op);
        take_turn(r, s, op);
        take(r, (pending){.origin = op});
        break;
    case HL_ROLE_ISSUE: take(r, (pending){.distance = OPEN, .origin = op}); break;
    case HL_ROLE_NONE:
        for (uint32_t i = op->code == HL_SET; i < op->argc; i++) EACH_HELD(entry, s, op->args[i]) take(r, *entry);
        break;
    }
    hold(r, s, op->code == HL_SET ? op->args[0] : op);
}

static void follow_region(run *r, state *s, const hl_region *region);

static void follow_trip(run *r, frame *f, state *s, const hl_op *loop) {
    make_unreachable(&f->continues);
    follow_region(r, s, loop->regions);
    join(r, s, &f->continues, NULL);
}

/* Leaves in `s` the state after one trip or more. Out of budget, a loop starts from all that its head has ever seen, which is
 * less exact but stops nested loops from multiplying their trips. */
static void settle(run *r, frame *f, state *s, const hl_op *loop) {
    state *head = &f->head;
    if (r->budget > 0) make_unreachable(head);
    else head = r->heads[loop->id] = r->heads[loop->id] ? r->heads[loop->id] : HL_NEW(r->scratch, state, 1);
    join(r, head, s, NULL);
    do {
        copy_state(r, s, head);
        follow_trip(r, f, s, loop);
    } while (join(r, head, s, NULL));
}

static void follow_loop(run *r, frame *f, state *s, const hl_op *loop) {
    frame *outer = r->loop;
    r->loop = f;
    make_unreachable(&f->breaks);
    int64_t left = hl_trip_count(loop);
    for (int trip = 0; left > 0 && trip < MAX_EXACT_TRIPS && r->budget > 0; trip++) {
        copy_state(r, &f->before, s);
        follow_trip(r, f, s, loop);
        left = same_state(s, &f->before) ? 0 : left - 1;
    }
    if (left) {
        copy_state(r, &f->before, s);
        settle(r, f, s, loop);
        if (loop->code == HL_LOOP) make_unreachable(s);
        else if (left < 0 && !(loop->marks & HL_MARK_IN_RANGE)) join(r, s, &f->before, loop);
    }
    join(r, s, &f->breaks, NULL);
    r->loop = outer;
}

static void follow_construct(run *r, state *s, const hl_op *op) {
    frame **slot = &r->frames[op->parent->depth];
    frame *f = *slot = *slot ? *slot : HL_NEW(r->scratch, frame, 1);
    if (op->code != HL_IF) {
        follow_loop(r, f, s, op);
    } else if (hl_is_const(op->args[0])) {
        follow_region(r, s, &op->regions[!op->args[0]->attr[0]]);
    } else {
        copy_state(r, &f->other, s);
        follow_region(r, s, &op->regions[0]);
        follow_region(r, &f->other, &op->regions[1]);
        join(r, s, &f->other, op);
    }
}

static void follow_region(run *r, state *s, const hl_region *region) {
    for (const hl_op *op = region->first; op && s->reachable; op = op->next) {
        r->budget--;
        if (!r->matters[op->id]) continue;
        if (hl_region_count(op)) {
            follow_construct(r, s, op);
        } else if (hl_effects(op) & HL_IS_ENDS_REGION) {
            if (op->code != HL_RETURN && r->loop) join(r, op->code == HL_BREAK ? &r->loop->breaks : &r->loop->continues, s, NULL);
            make_unreachable(s);
        } else {
            step(r, s, op);
        }
    }
}

static bool survey(run *r, const hl_region *region) {
    bool any = false;
    HL_EACH (op, region) {
        bool moves_token = op->code == HL_SET ? op->args[0]->type == HAUL_TOKEN : op->type == HAUL_TOKEN && !hl_queue_of(op);
        bool matters = moves_token || r->flows[op->id].role || hl_effects(op) & HL_IS_ENDS_REGION;
        for (uint32_t i = 0; i < hl_region_count(op); i++) matters |= survey(r, &op->regions[i]);
        for (uint32_t i = op->code == HL_SET; i < op->argc; i++) r->is_read[op->args[i]->id] = true;
        any |= r->matters[op->id] = matters;
    }
    return any;
}

/* A count only falls during a round, so the effects assumed on the way were never stronger than the real ones, and each round's
 * result is safe. A further round starts from that result, to learn what the stronger effects make needless. */
void hl_follow_tokens(const haul_kernel *k, hl_flow *flows, hl_arena *scratch) {
    run r = {.flows = flows, .scratch = scratch};
    r.matters = HL_NEW(scratch, bool, k->op_count);
    r.is_read = HL_NEW(scratch, bool, k->op_count);
    r.needs = HL_NEW(scratch, int32_t, k->op_count);
    r.heads = HL_NEW(scratch, state *, k->op_count);
    survey(&r, &k->body);
    state s = {0};
    for (int round = 0; round < MAX_ROUNDS; round++) {
        for (uint32_t id = 0; id < k->op_count; id++) {
            if (flows[id].role == HL_ROLE_WAIT) flows[id].count = round ? r.needs[id] : HL_NO_WAIT;
            flows[id].drains_older = false;
            r.needs[id] = HL_NO_WAIT;
            r.heads[id] = NULL;
        }
        make_unreachable(&s);
        s.reachable = true;
        r.budget = (int64_t)STEPS_FOR_EACH_OP * (k->op_count + 1024);
        r.unsettled = false;
        follow_region(&r, &s, &k->body);
        for (uint32_t id = 0; id < k->op_count; id++)
            r.unsettled |= flows[id].role == HL_ROLE_WAIT && r.needs[id] != flows[id].count;
        if (!r.unsettled) return;
    }
}
