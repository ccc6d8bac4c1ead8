/* Turns tile values, accumulators and products into each thread's own ops. It needs every layout chosen, and the barriers placed.
 */
#include "pass/tile/expand/expand.h"

#include "target/matrix.h"

/* The element of an op that only rearranges its operands, or makes its elements from nothing. */
static hl_op *element_of(const hl_expander *x, hl_emitter *e, const hl_op *op, hl_index index, const hl_position *position) {
    hl_op *const *from = op->args;
    int64_t dim = op->attr[0], at = index.at[dim];
    switch (op->code) {
    case HL_IOTA: return hl_binary_int(e, HL_ADD, position->at[dim], at);
    case HL_PERMUTE:
        index.at[dim] = index.at[op->attr[1]];
        index.at[op->attr[1]] = at;
        break;
    case HL_REGROUP: index = hl_index_reshape(index, op->tile->shape, from[0]->tile->shape); break;
    case HL_CUT: index.at[dim] += op->attr[1]; break;
    case HL_CONCAT:
        for (; from + 1 < op->args + op->argc && index.at[dim] >= (*from)->tile->shape.at[dim]; from++)
            index.at[dim] -= (*from)->tile->shape.at[dim];
        break;
    default: break;
    }
    return hl_element_at(x, *from, index);
}

static hl_op **expand_value(hl_expander *x, hl_emitter *e, const hl_op *op) {
    if (hl_applied(op) == HL_FROM_PAIRS || hl_applied(op) == HL_TO_PAIRS) return hl_expand_pairs(x, e, op);
    if (hl_applied(op) == HL_ADD_SCALED) return hl_expand_scaled(x, e, op);
    if (op->code == HL_MAP) return hl_expand_map(x, e, op);
    if (op->code == HL_TAKE && hl_is_in_cells(op->args[0])) return hl_take_cells(x, e, op->args[0]);
    if (op->code == HL_RELAYOUT) return hl_expand_relayout(x, e, op);
    uint32_t count = hl_registers_of(op->tile);
    if (op->code == HL_RELABEL) return x->registers[op->args[0]->id];
    if (op->code == HL_NTH) return x->registers[op->args[0]->id] + op->attr[0] * count;
    hl_op **registers = HL_NEW(x->arena, hl_op *, count);
    if (op->code == HL_TAKE) {
        const hl_storage *storage = &x->storage[op->args[0]->id];
        for (uint32_t r = 0; r < count; r += storage->lanes) {
            hl_op *vector = hl_get(e, storage->variables[r / storage->lanes]);
            for (uint32_t i = 0; i < storage->lanes; i++) registers[r + i] = hl_extract(e, vector, i);
        }
    } else if (op->code == HL_READ_TILE || op->code == HL_READ_TILE_OR) {
        hl_access access = hl_open_access(x, e, op->args[0], *op->tile, false, false);
        access.fill = op->code == HL_READ_TILE_OR ? op->args[1] : NULL;
        for (uint32_t r = 0; r < count; r++) registers[r] = hl_read_register(e, &access, r);
    } else {
        hl_position position = op->code == HL_IOTA ? hl_position_of(e, op->tile->layout) : (hl_position){0};
        for (uint32_t r = 0; r < count; r++) registers[r] = element_of(x, e, op, hl_index_of(op->tile->layout, r), &position);
    }
    return registers;
}

static void declare(hl_expander *x, hl_emitter *e, const hl_op *accumulator) {
    hl_storage *storage = &x->storage[accumulator->id];
    storage->lanes = (uint32_t)hl_max(storage->lanes, 1);
    uint32_t count = hl_registers_of(accumulator->tile) / storage->lanes;
    storage->variables = HL_NEW(x->arena, hl_op *, count);
    for (uint32_t i = 0; i < count; i++) {
        storage->variables[i] = hl_var(e, hl_int(e->k, hl_vector(accumulator->tile->element, storage->lanes), 0));
        storage->variables[i]->marks = accumulator->marks & HL_MARK_FRESH;
    }
}

static void put(const hl_expander *x, hl_emitter *e, const hl_op *op) {
    const hl_tile *tile = op->args[0]->tile;
    const hl_storage *storage = &x->storage[op->args[0]->id];
    for (uint32_t r = 0, v = 0; r < hl_registers_of(tile); r += storage->lanes, v++) {
        hl_op *lanes[HAUL_MAX_LANES];
        for (uint32_t i = 0; i < storage->lanes; i++) lanes[i] = hl_element_at(x, op->args[1], hl_index_of(tile->layout, r + i));
        hl_set(e, storage->variables[v], hl_gather_lanes(e, lanes, storage->lanes));
    }
}

static hl_op *expand(void *context, hl_emitter *e, hl_op *op) {
    hl_expander *x = context;
    if (e->k->op_count > 4 * HL_MAX_OPS)
        hl_reject(op, HAUL_ERROR_LIMIT, "with its tiles written out, the kernel has over %d ops", 4 * HL_MAX_OPS);
    switch (op->code) {
    case HL_ACCUMULATOR:
        if (!op->home) declare(x, e, op);
        return NULL;
    case HL_MMA: return hl_sums_in_cells(op) ? hl_multiply_in_cells(x, e, op) : hl_expand_product(x, e, op);
    case HL_PUT: (hl_is_in_cells(op->args[0]) ? hl_put_cells : put)(x, e, op); return NULL;
    case HL_RESCALE: hl_rescale_cells(x, e, op); return NULL;
    case HL_WRITE_TILE: hl_expand_write(x, e, op); return NULL;
    case HL_FOLD:
    case HL_COMBINE_BLOCKS:
        x->registers[op->id] = op->code == HL_FOLD ? hl_expand_fold(x, e, op) : hl_expand_cluster_reduction(x, e, op);
        return op->tile ? NULL : x->registers[op->id][0];
    default:
        if (op->tile) x->registers[op->id] = expand_value(x, e, op);
        return op->tile ? NULL : op;
    }
}

void hl_expand_tiles(hl_unit *unit) {
    uint32_t count = unit->k->op_count;
    hl_arena *arena = &unit->scratch;
    hl_expander x = {unit,
                     arena,
                     {0},
                     count,
                     HL_NEW(arena, bool, count),
                     HL_NEW(arena, hl_op **, count),
                     HL_NEW(arena, hl_storage, count),
                     .has_cells = false};
    bool has_values = false, has_element_loops = false;
    HL_WALK (op, &unit->k->body) {
        has_values |= op->tile || op->code == HL_COMBINE_BLOCKS;
        x.has_cells |= hl_is_in_cells(op);
        has_element_loops |= op->code == HL_ELEMENT_COUNT;
        x.combines[op->id] = op->code == HL_EARLIER || op->code == HL_LATER;
        for (uint32_t i = 0; op->code != HL_FOLD && i < op->argc; i++) x.combines[op->id] |= x.combines[op->args[i]->id];
        for (uint32_t i = 0; op->code == HL_MMA && hl_row_of(unit->target, op) && i < 2; i++)
            x.storage[op->args[i]->id].lanes = hl_matrix_lanes(hl_row_of(unit->target, op), i ? HL_LEFT : HL_SUMS);
    }
    if (!has_values) return;
    x.facts = hl_unit_facts(unit);
    hl_rewrite(unit->k, expand, &x);
    if (has_element_loops) hl_unroll_element_loops(&x);
    if (x.inbox_mbarriers.count) hl_open_inboxes(&x);
}
