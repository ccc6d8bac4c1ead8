#include "pass/tile/roles.h"

#include "analysis/side_by_side.h"

/* The reserves are for what is not a tile. A role that gives registers up keeps the larger. */
enum { MOST_AFTER_TRADE = 240, RESERVE = 40, GIVERS_RESERVE = 56 };

uint32_t hl_product_registers(const haul_kernel *k) {
    int64_t registers = 0;
    HL_WALK (op, &k->body)
        if (op->code == HL_MMA && op->marks & HL_MARK_ASYNC) registers = hl_max(registers, op->attr[1]);
    return (uint32_t)registers;
}

/* Registers move by warpgroups, and only matter where the accumulators would not fit an equal share. */
uint32_t hl_producer_threads(const hl_unit *unit) {
    const haul_kernel *k = unit->k;
    bool trades = hl_product_registers(k) && hl_block_threads(k) >= 2 * HL_WARPGROUP && !k->max_registers && k->min_blocks <= 1;
    bool may_have_issuer = hl_product_registers(k) && hl_target_has(unit->target, HL_HAS_TENSOR_MEMORY);
    return trades ? HL_WARPGROUP : unit->target->info.warp_size << may_have_issuer;
}

uint32_t hl_consumer_registers(const hl_unit *unit, uint32_t added) {
    const haul_kernel *k = unit->k;
    uint32_t threads = hl_block_threads(k);
    uint32_t start = hl_thread_registers(unit->target, threads + added, k->min_blocks, k->max_registers);
    if (added < HL_WARPGROUP) return start;
    int64_t share = (start * (threads + added) - HL_PRODUCER_REGISTERS * added) / threads / HL_REGISTER_UNIT * HL_REGISTER_UNIT;
    return (uint32_t)hl_max(start, hl_min(share, MOST_AFTER_TRADE));
}

static void set_registers(hl_unit *unit, hl_emitter e, uint32_t count) {
    if (count != unit->k->max_registers) hl_emit_attr(&e, HL_SET_REGISTERS, HAUL_VOID, count);
    unit->signature.chip_specific = true;
}

static hl_emitter start_of(hl_op *role) { return (hl_emitter){role->kernel, role->regions, role->regions->first, role->loc}; }

/* Registers move by warpgroups, and are not given back. So the roles must be the last thing that the kernel does, and have all
 * its warps between them. Returns the first of those, or `count`. */
static uint32_t first_to_trade(const hl_unit *unit, const hl_share *shares, uint32_t count) {
    const haul_kernel *k = unit->k;
    if (!hl_has_async_products(unit->target) || k->max_registers || k->min_blocks > 1) return count;
    uint64_t left = (UINT64_C(1) << hl_block_threads(k) / unit->target->info.warp_size) - 1;
    const hl_op *expected = k->body.last;
    for (int32_t i = (int32_t)count - 1; i >= 0 && shares[i].role == expected; i--, expected = hl_role_before(expected)) {
        const int64_t *stated = expected->args[0]->attr;
        uint64_t own = ((UINT64_C(1) << stated[1]) - 1) << stated[0];
        if (stated[0] % 4 || stated[1] % 4 || own & ~left) break;
        if (!(left &= ~own)) return hl_block_threads(k) % HL_WARPGROUP ? count : (uint32_t)i;
    }
    return count;
}

static void trade_among_roles(hl_unit *unit, hl_share *shares, uint32_t count, uint32_t start) {
    int64_t pool = (int64_t)start * hl_block_threads(unit->k), takers = 0;
    for (hl_share *share = shares; share < shares + count; share++) {
        int64_t threads = share->role->args[0]->attr[2];
        share->granted = share->needed + RESERVE > start
                             ? 0
                             : (uint32_t)hl_min(hl_round_up(share->needed + GIVERS_RESERVE, HL_REGISTER_UNIT), start);
        pool -= share->granted * threads;
        takers += share->granted ? 0 : threads;
    }
    int64_t more = takers ? hl_min(pool / takers / HL_REGISTER_UNIT * HL_REGISTER_UNIT, MOST_AFTER_TRADE) : 0;
    if (more > start) unit->k->max_registers = start;
    for (hl_share *share = shares; share < shares + count; share++) {
        share->granted = more <= start ? start : share->granted ? share->granted : (uint32_t)more;
        if (more > start) set_registers(unit, start_of(share->role), share->granted);
    }
}

uint32_t hl_share_registers(hl_unit *unit, hl_share *shares, uint32_t count) {
    haul_kernel *k = unit->k;
    hl_op *producer = hl_find_producer(k);
    uint32_t added = producer ? (uint32_t)producer->args[0]->attr[2] : 0, own = hl_consumer_registers(unit, added);
    for (uint32_t i = 0; i < count; i++) shares[i].granted = own;
    if (added >= HL_WARPGROUP) {
        k->max_registers = hl_nvidia_registers(hl_block_threads(k) + added, k->min_blocks, 0);
        set_registers(unit, start_of(producer), HL_PRODUCER_REGISTERS);
        set_registers(unit, hl_after(producer), own);
    }
    uint32_t first = producer ? count : first_to_trade(unit, shares, count);
    if (first < count) trade_among_roles(unit, shares + first, count - first, own);
    return own;
}

/* A block is charged for every id up to its highest, and a multiprocessor has few to share out. */
uint32_t hl_lowest_free_barrier(const haul_kernel *k) {
    uint32_t taken = 1;
    HL_WALK (op, &k->body)
        if (op->code == HL_NAMED_BARRIER || op->code == HL_NAMED_ARRIVE) taken |= 1U << op->attr[0];
        else if (op->code == HL_AWAIT_TURN) taken |= ((1U << op->attr[2]) - 1) << op->attr[1];
    return hl_trailing_zeros(~taken);
}

bool hl_multicasts(const haul_kernel *k) {
    HL_WALK (op, &k->body)
        if (op->marks & HL_MARK_PLACED &&
            (op->code == HL_MBAR_ARRIVE_REMOTE ||
             ((op->code == HL_MBAR_ARRIVE_AFTER_PRODUCTS || op->code == HL_TCGEN_COMMIT) && !hl_is_int(op->args[1], 0))))
            return true;
    return false;
}

hl_op *hl_find_producer(const haul_kernel *k) {
    HL_EACH (op, &k->body)
        if (hl_is_producer(op)) return op;
    return NULL;
}
