/* Each tile of sums, and each operand that threads make, gets columns of its own. Only while those are too many do tiles whose
 * lives do not meet take turns, the largest first. That is how attention's weights come to lie over its scores. Products run in
 * their order, so one may overwrite what the one before it reads. */
#include "pass/cells/homes.h"

#include <stdlib.h>

typedef struct tenant {
    hl_op *owner; /* an accumulator of sums, or the product whose operand it is */
    const hl_layout *sums;
    hl_home home;
    uint32_t begin, end;        /* its life, as positions in the text */
    struct tenant *host, *next; /* the largest in the same memory, and the next there */
} tenant;

typedef struct housing {
    hl_unit *unit;
    uint32_t *begins, *ends; /* by a statement's id */
    uint32_t *numbers;       /* by an accumulator's id: one more than its tenant's index */
    HL_LIST(tenant) tenants;
} housing;

const char *hl_against_cells(hl_unit *unit) {
    enum { FOR_ONE_LOAD = 40 }; /* with fewer registers, ptxas refuses it */
    const haul_kernel *k = unit->k;
    if (hl_nvidia_registers(hl_block_threads(k), k->min_blocks, k->max_registers) < FOR_ONE_LOAD)
        return "the launch bounds leave a thread fewer than 40 registers, which a load of sums needs";
    HL_WALK (op, &unit->k->body)
        if (op->code == HL_TENSOR_MEMORY) return "the kernel declares tensor memory of its own";
    const hl_op *uneven = hl_uneven_return(unit);
    return uneven
               ? hl_arena_format(&unit->scratch, "after the return of line %u the block could not meet to free its tensor memory",
                                 uneven->loc.line)
               : NULL;
}

static void live_through(const housing *h, tenant *t, const hl_op *op, const hl_region *scope) {
    while (op->parent != scope) op = op->parent->owner;
    t->begin = (uint32_t)hl_min(t->begin, h->begins[op->id]);
    t->end = (uint32_t)hl_max(t->end, h->ends[op->id]);
}

static tenant *add_tenant(housing *h, hl_op *product, uint32_t operand) {
    const hl_tile *sums = product->args[0]->tile, *tile = product->args[operand]->tile;
    int64_t columns = tile->shape.at[1] * haul_type_size(tile->element) / HL_CELL_BYTES, unit = HL_PRODUCT_COLUMN_UNIT;
    if (operand > 2) {
        uint32_t side = operand - 3;
        columns = hl_round_up(tile->shape.at[!side], HL_CELL_BYTES) / HL_CELL_BYTES * hl_scale_columns(sums->shape.at[side]);
        unit = HL_SCALE_COPY_COLUMNS;
    }
    hl_home home = {NULL, operand, (uint32_t)columns, (uint32_t)hl_parts_for(sums->shape.at[0]),
                    .stride = (uint32_t)hl_round_up(columns, unit)};
    HL_PUSH(&h->unit->scratch, h->tenants,
            ((tenant){operand ? product : product->args[0], sums->layout, home, .begin = UINT32_MAX}));
    return &h->tenants.items[h->tenants.count - 1];
}

static void find_tenants(housing *h, const hl_op_list *products) {
    const hl_region *body = &h->unit->k->body;
    uint32_t position = 0;
    HL_WALK (op, body) {
        h->begins[op->id] = ++position;
        for (const hl_op *around = op; around; around = around->parent->owner) h->ends[around->id] = position;
    }
    for (uint32_t i = 0; i < products->count; i++) {
        hl_op *product = products->items[i], *sums = product->args[0];
        for (uint32_t a = 1; a < product->argc; a++)
            if (hl_is_tile(product->args[a])) live_through(h, add_tenant(h, product, a), product, product->args[a]->parent);
        if (h->numbers[sums->id]) continue;
        tenant *t = add_tenant(h, product, 0);
        h->numbers[sums->id] = h->tenants.count;
        if (!(sums->marks & HL_MARK_FRESH)) live_through(h, t, sums, sums->parent);
    }
    HL_WALK (op, body)
        for (uint32_t a = 0; a < op->argc; a++) {
            const hl_op *arg = op->args[a];
            if (h->numbers[arg->id]) live_through(h, &h->tenants.items[h->numbers[arg->id] - 1], op, arg->parent);
        }
}

static int64_t columns_of(const tenant *t) { return hl_round_up((int64_t)t->home.parts * t->home.stride, HL_LEAST_ALLOCATION); }

static int by_falling_size(const void *a, const void *b) {
    const tenant *first = a, *second = b;
    int64_t difference = columns_of(second) - columns_of(first);
    if (!difference) difference = (int64_t)first->begin - second->begin;
    if (!difference)
        difference = ((int64_t)first->owner->id - second->owner->id) * 8 + first->home.operand - second->home.operand;
    return (difference > 0) - (difference < 0);
}

/* Roles may run side by side. */
static bool has_room(const tenant *host, const tenant *t) {
    if (hl_role_around(host->owner->parent) != hl_role_around(t->owner->parent)) return false;
    for (const tenant *other = host; other; other = other->next)
        if (other->begin <= t->end && t->begin <= other->end) return false;
    return true;
}

/* Whether each warp has the same rows of both, and all their columns. */
static bool keeps_its_warps(const tenant *host, const tenant *t) {
    return t->home.parts == host->home.parts && t->home.stride <= host->home.stride && t->home.operand < 3 &&
           hl_cell_warps_along(t->sums, 1) == 1 && hl_layout_agrees(t->sums, host->sums);
}

static hl_op *add_staging(const hl_op *product, const hl_home *home) {
    haul_kernel *k = product->kernel;
    const char *name =
        hl_arena_format(&k->arena, "%s_scales_of_line_%u", home->operand > 3 ? "right" : "left", product->loc.line);
    int64_t shape[] = {2 * (int64_t)home->columns / HL_SCALE_COPY_COLUMNS, HL_CELL_LANES / HL_WARP_QUARTERS,
                       HL_SCALE_COPY_COLUMNS};
    return hl_add_array(k, name, product->loc, HAUL_U32, 3, shape);
}

static void settle(const housing *h, tenant *host) {
    haul_kernel *k = h->unit->k;
    hl_emitter top = {k, &k->body, k->body.first, host->owner->loc};
    hl_op *memory = hl_emit(&top, HL_TENSOR_MEMORY, HAUL_VIEW, 0, NULL);
    memory->name = host->owner->name;
    hl_set_columns(memory, columns_of(host));
    bool is_contested = false;
    for (const tenant *t = host; t && host->next; t = t->next) is_contested |= !keeps_its_warps(host, t);
    for (const tenant *t = host; t; t = t->next) {
        if (!t->owner->home) t->owner->home = HL_NEW(&k->arena, hl_home, t->home.operand ? t->owner->argc : 1);
        hl_home *home = &t->owner->home[t->home.operand];
        *home = t->home;
        home->memory = memory;
        home->is_shared = host->next != NULL;
        home->is_contested = is_contested;
        if (home->operand > 2) home->staging = add_staging(t->owner, home);
        if (!is_contested) home->stride = host->home.stride;
    }
}

const char *hl_find_homes(hl_unit *unit, const hl_op_list *products) {
    if (!products->count) return NULL;
    hl_arena *arena = &unit->scratch;
    uint32_t ids = unit->k->op_count;
    housing h = {unit, HL_NEW(arena, uint32_t, ids), HL_NEW(arena, uint32_t, ids), HL_NEW(arena, uint32_t, ids), {0}};
    find_tenants(&h, products);
    tenant *all = h.tenants.items, *end = all + h.tenants.count;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each product has sums */
    qsort(all, h.tenants.count, sizeof *all, by_falling_size);
    int64_t total = 0;
    for (const tenant *t = all; t < end; t++) total += columns_of(t);
    for (tenant *t = all; t < end && total > HL_CELL_COLUMNS; t++)
        for (tenant *host = all; host < t && !t->host; host++) {
            if (host->host || !has_room(host, t)) continue;
            t->host = host;
            t->next = host->next;
            host->next = t;
            total -= columns_of(t);
        }
    if (total > HL_CELL_COLUMNS)
        return hl_arena_format(arena, "the sums and operands need %lld columns of tensor memory, and there are %d",
                               (long long)total, HL_CELL_COLUMNS);
    for (tenant *t = all; t < end; t++)
        if (!t->host) settle(&h, t);
    return NULL;
}

void hl_store_first_zeros(haul_kernel *k) {
    HL_WALK (op, &k->body) {
        if (!hl_is_in_cells(op) || op->marks & HL_MARK_FRESH) continue;
        hl_emitter e = hl_after(op);
        const hl_tile *tile = hl_new_tile(k, op->tile->element, 2, op->tile->shape.at);
        HL_EMIT(&e, HL_PUT, HAUL_VOID, op, hl_repeated(&e, hl_int(k, tile->element, 0), tile));
        op->marks |= HL_MARK_FRESH;
    }
}
