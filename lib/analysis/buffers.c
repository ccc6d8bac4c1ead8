#include "analysis/buffers.h"

#include "analysis/aliases.h"
#include "ir/tile_copy.h"

enum { USED = 1, COPIED = 2, WRITTEN = 4 };

static hl_buffer *track(hl_buffers *all, hl_arena *arena, hl_op *root) {
    if (all->of_root[root->id]) return all->of_root[root->id];
    hl_buffer *buffer = all->of_root[root->id] = HL_NEW(arena, hl_buffer, 1);
    *buffer = (hl_buffer){.root = root, .index = all->list.count};
    HL_PUSH(arena, all->list, buffer);
    return buffer;
}

/* Those that take turns in the same tensor memory are one buffer. */
static void track_accumulator(hl_buffers *all, hl_arena *arena, hl_op *op) {
    hl_buffer **shared = &all->of_root[(op->home ? op->home->memory : op)->id];
    all->of_root[op->id] = *shared = *shared ? *shared : track(all, arena, op);
}

static bool together_read_and_write(const hl_view *a, const hl_view *b) { return !(~(a->access | b->access) & HAUL_READ_WRITE); }

static void track_global_views(hl_buffers *all, hl_arena *arena, const hl_op_list *roots, const uint8_t *uses) {
    hl_buffer *overlapping = NULL;
    for (uint32_t i = 0; i < roots->count; i++)
        for (uint32_t j = 0; uses[roots->items[i]->id] & (COPIED | WRITTEN) && j < roots->count; j++) {
            hl_op *a = roots->items[i], *b = roots->items[j];
            if (!hl_may_alias(a->view, b->view)) continue;
            bool changes = uses[a->id] & COPIED && together_read_and_write(a->view, b->view);
            all->is_read_and_written[a->id] |= changes;
            all->is_read_and_written[b->id] |= changes;
            if (a == b || !(changes || uses[a->id] & WRITTEN)) continue;
            if (!overlapping) overlapping = track(all, arena, a);
            all->of_root[a->id] = all->of_root[b->id] = overlapping;
        }
    for (uint32_t i = 0; i < roots->count; i++) {
        hl_op *root = roots->items[i];
        if (uses[root->id] & WRITTEN) track(all, arena, root);
        if (all->is_read_and_written[root->id])
            track(all, arena, root)->is_open_to_assembly = track(all, arena, root)->is_loaded = true;
    }
}

/* What an op tells of the shared arrays that it names. A ring is known by its array. */
static void describe_arrays(const hl_buffers *all, const hl_op *op) {
    for (uint32_t i = 1; op->code == HL_MMA && op->marks & HL_MARK_ASYNC && i < op->argc; i++)
        if (op->args[i]->view) hl_buffer_of(all, op->args[i])->feeds_async_product = true;
    for (uint32_t i = 0; hl_is_escape(op) && i < op->argc; i++)
        if (hl_buffer_of(all, op->args[i])) hl_buffer_of(all, op->args[i])->is_open_to_assembly = true;
    hl_buffer *first = op->argc ? hl_buffer_of(all, op->args[0]) : NULL;
    if (!first || hl_is_accumulator(first)) return;
    first->is_open_to_assembly |= op->code == HL_ADDRESS;
    first->is_open_to_peers |= op->code == HL_PEER;
    /* A send reads its source until the peer's phase completes, which only the peer can tell this block. */
    if (hl_is_bulk_send(op)) hl_buffer_of(all, op->args[1])->is_open_to_peers = true;
    first->gets_users_multicast |=
        (op->code == HL_BULK_LOAD || op->code == HL_TENSOR_LOAD) && !hl_is_int(op->args[op->argc - 1], 0);
    first->loads_changing_view |= hl_is_tile_load(op) && hl_is_read_and_written(all, op->args[1]);
    const hl_tile_copy *load = op->code == HL_FILL || hl_is_tile_load(op) ? op->copy : NULL;
    first->engine_fills |= load && load->engine & HL_MBARRIER_ENGINES;
    first->threads_fill |= load && op->code == HL_FILL && hl_threads_fill(load);
    for (uint32_t i = 1; load && op->code == HL_FILL && !(load->engine & HL_MBARRIER_ENGINES) && i < op->argc; i++)
        first->threads_fetch_changing_view |= op->args[i]->view && hl_is_read_and_written(all, op->args[i]);
}

hl_buffers hl_find_buffers(const haul_kernel *k, hl_arena *arena) {
    hl_buffers all = {{0}, k->op_count, HL_NEW(arena, hl_buffer *, k->op_count), HL_NEW(arena, bool, k->op_count)};
    uint8_t *uses = HL_NEW(arena, uint8_t, k->op_count);
    hl_op_list globals = {0};
    HL_WALK (op, &k->body) {
        bool is_tile_op = hl_effects(op) & HL_IS_BLOCKWIDE || op->code == HL_FILL;
        if (op->code == HL_ACCUMULATOR) track_accumulator(&all, arena, op);
        if (op->code == HL_RING) {
            all.of_root[op->args[1]->id] = track(&all, arena, op->args[0]);
            all.of_root[op->args[0]->id]->ring = op;
        }
        for (uint32_t i = 0; !hl_is_pure(op) && op->code != HL_COMBINE_BLOCKS && i < op->argc; i++) {
            const hl_view *view = op->args[i]->view;
            if (!view || view->space == HL_SPACE_LOCAL || view->space == HL_SPACE_TENSOR_MEMORY || view->element == HAUL_MBARRIER)
                continue;
            if (hl_is_in_shared(view) || view->space == HL_SPACE_ACCUMULATOR) {
                track(&all, arena, view->root)->is_tile |= is_tile_op;
                continue;
            }
            bool writes = (i == 0 || hl_is_escape(op)) && hl_effects(op) & HL_IS_WRITES && view->access & HAUL_WRITE;
            if (!uses[view->root->id]) HL_PUSH(arena, globals, view->root);
            uses[view->root->id] |= USED | (is_tile_op ? COPIED : 0) | (writes ? WRITTEN : 0);
        }
    }
    track_global_views(&all, arena, &globals, uses);
    HL_WALK (op, &k->body) describe_arrays(&all, op);
    return all;
}
