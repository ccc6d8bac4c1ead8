/* One warp allocates all of a block's tensor memory when the block starts, and frees it at each place where the block ends. */
#include "pass/cells/cells.h"
#include "pass/tile/roles.h"

/* The first warps run ahead of "confine roles", which must leave their ids and barriers to the whole block. */
static hl_op *for_whole_block(hl_op *op) {
    op->marks |= HL_MARK_OF_RING;
    return op;
}

static void meet(hl_emitter *e, bool in_cluster, uint32_t marks) {
    hl_emit(e, in_cluster ? HL_CLUSTER_ARRIVE : HL_BARRIER, HAUL_VOID, 0, NULL)->marks = marks;
    if (in_cluster) hl_emit(e, HL_CLUSTER_WAIT, HAUL_VOID, 0, NULL)->marks = marks;
}

hl_emitter hl_in_issuing_block(const hl_unit *unit, hl_emitter *e) {
    if (!unit->cells.is_paired) return *e;
    hl_op *rank = hl_emit(e, HL_CLUSTER_RANK, HAUL_I32, 0, NULL);
    return hl_when(e, hl_binary_int(e, HL_EQ, hl_binary_int(e, HL_AND, rank, 1), 0));
}

static void add_mbarriers(hl_unit *unit, hl_emitter *e, hl_op *warp) {
    int64_t warps = hl_block_threads(e->k) / unit->target->info.warp_size;
    unit->cells.mbarriers = hl_add_array(e->k, "products_done", e->loc, HAUL_MBARRIER, 2, (int64_t[]){warps, 2});
    hl_op *elected = hl_emit(e, HL_ELECT, HAUL_BOOL, 0, NULL);
    hl_emitter one = hl_when(e, hl_binary(e, HL_AND, elected, hl_binary_int(e, HL_LT, warp, warps)));
    for (int64_t i = 0; i < 2; i++)
        HL_EMIT(&one, HL_MBAR_INIT, HAUL_VOID, HL_VIEW(&one, HL_AT, 0, unit->cells.mbarriers, warp, hl_i32(e, i)), hl_i32(e, 1));
    hl_emit(&one, HL_FENCE_PROXY, HAUL_VOID, 0, NULL)->marks = HL_MARK_PLACED;
}

/* Each of a pair's blocks must be running before the other allocates. A producer comes behind its ring's cluster barrier. */
static hl_op *allocate(hl_unit *unit, bool commits_in_turn) {
    haul_kernel *k = unit->k;
    hl_op *producer = hl_find_producer(k);
    hl_emitter e = {k, &k->body, producer ? producer : k->body.first, k->loc};
    if (unit->cells.is_paired && !(producer && hl_multicasts(k))) meet(&e, true, HL_MARK_OF_RING);
    hl_op *array = hl_add_array(k, "tensor_memory_address", k->loc, HAUL_U32, 1, (int64_t[]){1});
    hl_op *place = HL_VIEW(&e, HL_AT, 0, array, hl_i32(&e, 0)),
          *warp = for_whole_block(hl_emit(&e, HL_WARP_ID, HAUL_I32, 0, NULL));
    hl_emitter first = hl_when(&e, hl_binary_int(&e, HL_EQ, warp, 0));
    HL_EMIT(&first, HL_TCGEN_ALLOCATE, HAUL_VOID, place);
    hl_emit(&first, HL_TCGEN_RELEASE, HAUL_VOID, 0, NULL);
    if (commits_in_turn) add_mbarriers(unit, &e, warp);
    meet(&e, unit->cells.is_paired || (unit->cells.issuer && hl_multicasts(k)), HL_MARK_OF_RING);
    hl_op *address = hl_bitcast(&e, HAUL_I32, hl_emit_load(&e, place, 1));
    return HL_EMIT(&e, HL_UNIFORM, HAUL_I32, address);
}

/* No commit may be on its way either, when the block's shared memory goes. */
static void release(const hl_unit *unit, hl_emitter *e, hl_op *address, bool has_loose_work) {
    if (has_loose_work) {
        hl_emitter issuing = hl_in_issuing_block(unit, e);
        hl_emit(&issuing, HL_COMMIT_IN_TURN, HAUL_VOID, 0, NULL);
    }
    for (int64_t pending = 1; unit->cells.mbarriers && pending >= 0; pending--)
        hl_emit_attr(e, HL_WAIT_COUNT, HAUL_VOID, HL_QUEUE_PRODUCTS)->attr[1] = pending;
    meet(e, unit->cells.is_paired, 0);
    hl_emitter first = hl_when(e, hl_binary_int(e, HL_EQ, hl_emit(e, HL_WARP_ID, HAUL_I32, 0, NULL), 0));
    hl_emit(&first, HL_TCGEN_ACQUIRE, HAUL_VOID, 0, NULL);
    HL_EMIT(&first, HL_TCGEN_FREE, HAUL_VOID, address);
}

hl_op *hl_allocate_cells(hl_unit *unit, bool commits_in_turn, bool has_loose_work) {
    haul_kernel *k = unit->k;
    hl_op *address = allocate(unit, commits_in_turn || has_loose_work);
    const hl_op *producer = hl_find_producer(k);
    HL_WALK (op, &k->body) {
        if (op->code != HL_RETURN || (producer && hl_region_within(op->parent, producer->regions))) continue;
        hl_emitter e = hl_before(op);
        release(unit, &e, address, has_loose_work);
    }
    hl_emitter end = {k, &k->body, NULL, k->loc};
    if (!hl_region_jumps(&k->body)) release(unit, &end, address, has_loose_work);
    return address;
}
