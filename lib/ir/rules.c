/* The rules that come from the op table, and those of the ops on plain values. */
#include "ir/rules.h"

#include "ir/windows.h"

static void check_attr(const hl_op *op, const hl_attr_info *attr, int64_t value) {
    int64_t rest = value;
    switch (attr->form) {
    case HL_ATTR_INTEGER:
        if (value >= attr->lowest && value <= attr->highest) return;
        if (attr->highest == INT32_MAX)
            HL_WRONG(op, "%s is %lld; it must be %lld or more, and below 2^31", attr->name, (long long)value,
                     (long long)attr->lowest);
        HL_WRONG(op, "%s is %lld; it must be %lld to %lld", attr->name, (long long)value, (long long)attr->lowest,
                 (long long)attr->highest);
    case HL_ATTR_CHOICE:
        if (!hl_attr_word_of(attr, value)) HL_WRONG(op, "%lld is not a value of %s", (long long)value, attr->name);
        return;
    case HL_ATTR_FLAGS:
        for (const hl_attr_word *word = attr->words; word->word; word++) rest &= ~word->value;
        if (rest) HL_WRONG(op, "%s holds the unknown bits %#llx", attr->name, (unsigned long long)rest);
        return;
    case HL_ATTR_TYPE:
        if (value < 0 || value > UINT32_MAX || !hl_is_data((haul_type)value))
            HL_WRONG(op, "%s must be a scalar or vector type, not %s", attr->name, haul_type_name((haul_type)value));
        return;
    }
}

void hl_check_shape(const hl_op *op) {
    const hl_op_info *info = &hl_op_table[op->code];
    uint32_t fixed = hl_fixed_operands(op->code);
    bool repeats =
        info->operands[fixed] != 0 || (op->code == HL_MMA && op->attr[2]); /* "lift" gives it depths, and may add scales */
    if (op->argc < fixed || (op->argc > fixed && !repeats))
        HL_WRONG(op, "it takes %s%u operand%s, not %u", repeats ? "at least " : "", fixed, fixed == 1 ? "" : "s", op->argc);
    for (uint32_t i = 0; i < HL_MAX_ATTRS && info->attrs[i]; i++) check_attr(op, info->attrs[i], op->attr[i]);
}

/* What an operand should have been, or NULL if it suits its letter. */
static const char *expectation(char letter, const hl_op *arg) {
    haul_type type = arg->type;
    bool is_number = hl_is_integer(type) || hl_is_float(type);
    if (letter == 'r') return arg->code == HL_VAR ? NULL : "a variable";
    if (arg->code == HL_VAR) return "a value (get the variable first)";
    switch (letter) {
    case 'N':
        if (hl_is_pair(type)) return "a number (take pairs apart with from_pairs first)";
        return is_number ? NULL : hl_is_float8(type) ? "a number (convert an 8-bit float first)" : "a number";
    case 'I':
    case 'n':
    case 's': return hl_is_integer(type) ? NULL : "an integer";
    case 'F': return hl_is_float(type) ? NULL : "a float of 16 bits or more";
    case 'L': return hl_is_integer(type) || hl_is_bool(type) ? NULL : "an integer or a bool";
    case 'A': return is_number || hl_is_bool(type) ? NULL : "a number or a bool";
    case 'D':
    case 'd': return hl_is_data(type) ? NULL : "a scalar or a vector";
    case 'x':
    case 'z': return hl_is_scalar_integer(type) ? NULL : "a scalar integer";
    case 'c':
    case 'y': return type == HAUL_BOOL ? NULL : "a scalar bool";
    case 'b': return hl_is_bool(type) ? NULL : "a bool";
    case 'e': return type == HAUL_TILE ? NULL : "a tile";
    case 'v': return type == HAUL_VIEW ? NULL : "a view";
    case 'p': return type == HAUL_PLACE ? NULL : type == HAUL_VIEW ? "a place (index the view)" : "a place";
    case 'm': return type == HAUL_PLACE && arg->view->element == HAUL_MBARRIER ? NULL : "a place in an array of mbarriers";
    case 't': return type == HAUL_TOKEN ? NULL : "a token";
    default: return type != HAUL_VOID ? NULL : "a value";
    }
}

static void check_letters(const hl_op *op, bool of_constants) {
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_op *arg = op->args[i];
        if (op->code == HL_WGMMA && i == 1) continue; /* a descriptor or a variable */
        const char *expected = hl_is_const(arg) == of_constants ? expectation(hl_operand_letter(op->code, i), arg) : NULL;
        if (expected)
            HL_WRONG(op, "operand %u, %s, is %s; expected %s", i + 1, hl_describe(arg), hl_type_text(arg->type).text, expected);
    }
}

/* Of a peer's mbarrier a block can only add to the counts. */
static void check_owner(const hl_op *op, const hl_op *mbarrier) {
    bool is_peers = mbarrier->view->space == HL_SPACE_PEER;
    if (hl_is_send(op) && !is_peers)
        HL_WRONG(op, "the mbarrier, %s, is this block's; it must be that of the peer that the data goes to",
                 hl_describe(mbarrier));
    if (is_peers && !hl_is_send(op) && op->code != HL_MBAR_ARRIVE && op->code != HL_MBAR_EXPECT)
        HL_WRONG(op, "the mbarrier, %s, is a peer's, which only mbarrier_arrive, mbarrier_expect and the sends can use",
                 hl_describe(mbarrier));
}

/* Returns the type that the capitals share. */
static haul_type check_operands(const hl_op *op) {
    /* A constant may only have taken its wrong type from another operand, so it is blamed last. */
    check_letters(op, false);
    check_letters(op, true);
    const hl_op *first = NULL;
    for (uint32_t i = 0; i < op->argc; i++) {
        const hl_op *arg = op->args[i];
        char letter = hl_operand_letter(op->code, i);
        if (letter == 'm') check_owner(op, arg);
        if (!(letter >= 'A' && letter <= 'Z') && letter != 's') continue;
        if (!first) first = arg;
        if (arg->type != first->type)
            HL_WRONG(op, "%s is %s but %s is %s; convert one of them", hl_describe(first), hl_type_text(first->type).text,
                     hl_describe(arg), hl_type_text(arg->type).text);
    }
    return first ? first->type : HAUL_VOID;
}

static void check_type(const hl_op *op, const hl_op *arg, const char *role, haul_type expected) {
    if (arg->type != expected)
        HL_WRONG(op, "%s, %s, is %s; expected %s", role, hl_describe(arg), hl_type_text(arg->type).text,
                 hl_type_text(expected).text);
}

static void check_constant_range(const hl_op *op, const hl_op *arg, const char *role, int64_t lowest, int64_t highest) {
    if (hl_is_const(arg) && (arg->attr[0] < lowest || arg->attr[0] > highest))
        HL_WRONG(op, "%s is %s; it must be %lld to %lld", role, hl_describe(arg), (long long)lowest, (long long)highest);
}

static haul_type check_vector_op(const hl_op *op) {
    if (op->code == HL_PACK && (op->argc < 1 || op->argc > HAUL_MAX_LANES))
        HL_WRONG(op, "a vector has 1 to %d lanes, not %u", HAUL_MAX_LANES, op->argc);
    haul_type type = op->args[0]->type;
    if (op->code == HL_PACK || op->code == HL_SPLAT) {
        check_type(op, op->args[0], "the lane", hl_scalar(type));
        return hl_vector(type, op->code == HL_PACK ? op->argc : (uint32_t)op->attr[0]);
    }
    if (op->attr[0] >= hl_lanes(type))
        HL_WRONG(op, "%s is %s, which has no lane %lld", hl_describe(op->args[0]), hl_type_text(type).text,
                 (long long)op->attr[0]);
    if (op->code == HL_EXTRACT) return hl_scalar(type);
    check_type(op, op->args[1], "the lane", hl_scalar(type));
    return type;
}

static void check_cast(const hl_op *op) {
    haul_type from = op->args[0]->type;
    if (!hl_is_data(op->type)) HL_WRONG(op, "the new type must be a scalar or a vector, not %s", haul_type_name(op->type));
    if (op->code == HL_CONVERT && hl_lanes(op->type) != hl_lanes(from))
        HL_WRONG(op, "%s and %s differ in lanes", hl_type_text(from).text, hl_type_text(op->type).text);
    if (op->code == HL_CONVERT && hl_is_pair(from) && from != op->type)
        HL_WRONG(op, "%s holds two numbers in each byte; use from_pairs, or bitcast for the byte", haul_type_name(from));
    if (op->code == HL_CONVERT && hl_is_pair(op->type) && from != op->type)
        HL_WRONG(op, "%s holds two numbers in each byte; use to_pairs, or bitcast for the byte", haul_type_name(op->type));
    if (op->code != HL_BITCAST) return;
    if (hl_is_bool(from) || hl_is_bool(op->type)) HL_WRONG(op, "a bool has no fixed bits; use convert");
    if (haul_type_size(from) != haul_type_size(op->type))
        HL_WRONG(op, "%s has %u bytes but %s has %u", hl_type_text(from).text, haul_type_size(from), hl_type_text(op->type).text,
                 haul_type_size(op->type));
}

static void check_pairs(const hl_op *op) {
    bool unpacks = op->code == HL_FROM_PAIRS;
    haul_type pairs = unpacks ? op->args[0]->type : op->type, numbers = unpacks ? op->type : op->args[0]->type;
    if (!hl_is_data(pairs) || !hl_is_pair(pairs))
        HL_WRONG(op, "%s is %s; expected i4x2, u4x2 or f4e2m1x2", unpacks ? hl_describe(op->args[0]) : "the new type",
                 hl_type_text(pairs).text);
    if (!hl_is_data(numbers) || !(hl_is_integer(numbers) || hl_is_real(numbers)))
        HL_WRONG(op, "%s is %s; expected an integer or a float", unpacks ? "the new type" : hl_describe(op->args[0]),
                 haul_type_name(numbers));
    if (2 * hl_lanes(pairs) > HAUL_MAX_LANES)
        HL_WRONG(op, "%u pairs are more than the %d whose numbers fit a vector", hl_lanes(pairs), HAUL_MAX_LANES / 2);
    if (hl_lanes(numbers) != 2 * hl_lanes(pairs))
        HL_WRONG(op, "%s does not have two lanes for each pair of %s", hl_type_text(numbers).text, hl_type_text(pairs).text);
}

static void check_print(const hl_op *op) {
    enum { MAX_PRINTED = 32 }; /* the limit of NVIDIA's printf */
    uint32_t holes = 0, lanes = 0;
    for (const char *at = op->text[0]; *at; at++) {
        if (*at != '{' && *at != '}') continue;
        if (at[0] == '{' && at[1] == '}') holes++;
        else if (at[1] != at[0]) HL_WRONG(op, "a lone '%c' in the format; write {} for a value, and {{ or }} for a brace", *at);
        at++;
    }
    if (holes != op->argc)
        HL_WRONG(op, "the format has %u {} but %u value%s given", holes, op->argc, op->argc == 1 ? " is" : "s are");
    for (uint32_t i = 0; i < op->argc; i++) lanes += hl_lanes(op->args[i]->type);
    if (lanes > MAX_PRINTED) HL_WRONG(op, "%u numbers are more than the %d that one print takes", lanes, MAX_PRINTED);
}

static void check_for(const hl_op *op) {
    if (hl_is_vector(op->args[0]->type)) HL_WRONG(op, "its bounds must be scalars, not %s", hl_type_text(op->args[0]->type).text);
    if (hl_is_int(op->args[2], 0)) HL_WRONG(op, "its step is 0");
}

static void check_mbarrier_op(const hl_op *op) {
    enum { MAX_COUNT = (1 << 20) - 1 };
    switch (op->code) {
    case HL_MBAR_INIT: check_constant_range(op, op->args[1], "the number of arrivals", 1, MAX_COUNT); break;
    case HL_MBAR_ARRIVE:
    case HL_MBAR_EXPECT: check_constant_range(op, op->args[1], "the number of bytes", 0, MAX_COUNT); break;
    case HL_MBAR_ARRIVE_REMOTE: check_constant_range(op, op->args[1], "the block's rank", 0, 15); break;
    case HL_MBAR_WAIT_STATE:
    case HL_MBAR_TEST_STATE:
        if (op->args[1]->type != HAUL_U64)
            HL_WRONG(op, "%s is not a state that mbarrier_arrive returned", hl_describe(op->args[1]));
        break;
    default: break;
    }
}

static haul_type check_function(const hl_op *op) {
    uint32_t lanes = hl_lanes(op->args[0]->type);
    switch (op->code) {
    case HL_FAST_EXP2:
    case HL_FAST_TANH:
        if (hl_scalar(op->args[0]->type) == HAUL_F64)
            HL_WRONG(op, "there is no f64 form; use %s, or convert to f32", op->code == HL_FAST_EXP2 ? "exp2" : "tanh");
        return HAUL_VOID;
    case HL_LDEXP: check_type(op, op->args[1], "the exponent", hl_vector(HAUL_I32, lanes)); return HAUL_VOID;
    case HL_FREXP_EXPONENT: return hl_vector(HAUL_I32, lanes);
    case HL_RANDOM_BITS:
    case HL_RANDOM_UNIFORM:
        check_type(op, op->args[0], "the seed", hl_vector(HAUL_U64, lanes));
        check_type(op, op->args[1], "the index", hl_vector(HAUL_U64, lanes));
        return hl_vector(op->code == HL_RANDOM_BITS ? HAUL_U32 : HAUL_F32, lanes);
    case HL_PHILOX:
        check_type(op, op->args[0], "the counter", hl_vector(HAUL_U32, 4));
        check_type(op, op->args[1], "the key", hl_vector(HAUL_U32, 2));
        return op->args[0]->type;
    default: return hl_vector(HAUL_BOOL, lanes); /* of the rest, only the classifiers have a type of their own */
    }
}

static haul_type check_own_rule(hl_op *op) {
    const hl_op *x = op->argc ? op->args[0] : NULL;
    if (op->code >= HL_LOAD_TILE && op->code <= HL_SET_REGISTERS) return hl_check_tile_op(op);
    if (hl_uses_tensor_memory(op)) return hl_check_tensor_memory_op(op);
    if (hl_is_escape(op)) hl_check_escape(op);
    else if (op->code == HL_NOINLINE && !hl_is_name(op->text[0])) HL_WRONG(op, "a function's name must be an identifier");
    else if (op->code == HL_PRINT) check_print(op);
    else if ((op->code == HL_EARLIER || op->code == HL_LATER) && (!hl_is_data(op->type) || hl_is_vector(op->type)))
        HL_WRONG(op, "its type must be a scalar, not %s", hl_type_text(op->type).text);
    else if (op->code == HL_PACK) return check_vector_op(op);
    else if (op->code == HL_TABLE) hl_check_view_op(op);
    else if (op->code == HL_FENCE) return hl_check_access(op);
    else if ((op->code == HL_NAMED_BARRIER || op->code == HL_NAMED_ARRIVE) && op->attr[1] % 32)
        HL_WRONG(op, "%lld threads are not a whole number of warps of 32", (long long)op->attr[1]);
    if (!x || hl_effects(op) & HL_IS_INTERNAL) return HAUL_VOID;

    if (hl_effects(op) & HL_IS_EXPANDS) return check_function(op);
    switch (op->code) {
    case HL_VAR:
        if (!hl_is_data(x->type) && x->type != HAUL_TOKEN)
            HL_WRONG(op, "a variable holds a scalar, a vector or a token, not a %s", haul_type_name(x->type));
        return x->type;
    case HL_SET:
        if (op->args[1]->type == x->type) break;
        check_type(op, op->args[1], hl_arena_format(&op->kernel->arena, "the new value of %s", hl_describe(x)), x->type);
        break;
    case HL_GET:
    case HL_ARGUMENT:
    case HL_SHUFFLE:
    case HL_BROADCAST:
    case HL_ASSUME_MULTIPLE: return x->type;
    case HL_FOR: check_for(op); break;
    case HL_SELECT:
        if (hl_is_vector(x->type)) check_type(op, x, "the condition", hl_vector(HAUL_BOOL, hl_lanes(op->args[1]->type)));
        break;
    case HL_CONVERT:
    case HL_BITCAST: check_cast(op); break;
    case HL_FROM_PAIRS:
    case HL_TO_PAIRS: check_pairs(op); break;
    case HL_SPLAT:
    case HL_EXTRACT:
    case HL_INSERT: return check_vector_op(op);
    case HL_VIEW_AT:
    case HL_DIM:
    case HL_STRIDE:
    case HL_SLICE:
    case HL_FIX:
    case HL_TRANSPOSE:
    case HL_REINTERPRET:
    case HL_CACHED:
    case HL_RESHAPE:
    case HL_PEER:
    case HL_AT: hl_check_view_op(op); break;
    case HL_IM2COL_AT:
    case HL_WINDOWS: hl_check_windows_op(op); break;
    case HL_ROWS_AT: hl_check_rows_at(op); break;
    case HL_MAKE_TENSOR_MAP: hl_check_made_map(op); break;
    case HL_ADDRESS:
    case HL_LOAD:
    case HL_LOAD_IF:
    case HL_STORE:
    case HL_STORE_IF:
    case HL_ATOMIC_IF:
    case HL_ATOMIC:
    case HL_ATOMIC_CAS:
    case HL_ATOMIC_LOAD:
    case HL_ATOMIC_STORE: return hl_check_access(op);
    default:
        if (hl_operand_letter(op->code, 0) == 'm') check_mbarrier_op(op);
        else if (hl_operand_letter(op->code, 0) == 'p') hl_check_copy(op);
    }
    return HAUL_VOID;
}

haul_type hl_check_op(hl_op *op) {
    hl_check_shape(op);
    for (uint32_t i = 0; i < op->argc; i++)
        if (op->args[i]->code == HL_WINDOWS || hl_is_in_windows(op->args[i])) hl_check_use_of_windows(op, i);
    if (hl_effects(op) & HL_IS_ON_TILES) check_operands(op);
    if (hl_works_on_tiles(op)) return hl_check_value_op(op);
    haul_type shared = check_operands(op), own = check_own_rule(op);
    switch (hl_op_table[op->code].result) {
    case HL_RESULT_VOID: return op->marks & HL_MARK_ASYNC ? HAUL_TOKEN : HAUL_VOID;
    case HL_RESULT_SAME: return shared;
    case HL_RESULT_COMPARE: return hl_vector(HAUL_BOOL, hl_lanes(shared));
    case HL_RESULT_GIVEN: return op->type;
    case HL_RESULT_OWN: return own;
    case HL_RESULT_BOOL: return HAUL_BOOL;
    case HL_RESULT_I32: return HAUL_I32;
    case HL_RESULT_I64: return HAUL_I64;
    case HL_RESULT_U64: return HAUL_U64;
    case HL_RESULT_TOKEN: return HAUL_TOKEN;
    case HL_RESULT_VIEW: return HAUL_VIEW;
    case HL_RESULT_PLACE: return HAUL_PLACE;
    }
    return HAUL_VOID;
}
