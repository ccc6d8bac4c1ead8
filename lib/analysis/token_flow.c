/* An abstract run of the kernel over the states of token_state.h. Loops with constant bounds are run trip by trip, and the others
 * until they settle. */
#include "analysis/token_flow.h"

#include "analysis/token_state.h"

enum { MAX_EXACT_TRIPS = 2 * HL_NO_WAIT + 2, ROUNDS_FOR_ALL = 3, MAX_ROUNDS = 8, STEPS_FOR_EACH_OP = 256 };
/* Each op costs time in proportion to the state. The deepest ring that a counter can serve has two entries a stage. */
enum { KEPT_ENTRIES = 2 * HL_NO_WAIT + 16 };

typedef hl_token_state state;

/* The states that one if or loop needs, kept for each depth so that their memory is used again. */
typedef struct frame {
    state other, head, before, breaks, continues;
} frame;

/* What the run keeps for each op. */
typedef struct record {
    uint32_t position; /* in the text; an if or a loop comes after its contents */
    uint32_t last_use; /* of a token or variable: the position after which nothing reads it */
    hl_pending need;   /* of a wait: the nearest copy that it has met in this round */
    bool matters;      /* it, or something inside it, can change the state */
    state *head;       /* of a loop, remembered once the budget is spent */
} record;

typedef struct run {
    hl_flow *flows;
    record *records; /* by id */
    hl_arena *scratch;
    frame *frames[2 * HL_MAX_NESTING];
    frame *loop;
    state spare, taken;
    uint32_t positions;
    uint32_t room; /* the entries that a state may have before it is trimmed */
    int64_t budget;
    bool unsettled; /* a count fell after an earlier visit had used it */
} run;

static void copy_state(run *r, state *to, const state *from) { hl_tokens_copy(r->scratch, to, from); }

static bool join(run *r, state *into, const state *from, const hl_op *fork) {
    return hl_tokens_join(r->scratch, into, from, fork, &r->spare);
}

static bool is_read_after(const run *r, uint32_t holder, const hl_op *op) {
    return holder == HL_FORGOTTEN || r->records[holder].last_use > r->records[op->id].position;
}

static void drop_unread(const run *r, state *s, const hl_op *after) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->list.count; i++)
        if (is_read_after(r, s->list.items[i].holder, after)) s->list.items[kept++] = s->list.items[i];
    s->list.count = kept;
}

/* Adds to what the next `hold` assigns. */
static void take(run *r, hl_pending entry) {
    entry.holder = 0;
    hl_tokens_add(r->scratch, &r->taken, entry);
}

static void hold(run *r, state *s, const hl_op *op) {
    uint32_t holder = (op->code == HL_SET ? op->args[0] : op)->id;
    if (!is_read_after(r, holder, op)) hl_tokens_clear(&r->taken);
    hl_tokens_assign(r->scratch, s, holder, &r->taken);
    hl_tokens_clear(&r->taken);
    if (s->list.count <= r->room) return;
    drop_unread(r, s, op);
    hl_tokens_forget(r->scratch, s, KEPT_ENTRIES);
    r->room = s->list.count + KEPT_ENTRIES / 2;
}

static void take_turn(run *r, state *s, const hl_op *op) {
    for (uint32_t i = 0; i < s->list.count; i++)
        if (s->list.items[i].distance == HL_OPEN) r->flows[s->list.items[i].origin->id].group = op;
    drop_unread(r, s, op);
    hl_tokens_turn(r->scratch, s);
}

static void note_listed(run *r, const state *s, const hl_op *commit) {
    for (uint32_t i = 0; i < commit->argc; i++) {
        hl_flow *flow = &r->flows[commit->args[i]->id];
        bool open = false;
        for (const hl_pending *entry = hl_tokens_first(s, commit->args[i]->id); entry; entry = hl_tokens_next(s, entry)) {
            open |= entry->distance == HL_OPEN;
            if (entry->distance != HL_OPEN) flow->listed_closed = entry->origin;
        }
        flow->listed_open |= open;
        if (!open && flow->role == HL_ROLE_ISSUE && !flow->listed_again) flow->listed_again = commit;
    }
}

static void meet(run *r, const state *s, const hl_op *wait, uint32_t holder) {
    hl_pending *need = &r->records[wait->id].need;
    for (const hl_pending *entry = hl_tokens_first(s, holder); entry; entry = hl_tokens_next(s, entry)) {
        if (entry->distance == HL_OPEN) r->flows[entry->origin->id].awaited_open = true;
        else if (entry->distance < need->distance && (!entry->completer || entry->completer == wait)) *need = *entry;
    }
}

static void set_count(hl_flow *flow, const hl_pending *need) {
    flow->count = need->distance;
    flow->awaited = need->origin;
    flow->fork = need->fork;
    flow->arm = need->arm;
}

/* In a loop, whether a copy from another line is older than all that the wait was given, and is awaited later. */
static bool holds_older_copy(const run *r, const state *s, const hl_op *wait) {
    const hl_flow *flow = &r->flows[wait->id];
    if (flow->count || !flow->awaited || !r->loop) return false;
    int32_t oldest = 0;
    for (uint32_t i = 0; i < wait->argc; i++)
        for (const hl_pending *entry = hl_tokens_first(s, wait->args[i]->id); entry; entry = hl_tokens_next(s, entry))
            oldest = (int32_t)hl_max(oldest, entry->distance);
    for (uint32_t i = 0; i < s->list.count; i++) {
        const hl_pending *entry = &s->list.items[i];
        bool is_other = !entry->completer && entry->origin && entry->origin->loc.line != flow->awaited->loc.line;
        if (is_other && entry->distance > oldest && is_read_after(r, entry->holder, wait)) return true;
    }
    return false;
}

static void infer(run *r, const state *s, const hl_op *wait) {
    hl_flow *flow = &r->flows[wait->id];
    for (uint32_t i = 0; i < wait->argc; i++) {
        meet(r, s, wait, wait->args[i]->id);
        if (r->records[wait->args[i]->id].matters) meet(r, s, wait, HL_FORGOTTEN);
    }
    if (r->records[wait->id].need.distance < flow->count) {
        r->unsettled |= r->loop != NULL;
        set_count(flow, &r->records[wait->id].need);
    }
    flow->drains_older |= holds_older_copy(r, s, wait);
}

static void step(run *r, state *s, const hl_op *op) {
    hl_flow *flow = &r->flows[op->id];
    if (flow->role == HL_ROLE_WATCH) drop_unread(r, s, op);
    for (uint32_t i = 0; i < s->list.count && !flow->amid_copies; i++) flow->amid_copies = !s->list.items[i].completer;
    switch (flow->role) {
    case HL_ROLE_WATCH: return;
    case HL_ROLE_TURN: take_turn(r, s, op); return;
    case HL_ROLE_WAIT:
        infer(r, s, op);
        hl_tokens_complete(r->scratch, s, flow->count, r->loop ? op : NULL);
        return;
    case HL_ROLE_FIXED_WAIT: hl_tokens_complete(r->scratch, s, flow->count, NULL); return;
    case HL_ROLE_COMMIT:
    case HL_ROLE_ISSUE_TURN:
        if (flow->role == HL_ROLE_COMMIT) note_listed(r, s, op);
        take_turn(r, s, op);
        take(r, (hl_pending){.origin = op});
        break;
    case HL_ROLE_ISSUE: take(r, (hl_pending){.distance = HL_OPEN, .origin = op}); break;
    case HL_ROLE_NONE:
        for (uint32_t i = op->code == HL_SET; i < op->argc; i++)
            for (const hl_pending *entry = hl_tokens_first(s, op->args[i]->id); entry; entry = hl_tokens_next(s, entry))
                take(r, *entry);
        break;
    }
    hold(r, s, op);
}

static void follow_region(run *r, state *s, const hl_region *region);

static void follow_trip(run *r, frame *f, state *s, const hl_op *loop) {
    hl_tokens_clear(&f->continues);
    follow_region(r, s, loop->regions);
    join(r, s, &f->continues, NULL);
}

/* Leaves in `s` the state after one trip or more. Out of budget, a loop starts from all that its head has ever seen, which is
 * less exact but stops nested loops from multiplying their trips. */
static void settle(run *r, frame *f, state *s, const hl_op *loop) {
    record *own = &r->records[loop->id];
    if (r->budget <= 0 && !own->head) own->head = HL_NEW(r->scratch, state, 1);
    hl_tokens_clear(&f->head);
    state *head = own->head ? own->head : &f->head;
    join(r, head, s, NULL);
    do {
        copy_state(r, s, head);
        follow_trip(r, f, s, loop);
    } while (join(r, head, s, NULL));
}

static void follow_loop(run *r, frame *f, state *s, const hl_op *loop) {
    frame *outer = r->loop;
    r->loop = f;
    hl_tokens_clear(&f->breaks);
    int64_t left = hl_trip_count(loop);
    for (int trip = 0; left > 0 && trip < MAX_EXACT_TRIPS && r->budget > 0; trip++) {
        copy_state(r, &f->before, s);
        follow_trip(r, f, s, loop);
        left = hl_tokens_equal(s, &f->before) ? 0 : left - 1;
    }
    if (left) {
        copy_state(r, &f->before, s);
        settle(r, f, s, loop);
        if (loop->code == HL_LOOP) hl_tokens_clear(s);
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
        if (!r->records[op->id].matters) continue;
        if (hl_region_count(op)) {
            follow_construct(r, s, op);
        } else if (hl_effects(op) & HL_IS_ENDS_REGION) {
            if (op->code != HL_RETURN && r->loop) join(r, op->code == HL_BREAK ? &r->loop->breaks : &r->loop->continues, s, NULL);
            hl_tokens_clear(s);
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
        r->records[op->id] = (record){.position = ++r->positions, .need.distance = HL_NO_WAIT, .matters = matters};
        any |= matters;
    }
    return any;
}

/* A use inside a loop lasts to the loop's end, unless the token is made anew in each trip. */
static void note_use(run *r, const hl_op *token, const hl_op *user) {
    const hl_op *end = user;
    for (const hl_region *region = user->parent; region != token->parent; region = region->owner->parent)
        if (hl_is_loop(region->owner)) end = region->owner;
    record *own = &r->records[token->id];
    own->last_use = (uint32_t)hl_max(own->last_use, r->records[end->id].position);
}

/* Given the other waits as they were in the last round. */
static bool can_rise(const run *r, const hl_op *wait) { return r->records[wait->id].need.distance > r->flows[wait->id].count; }

/* Two waits that make each other needless would rise and fall together for ever, so late rounds raise only one. */
static void begin_round(run *r, const hl_op_list *waits, int round) {
    bool raises = true;
    for (uint32_t i = waits->count; i-- > 0;) {
        hl_flow *flow = &r->flows[waits->items[i]->id];
        record *own = &r->records[waits->items[i]->id];
        if (raises && can_rise(r, waits->items[i])) {
            set_count(flow, &own->need);
            raises = round < ROUNDS_FOR_ALL;
        }
        flow->drains_older = false;
        own->need = (hl_pending){.distance = HL_NO_WAIT};
    }
    r->budget = (int64_t)STEPS_FOR_EACH_OP * (r->positions + 1024);
    r->unsettled = false;
}

/* A count only falls during a round, so the effects assumed on the way were never stronger than the real ones, and each round's
 * result is safe. A further round starts from that result, to learn what the stronger effects make needless. */
void hl_follow_tokens(const haul_kernel *k, hl_flow *flows, hl_arena *scratch) {
    run r = {.flows = flows, .records = HL_NEW(scratch, record, k->op_count), .scratch = scratch, .unsettled = true};
    hl_op_list waits = {0};
    survey(&r, &k->body);
    HL_WALK (op, &k->body) {
        if (flows[op->id].role == HL_ROLE_WAIT) {
            flows[op->id].count = HL_NO_WAIT;
            HL_PUSH(scratch, waits, op);
        }
        for (uint32_t i = op->code == HL_SET; i < op->argc; i++)
            if (op->args[i]->type == HAUL_TOKEN && op->args[i]->parent) note_use(&r, op->args[i], op);
    }
    state s = {0};
    for (int round = 0; r.unsettled && round < MAX_ROUNDS; round++) {
        begin_round(&r, &waits, round);
        hl_tokens_clear(&s);
        s.reachable = true;
        follow_region(&r, &s, &k->body);
        for (uint32_t i = 0; i < waits.count; i++) r.unsettled |= can_rise(&r, waits.items[i]);
        for (uint32_t id = 0; r.budget <= 0 && id < k->op_count; id++) r.records[id].head = NULL;
    }
}
