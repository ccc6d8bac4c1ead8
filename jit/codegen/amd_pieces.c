/* Three of the IR passes in AMD's back end take a time that grows as the square of a value's uses: strength reduction,
 * reassociation and CodeGenPrepare. LLVM's C API can turn off no single pass, and its next level down makes loops longer. So a
 * long function is parted into pieces, and each piece reads what comes before it through a veil, which costs no instruction.
 *
 * An innermost loop is never parted, and an outer one only in a far longer function. A loop makes one piece with the terms of its
 * sums. It gets copies of the terms that it shares with an earlier loop, and their leaves get a passing veil, `select c, x, x`.
 * Strength reduction cannot see through that, but the next pass removes it and merges the copies. So each loop's sums are reduced
 * as they would be in a short kernel.
 *
 * Other code is cut after every few sums. Its numbers get a lasting veil, `llvm.expect`, which instruction selection removes. */
#include "codegen/amd_pieces.h"

#include "lower/module.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_SHARERS = 128,
    MOST_SHARERS_IN_OUTER_LOOPS = 384,
    MOST_SHARERS_IN_A_TRIP = 64,
    SUMS_IN_A_PIECE = 16,
    DEEPEST_COPY = 16
};

typedef enum piece_kind { STRAIGHT, LOOP, PIECE_KINDS } piece_kind;

/* The globals and the parameters come first, and then the instructions in their order. */
typedef struct place {
    LLVMValueRef value;
    uint32_t code; /* an LLVMOpcode, or 0 for what is no instruction */
    bool is_in_loop, ends_loop, feeds_loop;
    struct stand_in {
        LLVMValueRef value;
        const struct place *piece;
    } stand_ins[PIECE_KINDS]; /* the latest for each */
} place;

typedef struct entry {
    LLVMValueRef value;
    place *place;
} entry;

typedef struct parter {
    hl_arena arena;
    LLVMModuleRef module;
    bool is_as_lowered;
    LLVMContextRef context;
    LLVMBuilderRef builder;
    HL_LIST(place) places;
    entry *by_address;
    const place *starts[PIECE_KINDS]; /* of the current pieces */
    LLVMValueRef condition;           /* of the passing veils, and the function's first instruction */
} parter;

#define EACH_PLACE(own, p) for (place *own = (p)->places.items; own < (p)->places.items + (p)->places.count; own++)

static int compare_addresses(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const entry *)a)->value, y = (uintptr_t)((const entry *)b)->value;
    return (x > y) - (x < y);
}

/* NULL for a constant, and for what has been built since. */
static place *place_of(const parter *p, LLVMValueRef value) {
    const entry *found = bsearch(&(entry){value, NULL}, p->by_address, p->places.count, sizeof *found, compare_addresses);
    return found ? found->place : NULL;
}

static bool is_sum(LLVMOpcode code) { return code == LLVMAdd || code == LLVMGetElementPtr; }

static bool has_terms(LLVMOpcode code) {
    return is_sum(code) || code == LLVMMul || code == LLVMShl || code == LLVMSub || code == LLVMSExt || code == LLVMZExt;
}

/* Returns the number of sums. */
static uint32_t list_places(parter *p, LLVMValueRef function) {
    uint32_t sums = 0;
    p->places.count = 0;
    HL_EACH_GLOBAL (global, p->module) HL_PUSH(&p->arena, p->places, (place){.value = global});
    for (LLVMValueRef param = LLVMGetFirstParam(function); param; param = LLVMGetNextParam(param))
        HL_PUSH(&p->arena, p->places, (place){.value = param});
    HL_EACH_INSTRUCTION (i, function) {
        HL_PUSH(&p->arena, p->places, (place){.value = i, .code = LLVMGetInstructionOpcode(i)});
        sums += is_sum(LLVMGetInstructionOpcode(i));
    }
    return sums;
}

static void index_places(parter *p) {
    p->by_address = HL_NEW(&p->arena, entry, p->places.count);
    EACH_PLACE(own, p) p->by_address[own - p->places.items] = (entry){own->value, own};
    qsort(p->by_address, p->places.count, sizeof(entry), compare_addresses);
}

/* A loop's blocks lie together, and the last branches back. Where LLVM has laid them out otherwise, the pieces only serve less
 * well. */
static void find_loops(const parter *p, bool only_innermost) {
    const place *last_foot = p->places.items;
    EACH_PLACE(foot, p) {
        foot->is_in_loop = foot->ends_loop = false;
        for (unsigned i = 0; foot->code == LLVMBr && i < LLVMGetNumSuccessors(foot->value); i++) {
            place *head = place_of(p, LLVMGetFirstInstruction(LLVMGetSuccessor(foot->value, i)));
            if (head > foot || (only_innermost && head <= last_foot)) continue;
            for (place *own = head; own <= foot; own++) {
                own->is_in_loop = true;
                own->ends_loop = own == foot;
            }
            last_foot = foot;
        }
    }
}

/* The most sums that share one term, in loops or else outside them. A sum with a constant is compared with no other. In a loop,
 * those into shared memory soon meet one at a constant distance, and that ends their search. */
static uint32_t most_sharers(parter *p, bool in_loops) {
    uint32_t *sharers = HL_NEW(&p->arena, uint32_t, p->places.count), most = 0;
    EACH_PLACE(own, p) {
        if (own->is_in_loop != in_loops || !is_sum(own->code) || LLVMGetNumOperands(own->value) != 2) continue;
        for (unsigned i = 0; i < 2 && !LLVMIsAConstant(LLVMGetOperand(own->value, 1)); i++) {
            const place *term = place_of(p, LLVMGetOperand(own->value, i));
            if (term && !(in_loops && LLVMIsAGlobalVariable(term->value)))
                most = (uint32_t)hl_max(most, ++sharers[term - p->places.items]);
        }
    }
    return most;
}

/* Each loop may share a term too. */
static bool is_long(parter *p, bool only_innermost) {
    uint32_t loops = 0;
    find_loops(p, only_innermost);
    EACH_PLACE(own, p) loops += own->ends_loop;
    return most_sharers(p, false) + loops > (only_innermost ? MOST_SHARERS_IN_OUTER_LOOPS : MOST_SHARERS);
}

static void find_terms_of_loops(const parter *p) {
    for (uint32_t at = p->places.count; at-- > 0;) {
        place *own = &p->places.items[at];
        own->feeds_loop = own->is_in_loop || (own->feeds_loop && has_terms(own->code));
        for (unsigned i = 0; own->feeds_loop && i < (unsigned)LLVMGetNumOperands(own->value); i++) {
            place *term = place_of(p, LLVMGetOperand(own->value, i));
            if (term && term < own) term->feeds_loop = true;
        }
    }
}

/* Right after the value, from where all its uses are reached. */
static void build_after(const parter *p, LLVMValueRef value) {
    LLVMValueRef next = LLVMGetNextInstruction(LLVMIsAInstruction(value) ? value : p->condition);
    while (LLVMIsAPHINode(next)) next = LLVMGetNextInstruction(next);
    LLVMPositionBuilderBefore(p->builder, next);
}

static LLVMValueRef passing_veil(const parter *p, LLVMValueRef value) {
    build_after(p, value);
    return LLVMBuildSelect(p->builder, p->condition, value, value, "");
}

/* Of an intrinsic that is overloaded on its first operand's type, right after that operand. */
static LLVMValueRef call_on(const parter *p, const char *name, unsigned count, LLVMValueRef *operands) {
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(p->module, LLVMLookupIntrinsicID(name, strlen(name)), &type, 1);
    build_after(p, operands[0]);
    return LLVMBuildCall2(p->builder, LLVMGlobalGetValueType(function), function, operands, count, "");
}

/* The second operand keeps the veils of two pieces from being merged. */
static LLVMValueRef lasting_veil(const parter *p, LLVMValueRef value) {
    LLVMValueRef piece = LLVMConstInt(LLVMTypeOf(value), (uint64_t)(p->starts[STRAIGHT] - p->places.items), false);
    return call_on(p, "llvm.expect", 2, (LLVMValueRef[]){value, piece});
}

static bool is_number(LLVMValueRef value) {
    LLVMTypeRef type = LLVMTypeOf(value);
    return LLVMGetTypeKind(type) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(type) >= 32;
}

/* The back end puts arrays on the stack into registers before it removes the veils, and must see their addresses for that. */
static bool is_address(LLVMValueRef value) {
    enum { STACK = 5 };
    return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind && LLVMGetPointerAddressSpace(LLVMTypeOf(value)) != STACK;
}

static LLVMValueRef read_in_piece(const parter *p, piece_kind kind, LLVMValueRef value, uint32_t depth);

static LLVMValueRef copy_for_loop(const parter *p, LLVMValueRef term, uint32_t depth) {
    LLVMValueRef copy = LLVMInstructionClone(term);
    build_after(p, term);
    LLVMInsertIntoBuilder(p->builder, copy);
    for (unsigned i = 0; i < (unsigned)LLVMGetNumOperands(copy); i++)
        LLVMSetOperand(copy, i, read_in_piece(p, LOOP, LLVMGetOperand(copy, i), depth + 1));
    return copy;
}

/* The value, as the current piece of this kind is to read it. */
static LLVMValueRef read_in_piece(const parter *p, piece_kind kind, LLVMValueRef value, uint32_t depth) {
    place *origin = place_of(p, value);
    if (!origin || origin >= p->starts[kind] || !(is_number(value) || is_address(value))) return value;
    struct stand_in *own = &origin->stand_ins[kind];
    if (own->piece == p->starts[kind]) return own->value;
    own->piece = p->starts[kind];
    if (kind == LOOP && has_terms(origin->code) && depth < DEEPEST_COPY) return own->value = copy_for_loop(p, value, depth);
    return own->value = kind == STRAIGHT && is_number(value) ? lasting_veil(p, value) : passing_veil(p, value);
}

/* Where each of many loops adds one parameter to one offset, reassociation goes over the whole function once for each. Beside
 * the offset those sums are merged first, and the loop's own is left with nothing to add. */
static void move_to_offset(const parter *p, LLVMValueRef sum) {
    LLVMValueRef base = LLVMGetOperand(sum, 0), offset = LLVMGetOperand(sum, LLVMGetNumOperands(sum) - 1);
    const place *origin = place_of(p, offset);
    if (LLVMGetNumOperands(sum) != 2 || !LLVMIsAArgument(base) || !origin || origin->code != LLVMAdd || origin >= p->starts[LOOP])
        return;
    LLVMValueRef moved = LLVMInstructionClone(sum), own_offset = read_in_piece(p, LOOP, offset, 0);
    LLVMSetOperand(moved, 0, read_in_piece(p, LOOP, base, 0));
    LLVMSetOperand(moved, 1, own_offset);
    build_after(p, own_offset);
    LLVMInsertIntoBuilder(p->builder, moved);
    LLVMSetOperand(sum, 0, moved);
    LLVMSetOperand(sum, 1, LLVMConstNull(LLVMTypeOf(offset)));
}

static void veil_operands(const parter *p, const place *own) {
    bool compares = !own->feeds_loop && (own->code == LLVMICmp || own->code == LLVMSelect);
    if (own->code == LLVMGetElementPtr && own->is_in_loop) move_to_offset(p, own->value);
    for (unsigned i = 0; (has_terms(own->code) || compares) && i < (unsigned)LLVMGetNumOperands(own->value); i++) {
        LLVMValueRef x = LLVMGetOperand(own->value, i), read = read_in_piece(p, own->feeds_loop ? LOOP : STRAIGHT, x, 0);
        if (read != x) LLVMSetOperand(own->value, i, read);
    }
}

/* In a long trip, most of each comparison goes to proving that the earlier sum is no poison, which none of haul's is. A call that
 * says so ends the proof at once. It has no use, so the next pass removes it. */
static void vouch_for_sums(const parter *p) {
    static const char word[] = "noundef";
    LLVMAttributeRef is_defined = LLVMCreateEnumAttribute(p->context, LLVMGetEnumAttributeKindForName(word, sizeof word - 1), 0);
    EACH_PLACE(own, p) {
        LLVMValueRef twice[] = {own->value, own->value};
        if (own->code == LLVMAdd && is_number(own->value))
            LLVMAddCallSiteAttribute(call_on(p, "llvm.expect", 2, twice), 1, is_defined);
        else if (own->code == LLVMGetElementPtr && is_address(own->value))
            LLVMAddCallSiteAttribute(call_on(p, "llvm.strip.invariant.group", 1, twice), 1, is_defined);
    }
}

static void part_function(parter *p, LLVMValueRef function) {
    find_terms_of_loops(p);
    LLVMPositionBuilderBefore(p->builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(function)));
    p->condition = LLVMBuildFreeze(p->builder, LLVMGetPoison(LLVMInt1TypeInContext(p->context)), "");
    p->starts[STRAIGHT] = p->starts[LOOP] = p->places.items;
    uint32_t sums = 0;
    EACH_PLACE(own, p) {
        if (sums == SUMS_IN_A_PIECE) {
            p->starts[STRAIGHT] = own;
            sums = 0;
        }
        sums += !own->feeds_loop && is_sum(own->code);
        veil_operands(p, own);
        if (own->ends_loop) p->starts[LOOP] = own + 1;
    }
}

static void part_module(void *context) {
    parter *p = context;
    HL_EACH_FUNCTION (function, p->module) {
        if (LLVMIsDeclaration(function) || list_places(p, function) <= MOST_SHARERS) continue;
        index_places(p);
        find_loops(p, true);
        if (p->is_as_lowered && most_sharers(p, true) > MOST_SHARERS_IN_A_TRIP) vouch_for_sums(p);
        if (is_long(p, true) || is_long(p, false)) part_function(p, function);
    }
}

haul_status hl_amd_part_addresses(LLVMModuleRef module, bool is_as_lowered, haul_diag **out_diag) {
    hl_escape escape = {0};
    LLVMContextRef context = LLVMGetModuleContext(module);
    parter p = {.arena.escape = &escape,
                .module = module,
                .is_as_lowered = is_as_lowered,
                .context = context,
                .builder = LLVMCreateBuilderInContext(context)};
    haul_status status = hl_try(&escape, part_module, &p, out_diag);
    LLVMDisposeBuilder(p.builder);
    hl_arena_release(&p.arena);
    return status;
}
