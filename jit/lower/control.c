/* Regions become blocks, and variables become phis as the walk goes, so LLVM has no allocas to promote. The builder has no
 * insertion block where control cannot reach. */
#include "haul/lowlevel.h"
#include "lower/lower.h"

#include <string.h>

typedef struct edge {
    LLVMBasicBlockRef from;
    LLVMValueRef *values; /* of the construct's variables */
} edge;

/* Where paths meet. */
typedef struct meeting {
    LLVMBasicBlockRef block; /* made by the first edge */
    HL_LIST(edge) edges;
} meeting;

/* The variables from outside an if or a loop that it assigns. */
typedef HL_LIST(const hl_op *) variables;

typedef struct hl_loop {
    variables assigned;
    meeting next_trip, exit;
} hl_loop;

static variables assigned_by(hl_lowering *l, const hl_op *op) {
    variables list = {0};
    LLVMValueRef *current = NULL;
    uint32_t capacity = 0;
    /* A variable that is listed has its value taken away meanwhile, as has one that is declared inside. */
    for (uint32_t i = 0; i < hl_region_count(op); i++)
        HL_WALK (inner, &op->regions[i])
            for (uint32_t n = 0; hl_assigned_variable(inner, n); n++) {
                const hl_op *var = hl_assigned_variable(inner, n);
                if (!l->values[var->id]) continue;
                current =
                    (LLVMValueRef *)hl_arena_grow(&l->arena, (const void *)current, list.count, &capacity, sizeof(LLVMValueRef));
                current[list.count] = l->values[var->id];
                l->values[var->id] = NULL;
                HL_PUSH(&l->arena, list, var);
            }
    for (uint32_t i = 0; i < list.count; i++) l->values[list.items[i]->id] = current[i];
    return list;
}

static edge edge_here(hl_lowering *l, const variables *vars) {
    edge here = {LLVMGetInsertBlock(l->builder), HL_NEW(&l->arena, LLVMValueRef, vars->count)};
    for (uint32_t i = 0; i < vars->count; i++) here.values[i] = l->values[vars->items[i]->id];
    return here;
}

/* Notes that the current block is about to branch to the meeting, and returns its block. */
static LLVMBasicBlockRef arrive(hl_lowering *l, meeting *m, const variables *vars) {
    HL_PUSH(&l->arena, m->edges, edge_here(l, vars));
    if (!m->block) m->block = hl_new_block(l);
    return m->block;
}

static void jump(hl_lowering *l, meeting *m, const variables *vars) {
    if (LLVMGetInsertBlock(l->builder)) LLVMBuildBr(l->builder, arrive(l, m, vars));
    LLVMClearInsertionPosition(l->builder);
}

static void meet(hl_lowering *l, const meeting *m, const variables *vars) {
    LLVMClearInsertionPosition(l->builder);
    if (!m->block) return;
    hl_enter_block(l, m->block);
    for (uint32_t i = 0; i < vars->count; i++) {
        LLVMValueRef value = m->edges.items[0].values[i];
        bool agree = true;
        for (uint32_t j = 1; j < m->edges.count; j++) agree &= m->edges.items[j].values[i] == value;
        if (!agree) value = LLVMBuildPhi(l->builder, LLVMTypeOf(value), "");
        for (uint32_t j = 0; !agree && j < m->edges.count; j++)
            LLVMAddIncoming(value, &m->edges.items[j].values[i], &m->edges.items[j].from, 1);
        l->values[vars->items[i]->id] = value;
    }
}

void hl_mark_unlikely(hl_lowering *l, LLVMValueRef branch) {
    const char *kind = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(l->context, kind, strlen(kind)), LLVMValueAsMetadata(hl_const32(l, 1)),
                                 LLVMValueAsMetadata(hl_const32(l, 1000))};
    hl_set_metadata(l, branch, "prof", LLVMMDNodeInContext2(l->context, weights, HL_COUNT(weights)));
}

static LLVMBasicBlockRef begin_block(const hl_lowering *l) {
    LLVMBasicBlockRef block = hl_new_block(l);
    LLVMBuildBr(l->builder, block);
    hl_enter_block(l, block);
    return block;
}

static void lower_noinline(hl_lowering *l, const hl_op *op) {
    hl_body body = {op->args[0]->text[0], begin_block(l), NULL};
    hl_lower_region(l, op->regions);
    if (!LLVMGetInsertBlock(l->builder)) return;
    body.after = begin_block(l);
    hl_text_append(&l->out->bodies, &body, sizeof body);
    l->lds_is_idle = NULL;
}

static void lower_guarded_store(hl_lowering *l, const hl_op *branch, LLVMValueRef condition) {
    HL_EACH (op, branch->regions) {
        l->op = op;
        hl_set_line(l, op->loc);
        l->values[op->id] = op->next ? hl_lower_op(l, op) : hl_nvptx_access(l, hl_arg(l, 1), op->args[1]->type, condition);
    }
}

static void lower_if(hl_lowering *l, const hl_op *op) {
    if (hl_is_noinline(op)) {
        lower_noinline(l, op);
        return;
    }
    LLVMValueRef condition = hl_arg(l, 0);
    if (LLVMIsAConstantInt(condition)) {
        hl_lower_region(l, &op->regions[LLVMIsNull(condition)]);
        return;
    }
    if (l->vendor == &hl_nvptx && !l->for_cpu && !l->loop && hl_nvptx_only_guards_store(op)) {
        lower_guarded_store(l, op, condition);
        return;
    }
    variables vars = assigned_by(l, op);
    meeting arms[2] = {0}, after = {0};
    LLVMBasicBlockRef taken = arrive(l, &arms[0], &vars);
    LLVMValueRef branch =
        LLVMBuildCondBr(l->builder, condition, taken, arrive(l, op->regions[1].first ? &arms[1] : &after, &vars));
    if (op->marks & HL_MARK_RARE) hl_mark_unlikely(l, branch);
    for (int i = 0; i < 2; i++) {
        meet(l, &arms[i], &vars);
        hl_lower_region(l, &op->regions[i]);
        jump(l, &after, &vars);
    }
    meet(l, &after, &vars);
}

/* A counted loop's test. Complementing both sides turns a count downward into one upward. */
typedef struct bound {
    LLVMValueRef flip; /* all ones if the step is negative; NULL if it never is */
    LLVMValueRef end;
    LLVMValueRef last; /* a trip from below this has another after it; NULL if the next counter can be tested instead */
} bound;

static LLVMValueRef flipped(hl_lowering *l, const bound *b, LLVMValueRef value) {
    return b->flip ? LLVMBuildXor(l->builder, value, b->flip, "") : value;
}

static LLVMValueRef is_below(hl_lowering *l, const hl_op *op, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildICmp(l->builder, hl_is_signed(op->type) ? LLVMIntSLT : LLVMIntULT, x, y, "");
}

static bound bound_of(hl_lowering *l, const hl_op *op) {
    LLVMValueRef step = hl_arg(l, 2);
    LLVMTypeRef type = LLVMTypeOf(step);
    uint32_t top = hl_bits(op->type) - 1;
    bound b = {0};
    if (!(op->marks & HL_MARK_ASCENDS) && hl_is_signed(op->type))
        b.flip = LLVMBuildAShr(l->builder, step, LLVMConstInt(type, top, false), "");
    b.end = flipped(l, &b, hl_arg(l, 1));
    if (op->marks & HL_MARK_LAST_STEP_FITS) return b;
    /* The end less the step's size, but no less than the type's lowest value. */
    LLVMValueRef size = b.flip ? LLVMBuildSub(l->builder, flipped(l, &b, step), b.flip, "") : step;
    LLVMValueRef least = LLVMBuildAdd(l->builder, size, LLVMConstInt(type, (uint64_t)hl_is_signed(op->type) << top, false), "");
    b.last = LLVMBuildSub(l->builder, LLVMBuildSelect(l->builder, is_below(l, op, b.end, least), least, b.end, ""), size, "");
    return b;
}

/* For haul's own loops, which run once or seldom. A loop's metadata begins with itself. */
static void forbid_unrolling(hl_lowering *l, LLVMValueRef branch) {
    static const char words[] = "llvm.loop.unroll.disable";
    LLVMMetadataRef name = LLVMMDStringInContext2(l->context, words, sizeof words - 1),
                    self = LLVMTemporaryMDNode(l->context, NULL, 0);
    LLVMMetadataRef node =
        LLVMMDNodeInContext2(l->context, (LLVMMetadataRef[]){self, LLVMMDNodeInContext2(l->context, &name, 1)}, 2);
    LLVMMetadataReplaceAllUsesWith(self, node);
    hl_set_metadata(l, branch, "llvm.loop", node);
}

static bool holds_loop_of_products(const hl_op *loop) {
    HL_WALK (op, loop->regions)
        if (hl_is_loop(op) && hl_holds_op(op, HL_MULTIPLY)) return true;
    return false;
}

/* AMD's back end would move every address and mask that follows from a thread's id out of such a loop, and then have too few
 * registers for the products. So each trip has ids of its own. */
static void lower_trip(hl_lowering *l, const hl_op *loop) {
    if (l->vendor != &hl_amdgpu || l->for_cpu || hl_loop_around(loop->parent) || !holds_loop_of_products(loop)) {
        hl_lower_region(l, loop->regions);
        return;
    }
    hl_warp_id(l); /* which the entry block makes from the first ids */
    LLVMValueRef *ids[] = {&l->lane_id, &l->thread_ids[0]}, outer[] = {hl_lane_id(l), hl_thread_id(l, 0)};
    uint32_t counts[] = {l->unit->target->info.warp_size, l->unit->k->block[0]};
    for (size_t i = 0; i < HL_COUNT(ids); i++) {
        LLVMValueRef own = hl_defined(l, hl_call_asm(l, "", "=v,0", l->i32, 1, &outer[i], HAUL_EFFECT_VOLATILE));
        *ids[i] = LLVMBuildAnd(l->builder, own, hl_const32(l, UINT32_MAX >> __builtin_clz((counts[i] - 1) | 1)), "");
    }
    hl_lower_region(l, loop->regions);
    for (size_t i = 0; i < HL_COUNT(ids); i++) *ids[i] = outer[i];
}

/* A loop that may have no trips would need a second phi for each variable, after it, and at its lowest level LLVM makes two moves
 * of each. ptxas puts the test at the foot again. Within another loop, or around the tensor engine's operands, it then makes more
 * moves itself. */
static bool is_tested_at_head(const hl_lowering *l, const hl_op *op, const bound *b, const variables *vars) {
    enum { MANY = 16 };
    bool is_plain = !(op->marks & HL_MARK_IN_RANGE) && !b->last && !b->flip;
    return l->vendor == &hl_nvptx && !l->for_cpu && !l->loop && is_plain && vars->count >= MANY &&
           !hl_holds_op(op, HL_TENSOR_LOAD);
}

/* The type of a loop's sums, or HAUL_VOID if it has no product, or other arithmetic on floats too. */
static haul_type type_of_sums(const hl_op *loop) {
    haul_type type = HAUL_VOID;
    HL_WALK (op, loop->regions) {
        if (hl_effects(op) & HL_IS_LANEWISE && hl_is_float(op->type)) return HAUL_VOID;
        if (op->code == HL_MULTIPLY) type = op->type;
    }
    return type;
}

/* AMD's back end would fill a product's registers with their first value twice: for the loop, and for the way round it. Within
 * another loop, or beside other arithmetic, hiding that value makes trips longer. */
static void start_once(hl_lowering *l, const hl_op *loop, const variables *vars) {
    if (l->vendor != &hl_amdgpu || l->for_cpu || l->loop || loop->marks & HL_MARK_IN_RANGE) return;
    haul_type type = type_of_sums(loop);
    for (uint32_t i = 0; i < vars->count; i++) {
        LLVMValueRef *value = &l->values[vars->items[i]->id];
        if (vars->items[i]->type == type && LLVMIsConstant(*value))
            *value = hl_call_asm(l, "", "=v,0", LLVMTypeOf(*value), 1, value, HAUL_EFFECT_VOLATILE);
    }
}

/* Most counted loops are tested once before the first trip, and then at the foot. The counter is one more variable. */
static void lower_loop(hl_lowering *l, const hl_op *op) {
    hl_loop loop = {.assigned = assigned_by(l, op)}, *outer = l->loop;
    variables *vars = &loop.assigned, carried = {0};
    for (uint32_t i = 0; i < vars->count; i++) HL_PUSH(&l->arena, carried, vars->items[i]);
    bool counts = op->code == HL_FOR;
    if (counts) {
        HL_PUSH(&l->arena, carried, op);
        l->values[op->id] = hl_arg(l, 0);
    }
    bound b = counts ? bound_of(l, op) : (bound){0};
    if (counts) start_once(l, op, vars);
    edge first = edge_here(l, &carried);
    LLVMBasicBlockRef head = hl_new_block(l);
    bool at_head = counts && is_tested_at_head(l, op, &b, vars);
    if (!counts || op->marks & HL_MARK_IN_RANGE || at_head) LLVMBuildBr(l->builder, head);
    else LLVMBuildCondBr(l->builder, is_below(l, op, flipped(l, &b, hl_arg(l, 0)), b.end), head, arrive(l, &loop.exit, vars));

    hl_enter_block(l, head);
    LLVMValueRef *phis = HL_NEW(&l->arena, LLVMValueRef, carried.count);
    for (uint32_t i = 0; i < carried.count; i++) {
        phis[i] = l->values[carried.items[i]->id] = LLVMBuildPhi(l->builder, LLVMTypeOf(first.values[i]), "");
        LLVMAddIncoming(phis[i], &first.values[i], &first.from, 1);
    }
    if (at_head) {
        LLVMBasicBlockRef trip = hl_new_block(l);
        LLVMBuildCondBr(l->builder, is_below(l, op, l->values[op->id], b.end), trip, arrive(l, &loop.exit, vars));
        hl_enter_block(l, trip);
    }
    l->loop = &loop;
    l->is_in_innermost_loop = !hl_holds_op(op, HL_FOR);
    lower_trip(l, op);
    l->loop = outer;
    l->is_in_innermost_loop = false;
    l->op = op;
    hl_set_line(l, op->loc);
    if (loop.next_trip.block) {
        jump(l, &loop.next_trip, vars);
        meet(l, &loop.next_trip, vars);
    }
    if (LLVMGetInsertBlock(l->builder)) {
        LLVMValueRef *counter = &l->values[op->id], goes_on = b.last ? is_below(l, op, flipped(l, &b, *counter), b.last) : NULL;
        if (counts) *counter = LLVMBuildAdd(l->builder, *counter, hl_arg(l, 2), "");
        if (counts && !goes_on) goes_on = is_below(l, op, *counter, b.end);
        edge again = edge_here(l, &carried);
        for (uint32_t i = 0; i < carried.count; i++) LLVMAddIncoming(phis[i], &again.values[i], &again.from, 1);
        LLVMValueRef back = counts && !at_head ? LLVMBuildCondBr(l->builder, goes_on, head, arrive(l, &loop.exit, vars))
                                               : LLVMBuildBr(l->builder, head);
        if (op->marks & HL_MARK_PLACED) forbid_unrolling(l, back);
        hl_site(l, back);
    }
    meet(l, &loop.exit, vars);
}

static void lower_variable(hl_lowering *l, const hl_op *op) {
    const hl_op *var = op->code == HL_VAR ? op : op->args[0];
    LLVMValueRef *result = &l->values[(op->code == HL_SET ? var : op)->id];
    if (!(var->marks & HL_MARK_RESIDENT)) *result = hl_arg(l, op->argc - 1);
    else if (l->for_cpu && op->marks & HL_MARK_FRESH) *result = LLVMConstAllOnes(hl_llvm_type(l, op->type)); /* junk */
    else if (l->for_cpu) *result = hl_touch_registers(l, var, hl_arg(l, op->argc - 1));
    else l->values[op->id] = hl_lower_resident(l, op, var);
}

void hl_lower_region(hl_lowering *l, const hl_region *region) {
    for (const hl_op *op = region->first; op && LLVMGetInsertBlock(l->builder); op = op->next) {
        l->op = op;
        hl_set_line(l, op->loc);
        if (l->vendor == &hl_amdgpu && !l->for_cpu) hl_amdgpu_bound_region(l, op);
        switch (op->code) {
        case HL_IF: lower_if(l, op); break;
        case HL_FOR:
        case HL_LOOP: lower_loop(l, op); break;
        case HL_BREAK: jump(l, &l->loop->exit, &l->loop->assigned); break;
        case HL_CONTINUE: jump(l, &l->loop->next_trip, &l->loop->assigned); break;
        case HL_RETURN:
            LLVMBuildRetVoid(l->builder);
            LLVMClearInsertionPosition(l->builder);
            break;
        case HL_VAR:
        case HL_GET:
        case HL_SET: lower_variable(l, op); break;
        default: l->values[op->id] = hl_lower_op(l, op);
        }
        if (op->marks & HL_MARK_STAYS && !l->for_cpu)
            hl_call_asm(l, "", "v", l->none, 1, &l->values[op->id], HAUL_EFFECT_VOLATILE);
    }
}
