/* Turns roles into branches on the warp's id, and each barrier into one for its own threads. It adds the producer's warps to the
 * block, and keeps the user's ids to the user's threads. It comes after the last pass that makes code for a whole team. */
#include "haul/lowlevel.h"
#include "haul/memory.h"
#include "haul/sync.h"
#include "pass/tile/roles.h"
#include "pass/tile/support.h"

/* Where some warps meet: at a named barrier, or on a chip that has none, at a counter in shared memory. */
typedef struct meeting {
    int64_t first, warps;
    uint32_t id;
    hl_op *counter, *goal;
} meeting;

typedef struct confiner {
    hl_unit *unit;
    const hl_op *producer;
    bool multicasts;
    HL_LIST(meeting) meetings;
    hl_op *setup; /* an `if` that clears the counters, and joins the kernel last */
} confiner;

static meeting meeting_of(confiner *c, const hl_op *barrier, int64_t first, int64_t warps) {
    for (const meeting *m = c->meetings.items; m < c->meetings.items + c->meetings.count; m++)
        if (m->first == first && m->warps == warps) return *m;
    haul_kernel *k = c->unit->k;
    meeting m = {first, warps, .id = hl_lowest_free_barrier(k)};
    if (!hl_target_has(c->unit->target, HL_HAS_NAMED_BARRIERS) || m.id == HL_NAMED_BARRIERS) {
        if (!c->setup) (c->setup = hl_op_create(k, HL_IF, HAUL_VOID, 1, NULL))->loc = k->loc;
        hl_emitter e = hl_inside(c->setup, 0);
        m.counter = hl_add_array(k, "role_barrier", barrier->loc, HAUL_U32, 1, (int64_t[]){1});
        m.goal = hl_kernel_variable(k, hl_int(k, HAUL_U32, 0));
        hl_emit_store(&e, HL_VIEW(&e, HL_AT, 0, m.counter, hl_i32(&e, 0)), hl_int(k, HAUL_U32, 0));
    }
    HL_PUSH(&c->unit->scratch, c->meetings, m);
    return m;
}

/* Each warp adds one, and waits until all have, asleep so that the others get its slots. The counter only rises, and may wrap. */
static void meet_at_counter(hl_emitter *e, meeting m) {
    hl_op *place = HL_VIEW(e, HL_AT, 0, m.counter, hl_i32(e, 0)), *goal = hl_binary_int(e, HL_ADD, hl_get(e, m.goal), m.warps);
    hl_set(e, m.goal, goal);
    hl_emit(e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
    hl_emitter first = hl_when(e, hl_binary_int(e, HL_EQ, hl_emit(e, HL_LANE_ID, HAUL_I32, 0, NULL), 0));
    hl_op *arrival = HL_EMIT(&first, HL_ATOMIC, HAUL_U32, place, hl_int(e->k, HAUL_U32, 1));
    arrival->attr[0] = HAUL_ATOMIC_ADD;
    arrival->attr[1] = HAUL_RELEASE;
    arrival->attr[2] = HAUL_SCOPE_BLOCK;
    hl_emitter spin = hl_inside(hl_emit(e, HL_LOOP, HAUL_VOID, 0, NULL), 0);
    hl_op *seen = HL_EMIT(&spin, HL_ATOMIC_LOAD, HAUL_U32, place);
    seen->attr[0] = HAUL_ACQUIRE;
    seen->attr[1] = HAUL_SCOPE_BLOCK;
    hl_op *excess = hl_bitcast(&spin, HAUL_I32, hl_binary(&spin, HL_SUB, seen, goal));
    hl_emitter done = hl_when(&spin, hl_binary_int(&spin, HL_GE, excess, 0));
    hl_emit(&done, HL_BREAK, HAUL_VOID, 0, NULL);
    hl_op *nap = HL_EMIT(&spin, HL_INTRINSIC, HAUL_VOID, hl_int(e->k, HAUL_U32, 1));
    nap->text = HL_NEW(&e->k->arena, const char *, 2);
    nap->text[0] = "llvm.amdgcn.s.sleep";
    nap->attr[0] = HAUL_EFFECT_VOLATILE;
    hl_emit(e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
}

static void meet(confiner *c, hl_emitter *e, const hl_op *barrier) {
    const hl_op *role = hl_role_around(e->region);
    int64_t threads = hl_team_size(e), warps = threads / c->unit->target->info.warp_size;
    if (warps == 1) {
        hl_emit(e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
        return;
    }
    meeting m = meeting_of(c, barrier, role ? role->args[0]->attr[0] : 0, warps);
    if (m.counter) meet_at_counter(e, m);
    else hl_emit_attr(e, HL_NAMED_BARRIER, HAUL_VOID, m.id)->attr[1] = threads;
}

/* No block may end while another can still arrive on its mbarriers. A pair's consumers have met already, to free its memory. */
static void leave(const confiner *c, hl_emitter *e) {
    if (!c->multicasts ||
        (c->unit->cells.is_paired && c->unit->cells.issuer && !hl_region_within(e->region, c->producer->regions)))
        return;
    hl_emit(e, HL_CLUSTER_ARRIVE, HAUL_VOID, 0, NULL);
    hl_emit(e, HL_CLUSTER_WAIT, HAUL_VOID, 0, NULL);
}

static hl_op *confine(void *context, hl_emitter *e, hl_op *op) {
    confiner *c = context;
    if (op->marks & HL_MARK_OF_RING) return op;
    if (op->code == HL_RETURN) leave(c, e);
    if (op->code == HL_BARRIER && (c->producer || hl_team_size(e) < hl_block_threads(e->k))) {
        meet(c, e, op);
        return NULL;
    }
    /* The block is larger now, and this tells the ranges that a consumer's ids are not. */
    int64_t threads = c->producer ? hl_block_threads(e->k) : 0;
    int64_t count = op->code == HL_WARP_ID                     ? threads / c->unit->target->info.warp_size
                    : op->code == HL_THREAD_ID && !op->attr[0] ? threads
                                                               : 0;
    return count ? hl_binary_int(e, hl_is_power_of_two(count) ? HL_AND : HL_MIN, hl_emit_like(e, op, NULL), count - 1) : op;
}

static hl_op *test_warp(void *context, hl_emitter *e, hl_op *op) {
    (void)context;
    if (op->code != HL_ROLE) return op;
    hl_op *warp = hl_emit(e, HL_WARP_ID, HAUL_I32, 0, NULL), *from = hl_binary_int(e, HL_GE, warp, op->attr[0]);
    return hl_binary(e, HL_AND, from, hl_binary_int(e, HL_LT, warp, op->attr[0] + op->attr[1]));
}

/* The producer's role keeps what "count registers" put first in it, which all its threads run. */
static void add_producer(const confiner *c, hl_op *role) {
    haul_kernel *k = role->kernel;
    hl_emitter end = {k, &k->body, NULL, k->loc}, inside = hl_inside(role, 0);
    if (!hl_region_jumps(&k->body)) leave(c, &end);
    k->block[0] += (uint32_t)role->args[0]->attr[2];
    hl_op *elected = hl_emit(&inside, HL_ELECT, HAUL_BOOL, 0, NULL), *warp = hl_emit(&inside, HL_WARP_ID, HAUL_I32, 0, NULL);
    hl_op *has_work =
        hl_binary_int(&inside, c->unit->cells.issuer ? HL_LE : HL_EQ, warp, role->args[0]->attr[0] + !!c->unit->cells.issuer);
    hl_emitter one = hl_when(&inside, hl_binary(&inside, HL_AND, elected, has_work));
    for (hl_op *op = role->regions->first, *next; op != elected; op = next) {
        next = op->next;
        if (op->code == HL_SET_REGISTERS) continue;
        hl_op_remove(op);
        hl_op_insert(one.region, NULL, op);
    }
    leave(c, &inside);
    hl_emit(&inside, HL_RETURN, HAUL_VOID, 0, NULL);
}

void hl_confine_roles(hl_unit *unit) {
    haul_kernel *k = unit->k;
    bool has_roles = false;
    HL_WALK (op, &k->body) has_roles |= op->code == HL_ROLE;
    if (!has_roles) return;
    hl_op *producer = hl_find_producer(k);
    confiner c = {unit, producer, hl_multicasts(k), .setup = NULL};
    hl_rewrite(k, confine, &c);
    if (producer) add_producer(&c, producer);
    hl_rewrite(k, test_warp, NULL);
    if (!c.setup) return;
    hl_emitter top = {k, &k->body, k->body.first, k->loc};
    c.setup->args[0] = hl_is_leader(&top);
    hl_op_insert(top.region, top.before, c.setup);
    hl_emit(&top, HL_BARRIER, HAUL_VOID, 0, NULL);
}
