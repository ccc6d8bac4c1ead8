/* Gives each declaration of tensor memory its columns, and turns the ops on it into tcgen05 instructions over addresses and
 * descriptors. It needs the tiles expanded, and comes before shared memory is laid out. No view of tensor memory is left. */
#include "haul/tensor_memory.h"
#include "pass/cells/cells.h"
#include "pass/tile/descriptors.h"

typedef struct lowering {
    hl_unit *unit;
    hl_op *base;
    int64_t *columns; /* by the id of a declaration: where it begins */
    bool *is_used;    /* by id */
} lowering;

static hl_op *as_word(hl_emitter *e, hl_op *value) { return hl_convert(e, HAUL_I32, value); }

/* The bytes from the start of the allocation's rows to a view or a place. */
static hl_op *bytes_before(const lowering *l, hl_emitter *e, const hl_op *view) {
    if (view->code == HL_TENSOR_MEMORY) return hl_i32(e, l->columns[view->id] * HL_CELL_BYTES);
    hl_op *outer = bytes_before(l, e, view->args[0]);
    if (view->code == HL_REINTERPRET) return outer;
    hl_op *first = as_word(e, view->args[view->code == HL_AT ? 2 : 1]);
    return hl_binary(e, HL_ADD, hl_binary_int(e, HL_MUL, first, haul_type_size(view->view->element)), outer);
}

static hl_op *address_of(const lowering *l, hl_emitter *e, const hl_op *op, const hl_op *view) {
    hl_op *bytes = bytes_before(l, e, view),
          *is_whole = hl_binary_int(e, HL_EQ, hl_binary_int(e, HL_AND, bytes, HL_CELL_BYTES - 1), 0);
    const char *rule = hl_arena_format(&e->k->arena, "%s must begin at a whole cell of 4 bytes", hl_describe(view));
    if (hl_is_int(is_whole, 0)) HL_WRONG(op, "%s", rule);
    if (!hl_is_const(is_whole) && l->unit->options.flags & HL_COMPILE_GUARDS) hl_assert_on_cpu(e, is_whole, rule);
    hl_op *address = l->base;
    if (view->code == HL_AT)
        address = hl_binary(e, HL_ADD, address, hl_binary_int(e, HL_MUL, as_word(e, view->args[1]), 1 << HL_CELL_LANE_SHIFT));
    return hl_binary(e, HL_ADD, address, hl_binary_int(e, HL_SHR, bytes, hl_trailing_zeros(HL_CELL_BYTES)));
}

/* An operand in shared memory, or in tensor memory if it has an `address`. */
typedef struct operand {
    hl_op *address;
    hl_described described;
    int64_t first_outer, first_depth;
} operand;

static operand open_operand(const lowering *l, hl_emitter *e, const hl_op *op, hl_op *view, int32_t depth_dim) {
    if (view->view->space == HL_SPACE_TENSOR_MEMORY) return (operand){address_of(l, e, op, view), {.depth_major = true}, 0, 0};
    int64_t first[2];
    hl_op *tile = hl_operand_tile(view, first);
    hl_array *array = view->view->root->array;
    int64_t size = haul_type_size(view->view->element), unit = op->code == HL_COPY_TO_CELLS ? HL_ENGINE_UNIT : HL_DEPTH_BYTES;
    if (array->padding) HL_WRONG(op, "%s must be declared with no padding", hl_describe(view));
    if (!tile || tile->view->shape[0] % HL_SWIZZLE_ROWS)
        HL_WRONG(op,
                 "%s must be a shared array or one of its slots, with a multiple of 8 rows, or a slice of one at constant "
                 "starts, and not reinterpreted",
                 hl_describe(view));
    bool is_narrow = tile->view->shape[1] * size == HL_ENGINE_UNIT && unit == HL_ENGINE_UNIT && !array->swizzle;
    if (!is_narrow && (!array->swizzle || tile->view->shape[1] * size % array->swizzle))
        HL_WRONG(op, "%s must be declared with a swizzle that divides its rows", hl_describe(view));
    array->has_layout = true;
    operand o = {NULL, hl_describe_tile(e, tile, view->view->run_dim == depth_dim, hl_i32(e, 0)), first[!depth_dim],
                 first[depth_dim]};
    int64_t outer_unit = o.described.depth_major ? HL_SWIZZLE_ROWS : o.described.span / size;
    if (o.first_outer % outer_unit || o.first_depth * size % unit)
        HL_WRONG(op, "%s must begin at a multiple of %lld along dimension %d, and of %lld along the other", hl_describe(view),
                 (long long)(unit / size), depth_dim, (long long)outer_unit);
    return o;
}

static hl_op *operand_at(hl_emitter *e, const operand *o, int64_t bytes) {
    if (o->address) return hl_binary_int(e, HL_ADD, o->address, bytes / HL_CELL_BYTES);
    return hl_descriptor(e, &o->described, o->first_outer, o->first_depth + bytes / o->described.size, true);
}

static int64_t row_bytes(const hl_op *view) { return view->view->shape[1] * haul_type_size(view->view->element); }

/* An op that a pass has placed is one thread's already. */
static hl_emitter elected_in(hl_emitter *warp, const hl_op *op) {
    if (op->code != HL_MBAR_ARRIVE_AFTER_PRODUCTS) hl_emit(warp, HL_TCGEN_ACQUIRE, HAUL_VOID, 0, NULL);
    return op->marks & HL_MARK_PLACED ? *warp : hl_when(warp, hl_emit(warp, HL_ELECT, HAUL_BOOL, 0, NULL));
}

static void issue_copy(const lowering *l, hl_emitter *warp, const hl_op *op) {
    operand to = open_operand(l, warp, op, op->args[0], 1), from = open_operand(l, warp, op, op->args[1], 1);
    hl_emitter one = elected_in(warp, op);
    int64_t rows = op->args[1]->view->shape[0], total = row_bytes(op->args[1]);
    bool is_wide = rows == HL_CELL_LANES && (total | from.first_depth * from.described.size) % HL_DEPTH_BYTES == 0;
    for (int64_t at = 0, bytes = is_wide ? HL_DEPTH_BYTES : HL_ENGINE_UNIT; at < total; at += bytes) {
        hl_op *address = operand_at(&one, &to, at), *source = operand_at(&one, &from, at);
        hl_op *copy = HL_EMIT(&one, HL_TCGEN_COPY, HAUL_TOKEN, address, source);
        copy->attr[0] = rows;
        copy->attr[1] = bytes;
    }
}

static void issue_product(const lowering *l, hl_emitter *warp, const hl_op *op) {
    const hl_view *sums = op->args[0]->view;
    operand left = open_operand(l, warp, op, op->args[1], 1), right = open_operand(l, warp, op, op->args[2], 0);
    hl_op *args[7] = {address_of(l, warp, op, op->args[0])}, *scales[2] = {0};
    for (uint32_t i = 4; i < op->argc; i++) scales[i - 4] = address_of(l, warp, op, op->args[i]);
    hl_tensor_step step = {.types = {op->args[1]->view->element, op->args[2]->view->element},
                           .is_turned = {!left.described.depth_major, !right.described.depth_major},
                           .rows = HL_CELL_LANES << l->unit->cells.is_paired >> (op->attr[0] & HAUL_TENSOR_64_ROWS),
                           .columns = (uint32_t)sums->shape[1]};
    step.kind = hl_tensor_kind_of(step.types[0], step.types[1], scales[0] ? op->args[4]->view->element : HAUL_VOID);
    hl_emitter one = elected_in(warp, op);
    for (int64_t at = 0; at < row_bytes(op->args[1]); at += HL_DEPTH_BYTES) {
        int64_t group = at / HL_DEPTH_BYTES * hl_scales_of_step(step.kind);
        step.first_scale = (uint32_t)(group % HL_CELL_BYTES);
        args[1] = operand_at(&one, &left, at);
        args[2] = operand_at(&one, &right, at);
        args[3] = hl_int(one.k, HAUL_U32, hl_encode_step(&step));
        args[4] = at ? hl_int(one.k, HAUL_BOOL, 1) : op->args[3];
        for (uint32_t side = 0; side < 2 && scales[side]; side++)
            args[5 + side] =
                hl_binary_int(&one, HL_ADD, scales[side], group / HL_CELL_BYTES * hl_scale_columns(sums->shape[side]));
        hl_emit(&one, HL_TCGEN_MMA, HAUL_TOKEN, op->argc + 1, args)->attr[0] = step.kind;
    }
}

/* A commit fences by itself. Only a token that is used needs one. */
static hl_op *issue(const lowering *l, hl_emitter *e, const hl_op *op) {
    hl_emitter warp = op->marks & HL_MARK_PLACED ? *e : hl_in_issuing_block(l->unit, e);
    (op->code == HL_TENSOR_MMA ? issue_product : issue_copy)(l, &warp, op);
    if (op->marks & HL_MARK_PLACED) return NULL;
    hl_emit(&warp, l->is_used[op->id] ? HL_COMMIT_IN_TURN : HL_TCGEN_RELEASE, HAUL_VOID, 0, NULL);
    return l->is_used[op->id] ? hl_emit(e, HL_COMMIT_PRODUCTS, HAUL_TOKEN, 0, NULL) : NULL;
}

static void commit(const lowering *l, hl_emitter *e, const hl_op *op) {
    hl_emitter warp = op->marks & HL_MARK_PLACED ? *e : hl_in_issuing_block(l->unit, e);
    hl_op *mask = as_word(&warp, op->args[1]);
    if (l->unit->cells.is_paired && hl_is_int(mask, 0))
        mask = hl_binary(&warp, HL_SHL, hl_i32(e, 3), hl_emit(&warp, HL_CLUSTER_RANK, HAUL_I32, 0, NULL));
    hl_emitter one = elected_in(&warp, op);
    HL_EMIT(&one, HL_TCGEN_COMMIT, HAUL_VOID, op->args[0], mask)->marks = op->marks & HL_MARK_PLACED;
}

static hl_op *access(const lowering *l, hl_emitter *e, const hl_op *op) {
    bool loads = op->code == HL_LOAD_CELLS;
    hl_op *args[] = {address_of(l, e, op, op->args[0]), op->args[!loads]};
    hl_op *lowered = hl_emit(e, loads ? HL_TCGEN_LOAD : HL_TCGEN_STORE, op->type, op->argc, args);
    lowered->attr[0] = op->attr[loads];
    return loads ? lowered : NULL;
}

static bool is_of_tensor_memory(const hl_op *op) { return op->view && op->view->space == HL_SPACE_TENSOR_MEMORY; }

static hl_op *visit(void *context, hl_emitter *e, hl_op *op) {
    const lowering *l = context;
    switch (op->code) {
    case HL_DIM: return is_of_tensor_memory(op->args[0]) ? hl_int(e->k, HAUL_I64, op->args[0]->view->shape[op->attr[0]]) : op;
    case HL_LOAD_CELLS:
    case HL_STORE_CELLS: return access(l, e, op);
    case HL_COPY_TO_CELLS:
    case HL_TENSOR_MMA: return issue(l, e, op);
    case HL_MBAR_ARRIVE_AFTER_PRODUCTS: commit(l, e, op); return NULL;
    default: return op;
    }
}

static hl_op *drop_view(void *context, hl_emitter *e, hl_op *op) {
    (void)context, (void)e;
    return is_of_tensor_memory(op) ? NULL : op;
}

void hl_lower_cells(hl_unit *unit) {
    haul_kernel *k = unit->k;
    if (!hl_target_has(unit->target, HL_HAS_TENSOR_MEMORY) || !hl_declared_columns(k)) return;
    lowering l = {unit, NULL, HL_NEW(&unit->scratch, int64_t, k->op_count), HL_NEW(&unit->scratch, bool, k->op_count)};
    bool commits_in_turn = false, has_loose_work = false;
    int64_t total = 0;
    HL_WALK (op, &k->body) {
        for (uint32_t i = 0; i < op->argc; i++) l.is_used[op->args[i]->id] = true;
        commits_in_turn |= op->code == HL_COMMIT_IN_TURN;
        has_loose_work |= (op->code == HL_TENSOR_MMA || op->code == HL_COPY_TO_CELLS) && !(op->marks & HL_MARK_PLACED);
        l.columns[op->id] = total;
        total += op->code == HL_TENSOR_MEMORY ? hl_columns_of(op) : 0;
    }
    for (unit->cells.columns = HL_LEAST_ALLOCATION; unit->cells.columns < total;) unit->cells.columns *= 2;
    unit->signature.chip_specific = true;
    hl_note(unit, k->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .count = unit->cells.columns},
            "the block allocates %u columns of tensor memory, for the %lld that it uses%s", unit->cells.columns, (long long)total,
            unit->cells.is_paired ? ", together with the other block of its pair" : "");
    if (unit->cells.columns > hl_share_of_columns(k))
        hl_note(unit, k->loc, (haul_note){.kind = HAUL_NOTE_REMARK, .slow = 1},
                "min_blocks is %u, but a multiprocessor has tensor memory for %u", k->min_blocks,
                HL_CELL_COLUMNS / unit->cells.columns);
    l.base = hl_allocate_cells(unit, commits_in_turn, has_loose_work);
    hl_rewrite(k, visit, &l);
    hl_rewrite(k, drop_view, NULL);
}
