/* An abstract run of the kernel's outline over the states of token_state.h. Loops with constant bounds are run trip by trip, and
 * the others until they settle. */
#include "analysis/token_flow.h"

#include "analysis/token_state.h"

enum { MAX_EXACT_TRIPS = 2 * HL_NO_WAIT + 2, ROUNDS_FOR_ALL = 3, MAX_ROUNDS = 8, VISITS_FOR_EACH_STEP = 256 };
/* Each step costs time in proportion to the state. The deepest ring that a counter can serve has two entries a stage. */
enum { KEPT_ENTRIES = 2 * HL_NO_WAIT + 16, LEAST_ROOM = KEPT_ENTRIES * 3 / 2 };
enum { MOST_APART = 32 };

typedef hl_token_state state;

/* The states that one if or loop needs, kept for each depth so that their memory is used again. */
typedef struct frame {
    state other, head, before, breaks, continues;
    struct frame *inner;
} frame;

/* The most that a step, or something inside it, does to the state. */
typedef enum reach { NO_HOLDER, NAMED_HOLDERS, EVERY_HOLDER } reach;

/* What the run keeps for each step. */
typedef struct record {
    reach reach;
    hl_pending need;           /* of a wait: the nearest copy that it has met in this round */
    state *head;               /* of a loop, remembered once the budget is spent */
    HL_LIST(uint32_t) bundled; /* the origins of the open entries for which this step's own has stood */
} record;

typedef struct run {
    const hl_outline *outline;
    const hl_token_step *steps;
    hl_flow *flows;
    record *records;
    hl_arena *scratch;
    HL_LIST(uint32_t) waits;
    frame *frame, *loop; /* of the innermost construct, and of the innermost loop */
    state spare, taken, part;
    uint32_t room; /* the entries that a state may have before it is trimmed */
    int64_t budget;
    bool is_on_part;
    bool unsettled; /* a count fell after an earlier visit had used it */
} run;

#define EACH_ENTRY(entry, s, holder) \
    for (const hl_pending *entry = hl_tokens_first(s, holder); entry; entry = hl_tokens_next(s, entry))

static uint32_t arg_of(const run *r, uint32_t at, uint32_t i) { return hl_step_arg(r->outline, &r->steps[at], i); }

static void copy_state(run *r, state *to, const state *from) { hl_tokens_copy(r->scratch, to, from); }

static bool join(run *r, state *into, const state *from, uint32_t fork) {
    return hl_tokens_join(r->scratch, into, from, fork, &r->spare);
}

static bool is_read_after(const run *r, uint32_t holder, uint32_t at) {
    return holder == HL_FORGOTTEN || r->steps[holder].last_use > at;
}

static void drop_unread(const run *r, state *s, uint32_t after) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < s->list.count; i++)
        if (is_read_after(r, s->list.items[i].holder, after)) s->list.items[kept++] = s->list.items[i];
    s->list.count = kept;
}

/* Open entries stay, so the room grows with them until a turn closes them. */
static void trim(run *r, state *s, uint32_t at) {
    if (s->list.count <= r->room) return;
    drop_unread(r, s, at);
    hl_tokens_forget(r->scratch, s, KEPT_ENTRIES);
    r->room = (uint32_t)hl_max(LEAST_ROOM, s->list.count + s->list.count / 2);
}

/* Adds to what the next `hold` assigns. */
static void take(run *r, hl_pending entry) {
    entry.holder = 0;
    hl_tokens_add(r->scratch, &r->taken, entry);
}

/* Once a chain has a bundle, its holders keep one size, so the entries behind them need not move. */
static bool needs_bundle(const run *r) {
    for (uint32_t i = 0; r->taken.list.count > 1 && i < r->taken.list.count; i++)
        if (r->taken.list.items[i].distance == HL_OPEN && r->records[r->taken.list.items[i].origin].bundled.count) return true;
    return r->taken.list.count > MOST_APART;
}

/* A chain of joins would hand ever more open copies on. One commit closes them all, so an entry of this step's can stand for
 * them. */
static void bundle(run *r, uint32_t at) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < r->taken.list.count; i++) {
        hl_pending entry = r->taken.list.items[i];
        if (entry.distance != HL_OPEN || !entry.is_apart) r->taken.list.items[kept++] = entry;
        else if (entry.origin != at) HL_PUSH(r->scratch, r->records[at].bundled, entry.origin);
    }
    bool has_open = kept < r->taken.list.count;
    r->taken.list.count = kept;
    if (has_open) take(r, (hl_pending){.distance = HL_OPEN, .origin = at, .is_apart = true});
}

/* Tells the copies of a bundle what was found of it. In a loop a bundle may hold a later one, so this returns whether to run it
 * again. */
static bool unbundle(const run *r) {
    bool changed = false;
    for (uint32_t at = r->outline->count; at-- > 0;)
        for (uint32_t i = 0; i < r->records[at].bundled.count; i++) {
            uint32_t origin = r->records[at].bundled.items[i];
            const hl_flow *whole = &r->flows[at];
            hl_flow *part = &r->flows[origin];
            changed |= origin > at && (whole->awaited_open > part->awaited_open || (whole->group && !part->group));
            part->awaited_open |= whole->awaited_open;
            if (!part->group) part->group = whole->group;
        }
    return changed;
}

/* The copy that an entry came from, or one of those. */
static const hl_op *copy_at(const run *r, uint32_t origin) {
    for (const record *own; (own = &r->records[origin])->bundled.count;) origin = own->bundled.items[0];
    return r->steps[origin].op;
}

static void hold(run *r, state *s, uint32_t at) {
    if (!is_read_after(r, r->steps[at].holder, at)) hl_tokens_clear(&r->taken);
    hl_tokens_assign(r->scratch, s, r->steps[at].holder, &r->taken);
    hl_tokens_clear(&r->taken);
    trim(r, s, at);
}

static void take_turn(run *r, state *s, uint32_t at) {
    drop_unread(r, s, at);
    hl_tokens_turn(r->scratch, s);
    r->room = LEAST_ROOM;
}

static void note_closed(run *r, const state *s, uint32_t commit) {
    for (uint32_t i = 0; i < s->list.count; i++)
        if (s->list.items[i].distance == HL_OPEN) r->flows[s->list.items[i].origin].group = r->steps[commit].op;
    for (uint32_t i = 0; i < r->steps[commit].argc; i++) {
        hl_flow *flow = &r->flows[arg_of(r, commit, i)];
        bool open = false;
        EACH_ENTRY (entry, s, arg_of(r, commit, i)) {
            open |= entry->distance == HL_OPEN;
            if (entry->distance != HL_OPEN) flow->listed_closed = copy_at(r, entry->origin);
        }
        flow->listed_open |= open;
        if (!open && flow->role == HL_ROLE_ISSUE_APART && !flow->listed_again) flow->listed_again = r->steps[commit].op;
    }
}

static void meet(run *r, const state *s, uint32_t wait, uint32_t holder) {
    hl_pending *need = &r->records[wait].need;
    EACH_ENTRY (entry, s, holder) {
        if (entry->distance == HL_OPEN) r->flows[entry->origin].awaited_open = true;
        else if (entry->distance < need->distance && (!entry->completer || entry->completer == wait)) *need = *entry;
    }
}

static void set_count(const run *r, uint32_t wait) {
    hl_flow *flow = &r->flows[wait];
    const hl_pending *need = &r->records[wait].need;
    flow->count = need->distance;
    flow->awaited = r->steps[need->origin].op;
    flow->fork = r->steps[need->fork].op;
    flow->arm = need->arm;
}

/* In a loop, whether a copy from another line is older than all that the wait was given, and is awaited later. */
static bool holds_older_copy(const run *r, const state *s, uint32_t wait) {
    const hl_flow *flow = &r->flows[wait];
    if (flow->count || !flow->awaited || !r->loop) return false;
    int32_t oldest = 0;
    for (uint32_t i = 0; i < r->steps[wait].argc; i++)
        EACH_ENTRY (entry, s, arg_of(r, wait, i)) oldest = (int32_t)hl_max(oldest, entry->distance);
    for (uint32_t i = 0; i < s->list.count; i++) {
        const hl_pending *entry = &s->list.items[i];
        if (entry->completer || !entry->origin || entry->distance <= oldest || !is_read_after(r, entry->holder, wait)) continue;
        if (r->steps[entry->origin].op->loc.line != flow->awaited->loc.line) return true;
    }
    return false;
}

static void infer(run *r, const state *s, uint32_t wait) {
    hl_flow *flow = &r->flows[wait];
    for (uint32_t i = 0; i < r->steps[wait].argc; i++) {
        meet(r, s, wait, arg_of(r, wait, i));
        if (r->records[arg_of(r, wait, i)].reach) meet(r, s, wait, HL_FORGOTTEN);
    }
    if (r->records[wait].need.distance < flow->count) {
        r->unsettled |= r->loop != NULL;
        set_count(r, wait);
    }
    flow->drains_older |= holds_older_copy(r, s, wait);
}

static void follow_step(run *r, state *s, uint32_t at) {
    hl_flow *flow = &r->flows[at];
    if (flow->role == HL_ROLE_WATCH) drop_unread(r, s, at);
    for (uint32_t i = 0; i < s->list.count && !flow->amid_copies; i++) flow->amid_copies = !s->list.items[i].completer;
    switch (flow->role) {
    case HL_ROLE_WATCH: return;
    case HL_ROLE_TURN: take_turn(r, s, at); return;
    case HL_ROLE_WAIT:
        infer(r, s, at);
        hl_tokens_complete(r->scratch, s, flow->count, r->loop ? at : 0);
        return;
    case HL_ROLE_FIXED_WAIT: hl_tokens_complete(r->scratch, s, flow->count, 0); return;
    case HL_ROLE_COMMIT:
    case HL_ROLE_ISSUE_TURN:
        if (flow->role == HL_ROLE_COMMIT) note_closed(r, s, at);
        take_turn(r, s, at);
        take(r, (hl_pending){.origin = at});
        break;
    case HL_ROLE_ISSUE:
    case HL_ROLE_ISSUE_APART:
        take(r, (hl_pending){.distance = HL_OPEN, .origin = at, .is_apart = flow->role == HL_ROLE_ISSUE_APART});
        break;
    case HL_ROLE_NONE:
        for (uint32_t i = 0; i < r->steps[at].argc; i++)
            EACH_ENTRY (entry, s, arg_of(r, at, i)) take(r, *entry);
        if (needs_bundle(r)) bundle(r, at);
        break;
    }
    hold(r, s, at);
}

static void follow_range(run *r, state *s, uint32_t begin, uint32_t end);

static void follow_trip(run *r, frame *f, state *s, uint32_t loop) {
    hl_tokens_clear(&f->continues);
    follow_range(r, s, loop + 1, r->steps[loop].end);
    join(r, s, &f->continues, 0);
}

/* Leaves in `s` the state after one trip or more. Out of budget, a loop starts from all that its head has ever seen, which is
 * less exact but stops nested loops from multiplying their trips. */
static void settle(run *r, frame *f, state *s, uint32_t loop) {
    record *own = &r->records[loop];
    if (r->budget <= 0 && !own->head) own->head = HL_NEW(r->scratch, state, 1);
    hl_tokens_clear(&f->head);
    state *head = own->head ? own->head : &f->head;
    join(r, head, s, 0);
    do {
        copy_state(r, s, head);
        follow_trip(r, f, s, loop);
    } while (join(r, head, s, 0));
}

static void follow_loop(run *r, frame *f, state *s, uint32_t at) {
    const hl_op *loop = r->steps[at].op;
    if (r->flows[at].role == HL_ROLE_FIXED_WAIT) hl_tokens_complete(r->scratch, s, r->flows[at].count, 0);
    frame *outer = r->loop;
    r->loop = f;
    hl_tokens_clear(&f->breaks);
    int64_t left = hl_trip_count(loop);
    for (int trip = 0; left > 0 && trip < MAX_EXACT_TRIPS && r->budget > 0; trip++) {
        copy_state(r, &f->before, s);
        follow_trip(r, f, s, at);
        left = hl_tokens_equal(s, &f->before) ? 0 : left - 1;
    }
    if (left) {
        copy_state(r, &f->before, s);
        settle(r, f, s, at);
        if (loop->code == HL_LOOP) hl_tokens_clear(s);
        else if (left < 0 && !(loop->marks & HL_MARK_IN_RANGE)) join(r, s, &f->before, at);
    }
    join(r, s, &f->breaks, 0);
    r->loop = outer;
}

static void follow_if(run *r, frame *f, state *s, uint32_t at) {
    const hl_token_step *step = &r->steps[at];
    const hl_op *condition = step->op->args[0];
    if (!hl_is_const(condition)) {
        copy_state(r, &f->other, s);
        follow_range(r, s, at + 1, step->last_region);
        for (int32_t i = 0; i < r->flows[at].idle_turns; i++) take_turn(r, &f->other, at);
        follow_range(r, &f->other, step->last_region, step->end);
        join(r, s, &f->other, at);
    } else if (condition->attr[0]) {
        follow_range(r, s, at + 1, step->last_region);
    } else {
        follow_range(r, s, step->last_region, step->end);
    }
}

static void follow_construct(run *r, state *s, uint32_t at) {
    frame *outer = r->frame;
    r->frame = outer->inner = outer->inner ? outer->inner : HL_NEW(r->scratch, frame, 1);
    trim(r, s, at); /* before the paths part: what one alone gave up would come back where they meet */
    if (r->steps[at].code == HL_IF) follow_if(r, r->frame, s, at);
    else follow_loop(r, r->frame, s, at);
    r->frame = outer;
}

/* A construct that only issues open copies and moves tokens runs on the holders that it names, however many others there are. */
static void follow_on_part(run *r, state *s, uint32_t at) {
    hl_tokens_clear(&r->part);
    r->part.reachable = true;
    for (uint32_t inner = at + 1; inner < r->steps[at].end; inner++) {
        hl_tokens_move(r->scratch, &r->part, s, r->steps[inner].holder);
        for (uint32_t i = 0; i < r->steps[inner].argc; i++) hl_tokens_move(r->scratch, &r->part, s, arg_of(r, inner, i));
    }
    r->is_on_part = true;
    follow_construct(r, &r->part, at);
    r->is_on_part = false;
    drop_unread(r, &r->part, r->steps[at].end - 1);
    for (uint32_t i = 0; i < r->part.list.count; i++) hl_tokens_add(r->scratch, s, r->part.list.items[i]);
    if (!r->part.reachable) hl_tokens_clear(s);
}

static bool is_construct(const hl_token_step *step) { return step->last_region; }
static bool is_jump(const hl_token_step *step) { return hl_op_table[step->code].effects & HL_IS_ENDS_REGION; }

static void follow_jump(run *r, state *s, uint32_t at) {
    for (uint32_t i = 0; i < s->list.count; i++)
        if (!s->list.items[i].fork) s->list.items[i].fork = at;
    if (r->steps[at].code != HL_RETURN && r->loop)
        join(r, r->steps[at].code == HL_BREAK ? &r->loop->breaks : &r->loop->continues, s, 0);
    hl_tokens_clear(s);
}

static void follow_range(run *r, state *s, uint32_t begin, uint32_t end) {
    for (uint32_t at = begin; at < end && s->reachable; at = r->steps[at].end) {
        const hl_token_step *step = &r->steps[at];
        r->budget--;
        if (r->records[at].reach == NO_HOLDER) continue;
        if (is_construct(step)) {
            if (r->records[at].reach == NAMED_HOLDERS && !r->is_on_part) follow_on_part(r, s, at);
            else follow_construct(r, s, at);
        } else if (is_jump(step)) {
            follow_jump(r, s, at);
        } else {
            follow_step(r, s, at);
        }
    }
}

static reach own_reach(const hl_token_step *step, hl_role role) {
    if (role == HL_ROLE_ISSUE || role == HL_ROLE_ISSUE_APART) return NAMED_HOLDERS;
    if (role || is_jump(step)) return EVERY_HOLDER;
    return step->holder && !step->own_queue ? NAMED_HOLDERS : NO_HOLDER;
}

static reach survey(run *r, uint32_t begin, uint32_t end) {
    reach most = NO_HOLDER;
    for (uint32_t at = begin; at < end; at = r->steps[at].end) {
        hl_flow *flow = &r->flows[at];
        *flow = (hl_flow){.role = flow->role,
                          .idle_turns = flow->idle_turns,
                          .count = flow->role == HL_ROLE_FIXED_WAIT ? flow->count : HL_NO_WAIT};
        if (flow->role == HL_ROLE_WAIT) HL_PUSH(r->scratch, r->waits, at);
        reach found = (reach)hl_max(own_reach(&r->steps[at], flow->role), survey(r, at + 1, r->steps[at].end));
        r->records[at] = (record){.reach = found, .need.distance = HL_NO_WAIT};
        most = (reach)hl_max(most, found);
    }
    return most;
}

/* Given the other waits as they were in the last round. */
static bool can_rise(const run *r, uint32_t wait) { return r->records[wait].need.distance > r->flows[wait].count; }

/* Two waits that make each other needless would rise and fall together for ever, so late rounds raise only one. */
static void begin_round(run *r, int round) {
    bool raises = true;
    for (uint32_t i = r->waits.count; i-- > 0;) {
        uint32_t wait = r->waits.items[i];
        if (raises && can_rise(r, wait)) {
            set_count(r, wait);
            raises = round < ROUNDS_FOR_ALL;
        }
        r->flows[wait].drains_older = false;
        r->records[wait].need = (hl_pending){.distance = HL_NO_WAIT};
    }
    r->budget = (int64_t)VISITS_FOR_EACH_STEP * (r->outline->count + 1024);
    r->room = LEAST_ROOM;
    r->unsettled = false;
}

/* A count only falls during a round, so the effects assumed on the way were never stronger than the real ones, and each round's
 * result is safe. A further round starts from that result, to learn what the stronger effects make needless. */
void hl_follow_tokens(const hl_outline *outline, hl_flow *flows, hl_arena *scratch) {
    frame body = {0};
    run r = {outline, outline->steps, flows, HL_NEW(scratch, record, outline->count), scratch, .frame = &body, .unsettled = true};
    survey(&r, 1, outline->count);
    state s = {0};
    for (int round = 0; r.unsettled && round < MAX_ROUNDS; round++) {
        begin_round(&r, round);
        hl_tokens_clear(&s);
        s.reachable = true;
        follow_range(&r, &s, 1, outline->count);
        for (uint32_t i = 0; i < r.waits.count; i++) r.unsettled |= can_rise(&r, r.waits.items[i]);
        for (uint32_t at = 0; r.budget <= 0 && at < outline->count; at++) r.records[at].head = NULL;
    }
    while (unbundle(&r)) {
    }
}
