/* Writes out take_block, by cluster launch control. One thread of the cluster asks to cancel a launch as each trip begins, and
 * every reader learns the answer as the next begins. The readers are the user's threads, and the producer and the issuer if they
 * run the loop too. The producer is then the one to ask, since it is furthest ahead. Answers take turns in two slots. Before
 * trip n:
 *
 *     if n > 0:              wait until answer n - 1 is in its slot, and read it
 *                            if it names a cluster, tell the first block that it has been read
 *     the asker:             wait until all have read answer n - 2
 *     if there is a trip:    each block expects 16 bytes, and the asker asks
 *
 * No question follows an answer that names no cluster, as the hardware demands. Each block has awaited all its answers when its
 * loop ends, and the first block all the arrivals, so any may end when it likes. It comes after the barriers are placed, since it
 * needs none, and before roles are confined. */
#include "pass/tile/roles.h"
#include "pass/tile/support.h"

enum { SLOTS = 2, WORDS = 4, ANSWER_BYTES = 16 };

typedef struct taker {
    hl_unit *unit;
    uint32_t blocks;               /* of a cluster */
    hl_op *answers, *full, *empty; /* arrays */
    const hl_op *role;             /* of the producer and the issuer, or NULL */
    const hl_region *producer;     /* if it runs the loop */
    bool has_issuer;               /* likewise */
    hl_op *id;                     /* a variable of the last take_block */
} taker;

static bool is_one_thread(const taker *t, const hl_region *region) {
    return t->role && hl_region_within(region, t->role->regions);
}

static bool takes_blocks(const hl_region *region) {
    HL_WALK (op, region)
        if (op->code == HL_TAKE_BLOCK) return true;
    return false;
}

/* The threads that one arrival speaks for. */
static uint32_t threads_of_arrival(const hl_unit *unit) {
    uint32_t lanes = unit->target->info.warp_size;
    return hl_block_threads(unit->k) % lanes ? 1 : lanes;
}

static hl_op *rank_of(const taker *t, hl_emitter *e) {
    return t->blocks > 1 ? hl_emit(e, HL_CLUSTER_RANK, HAUL_I32, 0, NULL) : hl_i32(e, 0);
}

static hl_op *slot_of(hl_emitter *e, hl_op *number) { return hl_binary_int(e, HL_AND, number, SLOTS - 1); }
static hl_op *phase_of(hl_emitter *e, hl_op *number) { return hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, number, 1), 1); }

static void release_answer(const taker *t, hl_emitter *e, hl_op *slot) {
    hl_emit(e, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
    hl_op *speaks = hl_int(e->k, HAUL_BOOL, 1);
    if (!is_one_thread(t, e->region) && threads_of_arrival(t->unit) > 1) {
        hl_emit(e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
        speaks = hl_binary_int(e, HL_EQ, hl_emit(e, HL_LANE_ID, HAUL_I32, 0, NULL), 0);
    }
    hl_emitter one = hl_when(e, speaks);
    hl_op *empty = t->blocks > 1 ? HL_VIEW(&one, HL_PEER, 0, t->empty, hl_i32(e, 0)) : t->empty;
    HL_EMIT(&one, HL_MBAR_ARRIVE, HAUL_U64, HL_VIEW(&one, HL_AT, 0, empty, slot), hl_i32(e, 0))->marks = HL_MARK_PLACED;
}

/* The wait is not marked as placed, so that in a cluster it has the cluster's scope, as the answer does. */
static void read_answer(const taker *t, hl_emitter *e, hl_op *number, hl_op *goes_on) {
    hl_op *slot = slot_of(e, number), *full = HL_VIEW(e, HL_AT, 0, t->full, slot);
    HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, full, phase_of(e, number));
    hl_op *answer = hl_emit_load(e, HL_VIEW(e, HL_AT, 0, t->answers, slot, hl_i32(e, 0)), WORDS);
    hl_op *is_cancelled = HL_EMIT(e, HL_IS_CANCELLED, HAUL_BOOL, answer);
    hl_set(e, goes_on, is_cancelled);
    hl_emitter taken = hl_when(e, is_cancelled);
    hl_op *first = HL_EMIT(&taken, HL_FIRST_CANCELLED, HAUL_I32, answer);
    hl_set(&taken, t->id, hl_binary(&taken, HL_ADD, first, rank_of(t, &taken)));
    release_answer(t, &taken, slot);
}

/* One thread of each block runs this. */
static void ask(const taker *t, hl_emitter *e, hl_op *number, hl_op *has_trip) {
    hl_op *slot = slot_of(e, number), *is_first = hl_binary_int(e, HL_EQ, rank_of(t, e), 0);
    hl_emitter first = hl_when(e, is_first);
    hl_op *before = hl_binary_int(&first, HL_XOR, phase_of(&first, number), 1);
    HL_EMIT(&first, HL_MBAR_WAIT, HAUL_VOID, HL_VIEW(&first, HL_AT, 0, t->empty, slot), before)->marks = HL_MARK_PLACED;
    hl_emitter again = hl_when(e, has_trip);
    hl_op *full = HL_VIEW(&again, HL_AT, 0, t->full, slot);
    HL_EMIT(&again, HL_MBAR_ARRIVE, HAUL_U64, full, hl_i32(e, ANSWER_BYTES));
    hl_emitter asker = hl_when(&again, is_first);
    HL_EMIT(&asker, HL_TRY_CANCEL, HAUL_VOID, HL_VIEW(&asker, HL_AT, 0, t->answers, slot, hl_i32(e, 0)), full);
}

static hl_op *take(taker *t, hl_emitter *e) {
    hl_emitter outside = hl_before(hl_loop_around(e->region));
    hl_op *trips = hl_var(&outside, hl_i32(e, 0));
    t->id = hl_var(e, hl_emit_attr(e, HL_BLOCK_ID, HAUL_I32, 0));
    hl_op *number = hl_get(e, trips), *goes_on = hl_var(e, hl_int(e->k, HAUL_BOOL, 1));
    hl_set(e, trips, hl_binary_int(e, HL_ADD, number, 1));
    hl_emitter later = hl_when(e, hl_binary_int(e, HL_NE, number, 0));
    read_answer(t, &later, hl_binary_int(&later, HL_SUB, number, 1), goes_on);
    hl_op *has_trip = hl_get(e, goes_on);
    if (t->producer ? !hl_region_within(e->region, t->producer) : is_one_thread(t, e->region)) return has_trip;
    hl_emitter one = t->producer ? *e : hl_when(e, hl_is_leader(e));
    ask(t, &one, number, has_trip);
    return has_trip;
}

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    taker *t = context;
    if (op->code == HL_TAKE_BLOCK) return take(t, e);
    if (op->code != HL_TAKEN_BLOCK) return op;
    /* This changes nothing, and tells the later passes its range. */
    return hl_binary_int(e, HL_MIN, hl_binary_int(e, HL_AND, hl_get(e, t->id), INT32_MAX), INT32_MAX - 1);
}

/* The mbarriers are published before anything else runs, so the producer's warps take part too. */
static void set_up(const taker *t, hl_loc loc) {
    haul_kernel *k = t->unit->k;
    hl_op *rest = k->body.first;
    hl_emitter top = {k, &k->body, rest, loc}, leader = hl_when(&top, hl_is_leader(&top));
    int64_t readers =
        (int64_t)t->blocks * (hl_block_threads(k) / threads_of_arrival(t->unit) + (t->producer != NULL) + t->has_issuer);
    for (int64_t slot = 0; slot < SLOTS; slot++) {
        HL_EMIT(&leader, HL_MBAR_INIT, HAUL_VOID, HL_VIEW(&leader, HL_AT, 0, t->full, hl_i32(&top, slot)), hl_i32(&top, 1));
        HL_EMIT(&leader, HL_MBAR_INIT, HAUL_VOID, HL_VIEW(&leader, HL_AT, 0, t->empty, hl_i32(&top, slot)),
                hl_i32(&top, readers));
    }
    hl_emit(&leader, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
    if (t->blocks > 1) hl_emit(&leader, HL_FENCE_MBAR_INIT, HAUL_VOID, 0, NULL);
    hl_emit(&top, t->blocks > 1 ? HL_CLUSTER_ARRIVE : HL_BARRIER, HAUL_VOID, 0, NULL);
    if (t->blocks > 1) hl_emit(&top, HL_CLUSTER_WAIT, HAUL_VOID, 0, NULL);
    for (hl_op *op = k->body.first; op != rest; op = op->next) op->marks |= HL_MARK_OF_RING;
}

void hl_take_blocks(hl_unit *unit) {
    haul_kernel *k = unit->k;
    const hl_op *site = NULL, *producer = hl_find_producer(k);
    for (hl_op *op = k->body.first, *next; op; op = next) {
        next = hl_walk_next(op, &k->body);
        if (op->code == HL_TAKE_BLOCK) site = op;
        if (op->code == HL_BLOCKS) hl_op_remove(op);
    }
    if (!site) return;
    taker t = {.unit = unit, .blocks = (uint32_t)hl_max(hl_cluster_blocks(k), 1)};
    const hl_op *issuer = unit->cells.issuer;
    const hl_region *loading = issuer ? &issuer->regions[1] : producer ? producer->regions : NULL;
    t.role = producer;
    t.producer = (issuer || producer) && takes_blocks(loading) ? loading : NULL;
    t.has_issuer = issuer && takes_blocks(issuer->regions);
    t.answers = hl_add_array(k, "next_block", site->loc, HAUL_U32, 2, (int64_t[]){SLOTS, WORDS});
    t.full = hl_add_array(k, "next_block_full", site->loc, HAUL_MBARRIER, 1, (int64_t[]){SLOTS});
    t.empty = hl_add_array(k, "next_block_empty", site->loc, HAUL_MBARRIER, 1, (int64_t[]){SLOTS});
    hl_rewrite(k, visit, &t);
    set_up(&t, site->loc);
    unit->signature.chip_specific |= t.blocks > 1;
    hl_note(unit, site->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
            "this loop takes over %s that have not begun, and %s asks a trip ahead", t.blocks > 1 ? "clusters" : "blocks",
            t.producer ? "the producer" : "one thread");
}
