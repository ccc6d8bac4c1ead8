/* Moves the products in tensor memory to the issuer, which runs a slice of the kernel as the producer does. For a GEMM:
 *
 *     the issuer                                          the consumers
 *     for each tile n                                     for each tile n
 *         wait until go[n % 2] has let tile n - 2 go          wait for done[n % 2]
 *         for each trip:  turn the ring; multiply             load the sums
 *         commit to done[n % 2]                               arrive on go[n % 2]; store the tile
 *
 * A run that needs something of the consumers has its `go` where the run stood. In a pair both blocks' consumers arrive on the
 * even block's `go`, and the odd block's issuer only tells that block when its own loads have landed. "build rings" writes out
 * each `turn_ring` that this pass leaves in an issuer. It needs the producer's role. */
#include "pass/cells/issuer.h"
#include "pass/tile/roles.h"

typedef struct builder {
    hl_unit *unit;
    hl_op *const *pure;
    hl_run **of_statement; /* by id: the run that it is in */
    hl_op *setup;          /* an `if` that initialises the mbarriers */
    hl_op *ended;          /* an mbarrier for the issuer's last commit */
    uint32_t reached;      /* the blocks that its commits arrive in */
    /* While the issuer is cloned. */
    bool relays;
    const hl_run *run;
    uint32_t part;
} builder;

static uint32_t slots_of(const hl_run *run) { return run->doubled.count ? 2 : 1; }
static uint32_t warps_of(const hl_unit *unit) { return hl_block_threads(unit->k) / unit->target->info.warp_size; }

static hl_op *add_mbarriers(const builder *b, const char *name, hl_loc loc, uint32_t parts, uint32_t slots, uint32_t arrivals) {
    hl_op *array = hl_add_array(b->unit->k, name, loc, HAUL_MBARRIER, 2, (int64_t[]){parts, slots});
    hl_emitter e = hl_inside(b->setup, 0);
    e.loc = loc;
    for (uint32_t i = 0; i < parts * slots; i++)
        HL_EMIT(&e, HL_MBAR_INIT, HAUL_VOID, HL_VIEW(&e, HL_AT, 0, array, hl_i32(&e, i / slots), hl_i32(&e, i % slots)),
                hl_i32(&e, arrivals));
    return array;
}

/* The roles come first in the kernel. */
static void declare_first(hl_op *memory) {
    hl_op_remove(memory);
    hl_op_insert(&memory->kernel->body, memory->kernel->body.first, memory);
}

static void prepare(const builder *b, hl_run *run) {
    haul_kernel *k = b->unit->k;
    hl_loc loc = run->loc;
    uint32_t arrivals = warps_of(b->unit) / run->parts << b->unit->cells.is_paired;
    run->go = add_mbarriers(b, hl_arena_format(&k->arena, "products_of_line_%u_go", loc.line), loc, run->parts, slots_of(run),
                            arrivals);
    run->done =
        add_mbarriers(b, hl_arena_format(&k->arena, "products_of_line_%u_done", loc.line), loc, run->parts, slots_of(run), 1);
    for (uint32_t i = 0; i < run->memories.count; i++) declare_first(run->memories.items[i]);
    run->count = hl_kernel_variable(k, hl_int(k, HAUL_U32, 0));
    for (uint32_t i = 0; i < run->doubled.count; i++) {
        hl_home *home = run->doubled.items[i]->home;
        home->turn = run->count;
        hl_set_columns(home->memory, 2 * home->memory->attr[1]);
    }
    for (hl_op *op = run->first; op != run->last->next; op = op->next) b->of_statement[op->id] = run;
    const char *slots = !run->doubled.count ? ""
                        : run->sums_read    ? "; the sums have two slots, so the next products run while these are read"
                                            : "; the operands that threads make have two slots";
    if (run->products.count)
        hl_note(b->unit, loc, (haul_note){.kind = HAUL_NOTE_REMARK}, "a warp of their own issues these products%s%s",
                run->parts > 1 ? ", 128 rows at a time in turn" : "", slots);
}

/* The number of the time `back` before the present one. */
static hl_op *time_of(hl_emitter *e, const hl_run *run, int64_t back) {
    return hl_binary_int(e, HL_SUB, hl_get(e, run->count), back);
}
static void count_time(hl_emitter *e, const hl_run *run) {
    hl_set(e, run->count, hl_binary_int(e, HL_ADD, hl_get(e, run->count), 1));
}

static hl_op *mbarrier_at(hl_emitter *e, const hl_run *run, hl_op *array, hl_op *part, hl_op *time) {
    return HL_VIEW(e, HL_AT, 0, array, part, hl_convert(e, HAUL_I32, hl_binary_int(e, HL_AND, time, slots_of(run) - 1)));
}

/* A time before the first passes at once. */
static void wait_for(hl_emitter *e, const hl_run *run, hl_op *array, hl_op *part, int64_t back) {
    hl_op *time = time_of(e, run, back), *mbarrier = mbarrier_at(e, run, array, part, time);
    HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, mbarrier, hl_binary_int(e, HL_AND, hl_binary_int(e, HL_SHR, time, slots_of(run) - 1), 1))
        ->marks = HL_MARK_PLACED;
}

static void commit(hl_emitter *e, hl_op *mbarrier, uint32_t blocks) {
    HL_EMIT(e, HL_MBAR_ARRIVE_AFTER_PRODUCTS, HAUL_VOID, mbarrier, hl_i32(e, blocks > 1 ? (1 << blocks) - 1 : 0))->marks =
        HL_MARK_PLACED;
}

/* The issuer's side */

static void issue_run(hl_cloner *c, hl_emitter *e, const hl_run *run) {
    builder *b = c->context;
    b->run = run;
    for (b->part = 0; b->part < run->parts; b->part++) {
        e->loc = run->loc;
        wait_for(e, run, run->go, hl_i32(e, b->part), run->sums_read ? slots_of(run) : 0);
        for (const hl_op *op = run->first; op != run->last->next; op = op->next)
            if (op->id < c->count && c->wanted[op->id] && !c->intercept(c, e, op)) hl_clone_op(c, e, op);
        commit(e, mbarrier_at(e, run, run->done, hl_i32(e, b->part), time_of(e, run, 0)), 1 + b->unit->cells.is_paired);
    }
    count_time(e, run);
    b->run = NULL;
}

/* No commit may be on its way when a block's shared memory goes. */
static void end_issuer(const builder *b, hl_emitter *e) {
    hl_op *mbarrier = HL_VIEW(e, HL_AT, 0, b->ended, hl_i32(e, 0), hl_i32(e, 0));
    if (!b->relays) commit(e, mbarrier, b->reached);
    HL_EMIT(e, HL_MBAR_WAIT, HAUL_VOID, mbarrier, hl_i32(e, 0))->marks = HL_MARK_PLACED;
}

static bool intercept(hl_cloner *c, hl_emitter *e, const hl_op *op) {
    builder *b = c->context;
    const hl_run *run = b->run || b->relays ? NULL : b->of_statement[op->id];
    if (run) {
        if (op == run->first) issue_run(c, e, run);
        return true;
    }
    if (op->code == HL_RETURN) end_issuer(b, e);
    if (hl_is_tile_load(op) && op->copy->group == op->id) {
        e->loc = op->loc;
        HL_EMIT(e, HL_TURN_RING, HAUL_VOID, hl_array_loaded_by(op))->attr[0] = b->relays;
    }
    for (uint32_t part = 0; op->code == HL_MMA && b->run && part < op->args[0]->home->parts; part++)
        if (b->run->parts == 1 || part == b->part) hl_issue_part(b->unit, e, op, c, part);
    return hl_is_tile_load(op) || op->code == HL_MMA || op->code == HL_LEND;
}

static void clone_issuer(builder *b, hl_emitter e, const bool *wanted, uint32_t ids) {
    hl_cloner cloner = {HL_NEW(&b->unit->scratch, hl_op *, ids), ids, wanted, intercept, b};
    hl_clone_region(&cloner, &e, &e.k->body);
    if (!hl_region_jumps(e.region)) end_issuer(b, &e);
}

/* The producer's code becomes the other arm of a branch on the warp. */
static void add_role(builder *b, hl_op *role, const bool *wanted, uint32_t ids) {
    hl_op *own = role->regions->first;
    while (own->code == HL_SET_REGISTERS) own = own->next;
    hl_emitter e = {role->kernel, role->regions, own, role->loc};
    hl_op *is_issuer = hl_binary_int(&e, HL_NE, hl_emit(&e, HL_WARP_ID, HAUL_I32, 0, NULL), role->args[0]->attr[0]);
    hl_op *issuer = b->unit->cells.issuer = HL_EMIT(&e, HL_IF, HAUL_VOID, is_issuer);
    while ((own = issuer->next)) {
        hl_op_remove(own);
        hl_op_insert(&issuer->regions[1], NULL, own);
    }
    e = hl_inside(issuer, 0);
    if (b->unit->cells.is_paired)
        issuer = HL_EMIT(&e, HL_IF, HAUL_VOID, hl_binary_int(&e, HL_EQ, hl_emit(&e, HL_CLUSTER_RANK, HAUL_I32, 0, NULL), 0));
    for (uint32_t arm = 0; arm <= b->unit->cells.is_paired; arm++) {
        b->relays = arm;
        clone_issuer(b, hl_inside(issuer, arm), wanted, ids);
    }
}

/* The consumers' side */

static hl_op *own_part(const builder *b, hl_emitter *e, const hl_run *run) {
    return run->parts > 1 ? hl_binary_int(e, HL_DIV, hl_team_warp_id(e), warps_of(b->unit) / run->parts) : hl_i32(e, 0);
}

static void mark_arrays(const builder *b, hl_emitter *e, const hl_run *run, hl_opcode code) {
    hl_op_list arrays = {0};
    for (uint32_t i = 0; i < run->arrays.count; i++)
        if (code == HL_RECLAIM || !b->pure[run->arrays.items[i]->id]) HL_PUSH(&b->unit->scratch, arrays, run->arrays.items[i]);
    if (arrays.count) hl_emit(e, code, HAUL_VOID, arrays.count, arrays.items);
}

static void say_go(const builder *b, hl_emitter e, const hl_run *run) {
    if (!run->sums_read) mark_arrays(b, &e, run, HL_LEND);
    hl_emit(&e, HL_WARP_BARRIER, HAUL_VOID, 0, NULL);
    hl_op *go = mbarrier_at(&e, run, run->go, own_part(b, &e, run), time_of(&e, run, 0));
    count_time(&e, run);
    hl_emitter one = hl_when(&e, hl_emit(&e, HL_ELECT, HAUL_BOOL, 0, NULL));
    if (b->unit->cells.is_paired) HL_EMIT(&one, HL_MBAR_ARRIVE_REMOTE, HAUL_VOID, go, hl_i32(&e, 0))->marks = HL_MARK_PLACED;
    else HL_EMIT(&one, HL_MBAR_ARRIVE, HAUL_U64, go, hl_i32(&e, 0));
}

static void place_waits(const builder *b, const hl_run *run) {
    haul_kernel *k = b->unit->k;
    for (uint32_t i = 0; i < run->awaits.count; i++) {
        hl_op *before = run->awaits.items[i];
        if (!before && hl_region_jumps(&k->body)) continue;
        hl_emitter e = {k, before ? before->parent : &k->body, before, run->loc};
        wait_for(&e, run, run->done, own_part(b, &e, run), !run->sums_read);
        mark_arrays(b, &e, run, HL_RECLAIM);
    }
    if (!run->reclaims) return;
    hl_emitter e = hl_before(run->reclaims);
    wait_for(&e, run, run->done, own_part(b, &e, run), slots_of(run));
}

static uint32_t blocks_reached(const hl_unit *unit) {
    uint32_t blocks = 1 + unit->cells.is_paired;
    HL_WALK (op, &unit->k->body)
        if (hl_is_tile_load(op) && op->copy->for_issuer) blocks = (uint32_t)hl_max(blocks, op->copy->shares);
    return blocks;
}

/* "lower cells" publishes the mbarriers, at the barrier that follows the allocation. */
static void place_setup(const builder *b, hl_op *role) {
    hl_emitter top = hl_before(role), inside = hl_inside(b->setup, 0);
    hl_emit(&inside, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
    if (b->reached > 1) hl_emit(&inside, HL_FENCE_MBAR_INIT, HAUL_VOID, 0, NULL);
    b->setup->args[0] = hl_is_leader(&top);
    hl_op_insert(top.region, top.before, b->setup);
}

void hl_add_issuer(hl_unit *unit) {
    haul_kernel *k = unit->k;
    if (!unit->cells.has_issuer) return;
    builder b = {unit, hl_find_pure_operands(unit), .reached = blocks_reached(unit)};
    hl_runs runs = hl_find_runs(unit, b.pure);
    uint32_t ids = k->op_count;
    bool *wanted = HL_NEW(&unit->scratch, bool, ids);
    const char *reason;
    hl_slice_for_issuer(unit, wanted, &reason);
    for (uint32_t i = 0; i < runs.count; i++) wanted[runs.items[i]->first->id] = true;
    b.of_statement = HL_NEW(&unit->scratch, hl_run *, ids);
    (b.setup = hl_op_create(k, HL_IF, HAUL_VOID, 1, NULL))->loc = k->loc;
    b.ended = add_mbarriers(&b, "products_ended", k->loc, 1, 1, unit->cells.is_paired ? 1 : b.reached);
    for (uint32_t i = 0; i < runs.count; i++) prepare(&b, runs.items[i]);
    hl_op *role = hl_find_producer(k);
    add_role(&b, role, wanted, ids);
    place_setup(&b, role);
    uint32_t consumers = k->op_count;
    for (uint32_t i = 0; i < runs.count; i++) place_waits(&b, runs.items[i]);
    for (hl_run **run = runs.items; run < runs.items + runs.count; run++)
        say_go(&b, (*run)->sums_read ? hl_after((*run)->sums_read) : hl_before((*run)->first), *run);
    for (hl_run **run = runs.items; run < runs.items + runs.count; run++)
        for (uint32_t i = 0; i < (*run)->products.count; i++) hl_op_remove((*run)->products.items[i]);
    HL_WALK (op, &k->body)
        if (op->id >= ids && (hl_effects(op) & HL_IS_WRITES || (op->code == HL_WARP_ID && op->id < consumers)) &&
            op->code != HL_TURN_RING)
            op->marks |= HL_MARK_OF_RING;
}
