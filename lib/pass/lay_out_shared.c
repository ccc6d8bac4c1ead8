/* Gives each shared array its strides and offset, aligned as the engines that touch it need, and refuses a kernel that does not
 * fit. It reads views before they are flattened. */
#include "ir/rules.h"
#include "pass/cells/cells.h"

enum { BASE_ALIGNMENT = 16, TENSOR_ALIGNMENT = 128, SWIZZLE_ROWS = 8 };

/* What an array's users ask of it. */
typedef struct demands {
    bool flat;              /* a box lies along one row, so a swizzle must not cut rows into panels */
    const hl_op *tensor_op; /* the first */
} demands;

static bool keeps_dimensions(const hl_op *view) {
    while (view->code == HL_AT || view->code == HL_SLICE || view->code == HL_FIX || view->code == HL_PEER) view = view->args[0];
    return view->code == HL_SHARED;
}

static void adopt_swizzle(const hl_op *op, hl_array *array, demands *d, const hl_param *map) {
    haul_swizzle swizzle = map->box.options.swizzle;
    if ((array->has_layout || d->tensor_op) && swizzle != array->swizzle)
        HL_WRONG(op, "the map '%s' has a swizzle of %u bytes, but '%s' has one of %u, from %s", map->info.name, swizzle,
                 array->name, array->swizzle,
                 hl_describe_loc(op->kernel, d->tensor_op ? d->tensor_op->loc : array->loc, op->loc));
    array->swizzle = swizzle;
    if (!d->tensor_op) d->tensor_op = op;
}

static void note_tensor_use(const hl_op *op, const hl_op *place, const hl_param *map, demands *d) {
    hl_array *array = place->view->root->array;
    adopt_swizzle(op, array, d, map);
    uint32_t outermost = 0, rank = map->info.rank;
    while (outermost + 1 < rank && hl_box_extent(&map->box, outermost) == 1) outermost++;
    int64_t row = place->view->shape[place->view->rank - 1];
    bool flat =
        place->view->rank < rank - outermost ||
        (place->view->rank == 1 ? true : row * haul_type_size(map->info.type) == hl_box_bytes(&map->box, rank, map->info.type));
    d->flat |= (flat && rank - outermost > 1) || !keeps_dimensions(place);
    array->slot_rank = (uint32_t)hl_max(array->slot_rank, !keeps_dimensions(place) ? array->rank : flat ? 1 : rank - outermost);
    array->slot_alignment = (uint32_t)hl_max(TENSOR_ALIGNMENT, SWIZZLE_ROWS * array->swizzle);
}

static void note_bulk_use(const hl_op *place) {
    hl_array *array = place->view->root->array;
    if (!keeps_dimensions(place)) return;
    array->slot_rank = (uint32_t)hl_max(array->slot_rank, 1);
    array->slot_alignment = (uint32_t)hl_max(array->slot_alignment, BASE_ALIGNMENT);
}

static void note_use(const hl_op *op, demands *all) {
    for (uint32_t i = 0; hl_is_bulk_send(op) && i < 2; i++) note_bulk_use(op->args[i]);
    bool loads = op->code == HL_TENSOR_LOAD || op->code == HL_BULK_LOAD,
         is_bulk = op->code == HL_BULK_LOAD || op->code == HL_BULK_STORE || op->code == HL_BULK_REDUCE;
    if (!loads && !is_bulk && op->code != HL_TENSOR_STORE && op->code != HL_TENSOR_REDUCE) return;
    const hl_op *place = op->args[!loads];
    if (place->view->is_raw) return; /* a tile copy, whose needs the array holds already */
    if (is_bulk) note_bulk_use(place);
    else note_tensor_use(op, place, hl_declaration_at(op->args[loads]), &all[place->view->root->id]);
}

/* Overlaid arrays come first. Then the most aligned do, so that little is lost between them; the dynamic array comes last. */
static bool comes_before(const hl_op *a, const hl_op *b) {
    if (a->code != b->code) return b->code == HL_SHARED_DYNAMIC;
    if (a->array->is_overlaid) return !b->array->is_overlaid || a->array->offset < b->array->offset;
    return !b->array->is_overlaid && a->array->align > b->array->align;
}

static void sort_arrays(hl_op_list *arrays) {
    for (uint32_t i = 1; i < arrays->count; i++)
        for (uint32_t j = i; j && comes_before(arrays->items[j], arrays->items[j - 1]); j--) {
            hl_op *earlier = arrays->items[j - 1];
            arrays->items[j - 1] = arrays->items[j];
            arrays->items[j] = earlier;
        }
}

static const char *describe_overlay(hl_unit *unit, const hl_array *array) {
    enum { MOST_NAMED = 8 };
    const char *text = "";
    uint32_t named = 0;
    for (uint32_t i = 0; array->is_overlaid && i < unit->k->shared.count; i++) {
        const hl_array *other = unit->k->shared.items[i]->array;
        if (other == array || !other->is_overlaid || !hl_arrays_overlap(array, other)) continue;
        if (named++ == MOST_NAMED) return hl_arena_format(&unit->scratch, "%s and others", text);
        text = hl_arena_format(&unit->scratch, "%s%s'%s'", text, *text ? ", " : "; reused with ", other->name);
    }
    return text;
}

void hl_lay_out_shared(hl_unit *unit) {
    haul_kernel *k = unit->k;
    demands *all = HL_NEW(&unit->scratch, demands, k->op_count);
    HL_WALK (op, &k->body) {
        note_use(op, all);
        if (op->code == HL_LOCAL) hl_measure_array(op->array, false);
    }
    for (uint32_t i = 0; i < k->shared.count; i++) hl_measure_array(k->shared.items[i]->array, all[k->shared.items[i]->id].flat);
    sort_arrays(&k->shared);

    int64_t total = 0, least = hl_least_shared_bytes(unit);
    const hl_array *largest = NULL;
    for (uint32_t i = 0; i < k->shared.count; i++) {
        hl_array *array = k->shared.items[i]->array;
        if (k->shared.items[i]->code == HL_SHARED_DYNAMIC) total = hl_max(total, least);
        int64_t offset = array->is_overlaid ? array->offset : hl_round_up(total, array->align);
        array->offset = (uint32_t)offset;
        total = hl_max(total, offset + array->bytes);
        if (!largest || array->bytes > largest->bytes) largest = array;
        hl_note(unit, array->loc, (haul_note){.kind = HAUL_NOTE_SHARED, .count = array->bytes},
                "'%s': %s at offset %u, aligned to %u%s%s", array->name,
                array->bytes ? hl_arena_format(&unit->scratch, "%u bytes", array->bytes) : "sized at launch", array->offset,
                array->align, array->swizzle ? hl_arena_format(&unit->scratch, ", swizzled over %u bytes", array->swizzle) : "",
                describe_overlay(unit, array));
    }
    const haul_target *info = &unit->target->info;
    if (largest && total > info->max_shared_bytes)
        hl_throw(&unit->escape, HAUL_ERROR_DOES_NOT_FIT, largest->loc,
                 "the kernel does not fit %s: it needs %lld bytes of shared memory, and %u are allowed; the largest array is "
                 "'%s', with %u",
                 info->name, (long long)total, info->max_shared_bytes, largest->name, largest->bytes);
    unit->signature.shared_bytes = (uint32_t)hl_max(total, least);
}
