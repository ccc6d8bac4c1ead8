/* Kernels, ops and regions: making them, linking them and asking about them. */
#include "ir/ir.h"

#include "haul/lowlevel.h"
#include "haul/values.h"

#include <string.h>

haul_kernel *hl_kernel_create(hl_escape *escape) {
    haul_kernel *k = hl_malloc(sizeof *k);
    if (k) *k = (haul_kernel){.arena.escape = escape, .name = "", .loc = HL_NOWHERE, .block = {128, 1, 1}};
    return k;
}

void haul_kernel_destroy(haul_kernel *kernel) {
    if (!kernel) return;
    hl_arena_release(&kernel->arena);
    hl_free(kernel);
}

const char *haul_kernel_name(const haul_kernel *kernel) { return kernel ? kernel->name : ""; }
uint32_t haul_kernel_param_count(const haul_kernel *kernel) { return kernel ? kernel->params.count : 0; }

const haul_param_info *haul_kernel_param(const haul_kernel *kernel, uint32_t index) {
    return index < haul_kernel_param_count(kernel) ? &kernel->params.items[index]->param->info : NULL;
}

hl_op *hl_op_create(haul_kernel *k, hl_opcode code, haul_type type, uint32_t argc, hl_op *const *args) {
    hl_op *op = hl_arena_alloc(&k->arena, 1, sizeof *op + argc * sizeof(hl_op *));
    op->code = code;
    op->type = type;
    op->id = k->op_count++;
    op->argc = argc;
    op->args = (hl_op **)(op + 1);
    op->loc = HL_NOWHERE;
    op->kernel = k;
    for (uint32_t i = 0; args && i < argc; i++) op->args[i] = args[i];
    uint32_t regions = hl_region_count(op);
    if (regions) op->regions = HL_NEW(&k->arena, hl_region, regions);
    for (uint32_t i = 0; i < regions; i++) op->regions[i].owner = op;
    return op;
}

static void set_depths(hl_op *op) {
    for (uint32_t i = 0; i < hl_region_count(op); i++) {
        if (op->regions[i].depth == op->parent->depth + 1) continue;
        op->regions[i].depth = op->parent->depth + 1;
        HL_EACH (inner, &op->regions[i]) set_depths(inner);
    }
}

void hl_op_insert(hl_region *region, hl_op *before, hl_op *op) {
    op->parent = region;
    op->next = before;
    op->prev = before ? before->prev : region->last;
    *(op->prev ? &op->prev->next : &region->first) = op;
    *(before ? &before->prev : &region->last) = op;
    set_depths(op);
}

void hl_op_remove(hl_op *op) {
    *(op->prev ? &op->prev->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->prev : &op->parent->last) = op->prev;
    op->prev = op->next = NULL;
}

void hl_move_ops(hl_region *from, hl_region *to, hl_op *before) {
    while (from->first) {
        hl_op *op = from->first;
        hl_op_remove(op);
        hl_op_insert(to, before, op);
    }
}

static hl_op **constant_slot(const haul_kernel *k, haul_type type, int64_t bits) {
    uint32_t mask = k->constant_capacity - 1;
    for (uint32_t at = (uint32_t)(((uint64_t)bits + ((uint64_t)type << 20)) * 0x9e3779b97f4a7c15 >> 40);; at++) {
        hl_op **slot = &k->constants[at & mask];
        if (!*slot || ((*slot)->type == type && (*slot)->attr[0] == bits)) return slot;
    }
}

static void grow_constants(haul_kernel *k) {
    hl_op **old = k->constants;
    uint32_t old_capacity = k->constant_capacity, capacity = old_capacity ? 4 * old_capacity : 128;
    k->constants = HL_NEW(&k->arena, hl_op *, capacity);
    k->constant_capacity = capacity;
    for (uint32_t i = 0; i < old_capacity; i++)
        if (old[i]) *constant_slot(k, old[i]->type, old[i]->attr[0]) = old[i];
}

hl_op *hl_int(haul_kernel *k, haul_type type, int64_t value) {
    if (2 * k->constant_count >= k->constant_capacity) grow_constants(k);
    int64_t bits = hl_wrap(type, (uint64_t)value);
    hl_op **slot = constant_slot(k, type, bits);
    if (!*slot) {
        *slot = hl_op_create(k, HL_CONST, type, 0, NULL);
        (*slot)->attr[0] = bits;
        k->constant_count++;
    }
    return *slot;
}

hl_op *hl_real(haul_kernel *k, haul_type type, double value) {
    return hl_int(k, type, (int64_t)haul_float_to_bits(hl_scalar(type), value));
}

bool hl_same_shape(const hl_tile *a, const hl_tile *b) {
    return a->rank == b->rank && memcmp(&a->shape, &b->shape, sizeof a->shape) == 0;
}

int64_t hl_tile_elements(const hl_tile *tile) {
    int64_t count = 1;
    for (uint32_t d = 0; d < tile->rank; d++) count = hl_min(count * tile->shape.at[d], HAUL_MAX_TILE + 1);
    return count;
}

int64_t hl_tile_registers(const hl_tile *tile) {
    return hl_round_up((int64_t)hl_layout_size(tile->layout, HL_BY_REGISTER) * haul_type_size(tile->element), 4) / 4;
}

hl_view hl_view_of_tile(const hl_tile *tile) {
    hl_view view = {HL_SPACE_ACCUMULATOR, tile->element, HAUL_READ_WRITE, tile->rank, {0}, -1, .root = NULL};
    for (uint32_t d = 0; d < tile->rank; d++) view.shape[d] = tile->shape.at[d];
    return view;
}

const hl_tile *hl_new_tile(haul_kernel *k, haul_type element, uint32_t rank, const int64_t *shape) {
    hl_tile *tile = HL_NEW(&k->arena, hl_tile, 1);
    *tile = (hl_tile){element, rank, {{0}}, NULL};
    for (uint32_t d = 0; d < HAUL_MAX_RANK; d++) tile->shape.at[d] = d < rank ? shape[d] : 1;
    return tile;
}

hl_op *hl_token_none(haul_kernel *k) {
    if (!k->token_none) k->token_none = hl_op_create(k, HL_TOKEN_NONE, HAUL_TOKEN, 0, NULL);
    return k->token_none;
}

uint32_t hl_own_effects(const hl_op *op) {
    uint32_t effects = hl_op_table[op->code].effects;
    if (op->code == HL_MAP) return effects | (hl_op_table[op->inner].effects & (HL_IS_IMPURE | HL_IS_TEXT));
    if (op->code == HL_CALL && !(op->attr[0] & HL_CALL_IS_BOUND)) return effects | HL_IS_SYNCS | HL_IS_CONVERGENT;
    if (op->attr[0] & HAUL_EFFECT_READS) effects |= HL_IS_READS;
    if (op->attr[0] & HAUL_EFFECT_WRITES) effects |= HL_IS_WRITES;
    if (op->attr[0] & HAUL_EFFECT_CONVERGENT) effects |= HL_IS_CONVERGENT;
    /* One with no result is there for something, whatever it declares. */
    if (op->attr[0] & HAUL_EFFECT_VOLATILE || op->type == HAUL_VOID) effects |= HL_IS_ORDERED;
    return effects;
}

bool hl_region_jumps(const hl_region *region) {
    const hl_op *last = region->last;
    if (last && last->code == HL_IF) return hl_region_jumps(&last->regions[0]) && hl_region_jumps(&last->regions[1]);
    return last && hl_effects(last) & HL_IS_ENDS_REGION;
}

bool hl_region_within(const hl_region *inner, const hl_region *outer) {
    while (inner->depth > outer->depth) inner = inner->owner->parent;
    return inner == outer;
}

bool hl_holds_op(const hl_op *construct, hl_opcode code) {
    for (uint32_t i = 0; i < hl_region_count(construct); i++)
        HL_WALK (op, &construct->regions[i])
            if (op->code == code) return true;
    return false;
}

hl_op *hl_loop_around(const hl_region *region) {
    while (region->owner && !hl_is_loop(region->owner)) region = region->owner->parent;
    return region->owner;
}

hl_op *hl_role_around(const hl_region *region) {
    while (region->owner && !hl_is_role(region->owner)) region = region->owner->parent;
    return region->owner;
}

uint32_t hl_team_threads(const haul_kernel *k, const hl_region *region) {
    const hl_op *role = hl_role_around(region);
    return role ? (uint32_t)role->args[0]->attr[2] : hl_block_threads(k);
}

haul_cache_policy hl_bulk_policy(const hl_op *op) {
    if (op->attr[0] & (HAUL_BULK_EVICT_FIRST | HAUL_BULK_EVICT_LAST))
        return op->attr[0] & HAUL_BULK_EVICT_LAST ? HAUL_EVICT_LAST : HAUL_EVICT_FIRST;
    return op->args[op->args[0]->view->space == HL_SPACE_SHARED]->view->policy;
}

hl_queue hl_queue_of(const hl_op *op) {
    switch (op->code) {
    case HL_COPY_ASYNC:
    case HL_COPY_MASKED:
    case HL_GATHER:
    case HL_CP_ASYNC:
    case HL_LDS_DMA:
    case HL_LDS_DMA_BUFFER:
    case HL_LDS_ASYNC_LOAD:
    case HL_COMMIT:
    case HL_WAIT_GROUPS: return HL_QUEUE_COPIES;
    case HL_STORE_ASYNC:
    case HL_BULK_STORE:
    case HL_BULK_REDUCE:
    case HL_TENSOR_STORE:
    case HL_TENSOR_REDUCE:
    case HL_LDS_ASYNC_STORE:
    case HL_LDS_TENSOR_STORE:
    case HL_COMMIT_STORES:
    case HL_WAIT_STORE_GROUPS:
    case HL_WAIT_STORE_GROUPS_READ: return HL_QUEUE_STORES;
    case HL_WGMMA:
    case HL_COPY_TO_CELLS:
    case HL_TENSOR_MMA:
    case HL_TCGEN_COPY:
    case HL_TCGEN_MMA:
    case HL_COMMIT_PRODUCTS: return HL_QUEUE_PRODUCTS;
    default: return HL_QUEUE_NONE;
    }
}

int64_t hl_trip_count(const hl_op *loop) {
    if (loop->code != HL_FOR) return -1;
    for (uint32_t i = 0; i < 3; i++)
        if (!hl_is_const(loop->args[i]) || !hl_holds(loop->type, loop->args[i]->attr[0])) return -1;
    int64_t begin = loop->args[0]->attr[0], end = loop->args[1]->attr[0], step = loop->args[2]->attr[0];
    if (step > 0 ? begin >= end : begin <= end) return 0;
    uint64_t distance = step > 0 ? (uint64_t)end - (uint64_t)begin : (uint64_t)begin - (uint64_t)end;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    return stride && (distance - 1) / stride < INT64_MAX ? (int64_t)((distance - 1) / stride + 1) : -1;
}

hl_op *hl_walk_across(const hl_op *op, const hl_region *within) {
    for (uint32_t i = 0; i < hl_region_count(op); i++)
        if (op->regions[i].first) return op->regions[i].first;
    while (!op->next) {
        const hl_region *region = op->parent;
        if (region == within) return NULL;
        op = region->owner;
        if (op->code == HL_IF && region == op->regions && op->regions[1].first) return op->regions[1].first;
    }
    return op->next;
}
