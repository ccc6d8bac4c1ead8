/* A product as the instructions of its row of matrix.def, as wgmma, or as each thread's FMAs. */
#include "pass/tile/descriptors.h"
#include "pass/tile/expand/expand.h"

enum { GROUP_BYTES = 32, GROUP_ROWS = 64, WORD = 4, MOST_ARGS = 8 };

/* What a lane gives to one instruction. It is read ahead, and widened only when it is used. */
typedef struct fragment {
    hl_op *read, *ready;
} fragment;

/* An operand, or its scales. */
typedef struct factor {
    hl_op *operand;
    hl_layout layout;
    hl_index shape;
    uint32_t lanes;
    haul_type type;       /* the instruction's */
    hl_access access;     /* if it lies in shared memory */
    hl_position position; /* if not */
    fragment *fragments;
} factor;

static void open_factor(hl_expander *x, hl_emitter *e, const hl_op *op, hl_factor which, factor *f) {
    const hl_target *target = x->unit->target;
    *f = (factor){hl_operand_of(op, which),
                  hl_factor_layout(target, op, which),
                  op->args[0]->tile->shape,
                  hl_matrix_lanes(hl_row_of(target, op), which),
                  hl_factors_of(target, op).types[which],
                  .fragments = NULL};
    f->shape.at[!which] = hl_depth_of(op);
    f->fragments = HL_NEW(x->arena, fragment, hl_layout_size(&f->layout, HL_BY_REGISTER) / f->lanes);
    hl_op *view = f->operand;
    if (view->view && view->view->shape[!which] != hl_depth_of(op))
        view = HL_VIEW(e, HL_SLICE, !which, view, hl_i32(e, hl_first_depth(op)), hl_i32(e, hl_depth_of(op)));
    if (view->view) f->access = hl_open_access(x, e, view, (hl_tile){view->view->element, 2, f->shape, &f->layout}, false, false);
    else f->position = hl_position_of(e, &f->layout);
}

static void open_scales(hl_emitter *e, const hl_matrix_instruction *row, const hl_op *op, hl_factor which, const factor *operand,
                        factor *f) {
    *f = (factor){op->args[3 + which], hl_scales_layout(row, &operand->layout, which, hl_depth_of(op)),
                  op->args[3 + which]->tile->shape, .lanes = 1};
    f->position = hl_position_of(e, &f->layout);
}

/* Padding along the depth must add nothing to the sums. */
static hl_op *element_of(const hl_expander *x, hl_emitter *e, factor *f, uint32_t number) {
    if (f->operand->view) return hl_read_register(e, &f->access, number);
    hl_index index = hl_index_of(&f->layout, number);
    hl_op *value = hl_element_at(x, f->operand, index);
    return hl_select(e, hl_is_element(e, &f->layout, &f->position, index, f->shape), value, hl_int(e->k, value->type, 0));
}

/* More elements than a vector has go as words. */
static hl_op *gather(hl_emitter *e, hl_op *const *lanes, uint32_t count) {
    if (count <= HAUL_MAX_LANES) return hl_gather_lanes(e, lanes, count);
    hl_op *words[HL_MOST_FACTOR_LANES / WORD];
    for (uint32_t i = 0; i < count; i += WORD) words[i / WORD] = hl_bitcast(e, HAUL_U32, hl_gather_lanes(e, lanes + i, WORD));
    return hl_pack(e, words, count / WORD);
}

static fragment *read_fragment(const hl_expander *x, hl_emitter *e, factor *f, int64_t row, int64_t column) {
    uint32_t first = hl_layout_register(&f->layout, (hl_index){{row, column}});
    fragment *own = &f->fragments[first / f->lanes];
    hl_op *lanes[HL_MOST_FACTOR_LANES];
    for (uint32_t i = 0; !own->read && i < f->lanes; i++) lanes[i] = element_of(x, e, f, first + i);
    if (!own->read) own->read = gather(e, lanes, f->lanes);
    return own;
}

static hl_op *fragment_at(const hl_expander *x, hl_emitter *e, factor *f, int64_t row, int64_t column) {
    fragment *own = read_fragment(x, e, f, row, column);
    if (!own->ready) own->ready = f->lanes > HAUL_MAX_LANES ? own->read : hl_convert(e, f->type, own->read);
    return own->ready;
}

/* `line` is a row of the left operand, or a column of the right. */
static hl_op *scale_at(const hl_expander *x, hl_emitter *e, factor *f, hl_factor which, int64_t line, int64_t group) {
    return element_of(x, e, f, hl_layout_register(&f->layout, (hl_index){{which ? group : line, which ? line : group}}));
}

/* The word of scales that a group is in. `out_lane` gets which of the lanes that share a line has it; for the left operand,
 * which two of them. */
static hl_op *pick_scales(const hl_expander *x, hl_emitter *e, factor *f, hl_factor which, int64_t line, int64_t group,
                          hl_op **out_lane) {
    int64_t lane = 0, first = group - group % WORD, count = hl_min(f->shape.at[!which] - first, WORD);
    for (uint32_t i = 0; i < 2; i++) {
        const hl_digit *digit = &f->layout.digits[HL_BY_LANE][i];
        if (digit->dim != HL_COPY && line / digit->step % 2) lane |= 1 << i, line -= digit->step;
    }
    *out_lane = hl_i32(e, which == HL_LEFT ? lane / 2 : lane);
    hl_op *bytes[WORD];
    for (int64_t i = 0; i < WORD; i++) bytes[i] = scale_at(x, e, f, which, line, first + hl_min(i, count - 1));
    return hl_word_of(e, bytes, count == 3 ? WORD : (uint32_t)count);
}

typedef HL_LIST(int64_t) starts;

/* Where the instructions begin along one dimension of a layout whose first `lanes` registers are one instruction's. */
static starts starts_along(const hl_expander *x, const hl_layout *layout, uint32_t lanes, uint32_t dim) {
    starts found = {0};
    for (uint32_t r = 0; r < hl_layout_size(layout, HL_BY_REGISTER); r += lanes) {
        hl_index index = hl_index_of(layout, r);
        if (!index.at[!dim]) HL_PUSH(x->arena, found, index.at[dim]);
    }
    return found;
}

static hl_op *variable_at(const hl_expander *x, const hl_op *accumulator, int64_t row, int64_t column) {
    const hl_storage *storage = &x->storage[accumulator->id];
    return storage->variables[hl_layout_register(accumulator->tile->layout, (hl_index){{row, column}}) / storage->lanes];
}

typedef struct operands {
    const hl_op *op;
    factor left, right, scales[2];
    starts rows, columns, depths;
    bool exchanges;
    hl_op **sums; /* of FMAs, from the first step to the last; otherwise NULL */
} operands;

static void read_step(const hl_expander *x, hl_emitter *e, operands *p, uint32_t step) {
    int64_t k = p->depths.items[step];
    for (uint32_t i = 0; i < p->rows.count; i++) read_fragment(x, e, &p->left, p->rows.items[i], k);
    for (uint32_t j = 0; p->exchanges && j < p->columns.count; j++) read_fragment(x, e, &p->right, k, p->columns.items[j]);
}

static void multiply_and_add(const hl_expander *x, hl_emitter *e, operands *p, uint32_t step, hl_index at,
                             hl_op *const *factors) {
    const hl_op *accumulator = p->op->args[0];
    const hl_storage *storage = &x->storage[accumulator->id];
    uint32_t number = hl_layout_register(accumulator->tile->layout, at);
    hl_op **sum = &p->sums[number];
    if (!step) *sum = p->op->marks & HL_MARK_FRESH ? hl_int(e->k, p->left.type, 0) : hl_get_register(e, storage, number);
    *sum = hl_is_float(p->left.type) ? hl_fma(e, factors[0], factors[1], *sum)
                                     : hl_binary(e, HL_ADD, hl_binary(e, HL_MUL, factors[0], factors[1]), *sum);
    if (step + 1 == p->depths.count) hl_set_register(e, storage, number, *sum);
}

/* Puts the scales of one instruction after its operands and sums, and returns the number of all those. */
static uint32_t add_scales(const hl_expander *x, hl_emitter *e, operands *p, hl_index at, int64_t k, hl_op **args) {
    const hl_matrix_instruction *row = hl_row_of(x->unit->target, p->op);
    int64_t group = k / hl_matrix_scaled_depth(row);
    bool picks = row->flags & HL_MATRIX_PICKS_SCALES;
    for (hl_factor which = HL_LEFT; which <= HL_RIGHT; which++)
        args[3 + (which ^ p->exchanges)] =
            picks ? pick_scales(x, e, &p->scales[which], which, at.at[which], group, &args[6 + which])
                  : scale_at(x, e, &p->scales[which], which, at.at[which], group);
    args[5] = hl_i32(e, group % WORD);
    return picks ? MOST_ARGS : 5;
}

static void multiply_step(const hl_expander *x, hl_emitter *e, operands *p, uint32_t step) {
    int64_t k = p->depths.items[step];
    for (uint32_t n = 0; n < p->rows.count * p->columns.count; n++) {
        int64_t row = p->rows.items[p->exchanges ? n / p->columns.count : n % p->rows.count],
                column = p->columns.items[p->exchanges ? n % p->columns.count : n / p->rows.count];
        hl_op *args[MOST_ARGS];
        args[p->exchanges] = fragment_at(x, e, &p->left, row, k);
        args[!p->exchanges] = fragment_at(x, e, &p->right, k, column);
        if (p->sums) {
            multiply_and_add(x, e, p, step, (hl_index){{row, column}}, args);
            continue;
        }
        hl_op *sums = variable_at(x, p->op->args[0], row, column);
        args[2] = p->op->marks & HL_MARK_FRESH && !step ? hl_int(e->k, sums->type, 0) : hl_get(e, sums);
        uint32_t count = p->op->argc > 3 ? add_scales(x, e, p, (hl_index){{row, column}}, k, args) : 3;
        hl_op *product = hl_emit(e, HL_MULTIPLY, sums->type, count, args);
        product->attr[0] = p->op->attr[0];
        product->attr[1 + p->exchanges] = p->left.type;
        product->attr[1 + !p->exchanges] = p->right.type;
        hl_set(e, sums, product);
    }
}

static uint32_t reads_of(const operands *p) { return p->left.access.reads + p->right.access.reads; }

/* The steps along k that one read serves. */
static uint32_t steps_of_read(const factor *f, int32_t depth_dim) {
    bool runs_along_k = f->operand->view && f->operand->view->run_dim == depth_dim && !f->access.move.is_matrix;
    return runs_along_k ? (uint32_t)hl_max(f->access.move.lanes / f->lanes, 1) : 1;
}

/* Enough steps for their products to last as long as a read takes. */
static uint32_t batch_of(const operands *p) {
    enum { LEAST_PRODUCTS = 8 };
    uint32_t steps = (uint32_t)hl_max(steps_of_read(&p->left, 1), steps_of_read(&p->right, 0));
    bool is_deep = p->left.lanes * haul_type_size(p->left.type) > 2 * WORD;
    while (steps * p->rows.count * p->columns.count < (uint32_t)LEAST_PRODUCTS >> is_deep) steps *= 2;
    return steps;
}

/* LLVM would put each read just before its product, to save registers. So on AMD a batch is read before the one before it is
 * multiplied. */
static void multiply_with_reads_ahead(const hl_expander *x, hl_emitter *e, operands *p) {
    uint32_t batch = batch_of(p), count = p->depths.count;
    for (uint32_t step = 0; step < count; step++) {
        if (step % batch == 0 && batch < count) {
            for (uint32_t own = 0; !step && own < batch; own++) read_step(x, e, p, own);
            if (!step) hl_emit_attr(e, HL_SCHED_BARRIER, HAUL_VOID, 0);
            uint32_t before = reads_of(p);
            for (uint32_t next = step + batch; next < step + 2 * batch && next < count; next++) read_step(x, e, p, next);
            hl_emit_attr(e, HL_AWAIT_READS, HAUL_VOID, reads_of(p) - before);
        }
        read_step(x, e, p, step);
        multiply_step(x, e, p, step);
    }
}

static void multiply_in_turn(const hl_expander *x, hl_emitter *e, operands *p) {
    for (uint32_t step = 0; step < p->depths.count; step++) read_step(x, e, p, step);
    hl_emit_attr(e, HL_SCHED_BARRIER, HAUL_VOID, 0);
    hl_emit(e, HL_BARRIER, HAUL_VOID, 0, NULL);
    hl_emit_attr(e, HL_SET_PRIORITY, HAUL_VOID, 1);
    for (uint32_t step = 0; step < p->depths.count; step++) multiply_step(x, e, p, step);
    hl_emit_attr(e, HL_SET_PRIORITY, HAUL_VOID, 0);
}

static void multiply_by_warps(hl_expander *x, hl_emitter *e, const hl_op *op, starts rows, starts columns) {
    operands p = {op, .rows = rows, .columns = columns, .exchanges = hl_matrix_exchanges(x->unit->target)};
    if (!hl_row_of(x->unit->target, op)) p.sums = HL_NEW(x->arena, hl_op *, hl_registers_of(op->args[0]->tile));
    open_factor(x, e, op, HL_LEFT, &p.left);
    open_factor(x, e, op, HL_RIGHT, &p.right);
    for (hl_factor which = HL_LEFT; which <= HL_RIGHT && op->argc > 3; which++)
        open_scales(e, hl_row_of(x->unit->target, op), op, which, which ? &p.right : &p.left, &p.scales[which]);
    p.depths = starts_along(x, &p.left.layout, p.left.lanes, 1);
    const hl_op *loop = hl_loop_around(op->parent);
    if (op->marks & HL_MARK_IN_TURN) multiply_in_turn(x, e, &p);
    else if (x->unit->target->unit & HL_CDNA && loop && !(loop->marks & HL_MARK_AT_EDGES)) multiply_with_reads_ahead(x, e, &p);
    else
        for (uint32_t step = 0; step < p.depths.count; step++) read_step(x, e, &p, step), multiply_step(x, e, &p, step);
}

/* The stretch of k that FMAs are written out for. Widened ones are slow anyway, and take LLVM longer; and on AMD it would read
 * so far ahead that registers ran out. */
static int64_t stretch_of(const hl_expander *x, const hl_op *op) {
    enum { LONG = 1024, SHORT = 128, LEAST = 4 };
    bool is_long = op->args[2]->view->element == op->args[0]->tile->element && x->unit->target->info.vendor == HAUL_VENDOR_NVIDIA;
    int64_t stretch = hl_depth_of(op), most = is_long ? LONG : SHORT;
    if (hl_row_of(x->unit->target, op) || op->marks & HL_MARK_IN_TURN) return stretch;
    while (stretch * hl_registers_of(op->args[0]->tile) > most && stretch % 2 == 0 && stretch >= 2 * LEAST) stretch /= 2;
    return stretch;
}

static void multiply_in_loop(hl_expander *x, hl_emitter *e, const hl_op *op, starts rows, starts columns) {
    const hl_storage *storage = &x->storage[op->args[0]->id];
    for (uint32_t r = 0; op->marks & HL_MARK_FRESH && r < hl_registers_of(op->args[0]->tile); r++)
        hl_set_register(e, storage, r, hl_int(e->k, op->args[0]->tile->element, 0));
    int64_t stretch = stretch_of(x, op), first = hl_first_depth(op);
    hl_op *loop = hl_emit_for(e, hl_i32(e, first), hl_i32(e, first + hl_depth_of(op)), stretch);
    hl_emitter inside = hl_inside(loop, 0);
    hl_op part = *op, *args[3] = {op->args[0]};
    for (hl_factor which = HL_LEFT; which <= HL_RIGHT; which++)
        args[1 + which] = HL_VIEW(&inside, HL_SLICE, !which, op->args[1 + which], loop, hl_i32(e, stretch));
    part.args = args;
    part.marks &= ~(uint32_t)HL_MARK_FRESH;
    hl_set_depths(&part, 0, stretch);
    multiply_by_warps(x, &inside, &part, rows, columns);
}

static hl_described describe(hl_emitter *e, hl_op *view, int32_t depth_dim, hl_op *outer) {
    return hl_describe_tile(e, hl_whole_operand(view), view->view->run_dim == depth_dim, outer);
}

static hl_op *multiply_by_groups(hl_expander *x, hl_emitter *e, const hl_op *op, starts rows, starts columns) {
    int64_t each = GROUP_BYTES / haul_type_size(op->args[2]->view->element), first = hl_first_depth(op);
    bool is_held = op->args[1]->code == HL_ACCUMULATOR;
    hl_op **args = HL_NEW(x->arena, hl_op *, 2 + columns.count);
    hl_layout warps = *op->args[0]->tile->layout;
    warps.count[HL_BY_LANE] = 0;
    hl_position own = hl_position_of(e, &warps);
    hl_described left = is_held ? (hl_described){.depth_major = true}
                                : describe(e, op->args[1], 1, hl_binary_int(e, HL_AND, own.at[0], -GROUP_ROWS));
    hl_described right = describe(e, op->args[2], 0, own.at[1]);
    hl_emit(e, HL_WGMMA_FENCE, HAUL_VOID, 0, NULL);
    for (int64_t k = 0; k < hl_depth_of(op); k += each)
        for (uint32_t i = 0; i < rows.count; i++) {
            args[0] = hl_descriptor(e, &right, 0, first + k, false);
            args[1] = is_held ? variable_at(x, op->args[1], rows.items[i], k)
                              : hl_descriptor(e, &left, rows.items[i], first + k, false);
            for (uint32_t j = 0; j < columns.count; j++)
                (args[2 + j] = variable_at(x, op->args[0], rows.items[i], columns.items[j]))->marks |= HL_MARK_RESIDENT;
            hl_op *product = hl_emit(e, HL_WGMMA, HAUL_TOKEN, 2 + columns.count, args);
            product->attr[0] = op->attr[0];
            product->attr[1] = hl_stored_type(op, HL_LEFT) | hl_stored_type(op, HL_RIGHT) << 8;
            product->attr[2] = (left.depth_major ? 0 : 1) | (right.depth_major ? 0 : 2);
            product->marks = k ? 0 : op->marks & HL_MARK_FRESH;
            if (is_held) args[1]->marks |= HL_MARK_RESIDENT;
        }
    return hl_emit(e, HL_COMMIT_PRODUCTS, HAUL_TOKEN, 0, NULL);
}

hl_op *hl_expand_product(hl_expander *x, hl_emitter *e, const hl_op *op) {
    const hl_layout *layout = op->args[0]->tile->layout;
    uint32_t lanes = hl_matrix_lanes(hl_row_of(x->unit->target, op), HL_SUMS);
    starts rows = starts_along(x, layout, lanes, 0), columns = starts_along(x, layout, lanes, 1);
    if (op->marks & HL_MARK_ASYNC) return multiply_by_groups(x, e, op, rows, columns);
    if (stretch_of(x, op) < hl_depth_of(op)) multiply_in_loop(x, e, op, rows, columns);
    else multiply_by_warps(x, e, op, rows, columns);
    return NULL;
}
