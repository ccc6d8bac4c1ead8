/* Refuses what the chip cannot do, before any of it can reach LLVM, which would abort. It changes nothing. */
#include "haul/async.h"
#include "ir/rules.h"
#include "pass/cells/cells.h"
#include "target/intrinsics.h"
#include "target/matrix.h"

#include <string.h>

enum { NVIDIA_MAX_BLOCK_Z = 64 };

#define CANNOT(op, ...) hl_reject(op, HAUL_ERROR_UNSUPPORTED, __VA_ARGS__)

static const char *alternative_to(const hl_op *op) {
    switch (op->code) {
    case HL_GATHER: return "it needs a gfx9 or gfx10 chip, such as gfx942 or gfx1030; copy_async works on every chip";
    case HL_MAKE_TENSOR_MAP:
    case HL_BULK_LOAD:
    case HL_TENSOR_LOAD: return "it needs sm_90 or later, or gfx1250; copy_tile and copy_async work on every chip";
    case HL_BULK_STORE:
    case HL_TENSOR_STORE: return "it needs sm_90 or later, or gfx1250; copy_tile and store_async work on every chip";
    case HL_BULK_REDUCE:
    case HL_TENSOR_REDUCE: return "it needs sm_90 or later; atomic works on every chip";
    case HL_BULK_PREFETCH:
    case HL_TENSOR_PREFETCH: return "it needs sm_90 or later; leave it out, or start a copy_async early";
    case HL_ROWS_AT: return "it needs sm_100 or later; copy_tile with rows works on every chip";
    case HL_PEER: return "it needs sm_90 or later; on the other chips, blocks share only global memory";
    case HL_TENSOR_MEMORY:
    case HL_MBAR_ARRIVE_AFTER_PRODUCTS: return "it needs a chip with tensor memory, such as sm_100; dot works on every chip";
    case HL_LOAD_MATRICES: return "it needs sm_75 or later; load and mma work on the others";
    case HL_STORE_MATRICES: return "it needs sm_90 or later; store works on every chip";
    case HL_NAMED_BARRIER:
    case HL_NAMED_ARRIVE: return "it needs an NVIDIA chip; barrier works on every chip";
    default:
        return hl_op_table[op->code].needs == HL_HAS_MBARRIER
                   ? "it needs sm_80 or later, or gfx1250; wait and barrier work on every chip"
                   : "it needs sm_90 or later; wait and barrier work on every chip";
    }
}

static void check_intrinsic(const hl_target *target, const hl_op *op) {
    const hl_intrinsic *row = hl_intrinsic_find(op->text[0]);
    haul_vendor vendor = strncmp(op->text[0], "llvm.nvvm.", 10) == 0     ? HAUL_VENDOR_NVIDIA
                         : strncmp(op->text[0], "llvm.amdgcn.", 12) == 0 ? HAUL_VENDOR_AMD
                                                                         : target->info.vendor;
    if (vendor != target->info.vendor || (row && target->generation < row->generation))
        CANNOT(op, "%s does not have %s", target->info.name, op->text[0]);
}

static bool suits_nvidia(char letter, haul_type type) {
    if (hl_is_bool(type)) return letter == 'b' && type == HAUL_BOOL;
    if (hl_is_vector(type) && haul_type_size(type) != 4) return false;
    switch (letter) {
    case 'h': return haul_type_size(type) == 2;
    case 'r': return haul_type_size(type) == 4;
    case 'l': return haul_type_size(type) == 8;
    case 'f': return type == HAUL_F32;
    case 'd': return type == HAUL_F64;
    default: return false;
    }
}

static bool suits_amd(const hl_target *target, char letter, haul_type type) {
    uint32_t size = haul_type_size(type);
    bool has_class = letter == 'v' || letter == 's' || (letter == 'a' && target->unit & HL_CDNA);
    return has_class && !hl_is_bool(type) && (size == 2 || (size % 4 == 0 && (size <= 32 || size == 64)));
}

/* The facts are worked out on first need. */
static void check_scalar_operand(hl_unit *unit, hl_facts *facts, const hl_op *op, uint32_t index) {
    if (!facts->k) *facts = hl_unit_facts(unit);
    const hl_op *arg = op->args[index];
    if (hl_fact_of(facts, arg).spread == HL_VARIES || hl_loop_mixing_trips(facts, op, arg))
        HL_WRONG(op,
                 "operand %u, %s, may differ between the lanes of a wave, and the constraint 's' holds one value for them all; "
                 "use v, or broadcast it",
                 index + 1, hl_describe(arg));
}

static void check_asm(hl_unit *unit, hl_facts *facts, const hl_op *op) {
    const hl_target *target = unit->target;
    const char *cursor = op->text[1];
    uint32_t outputs = 0, inputs = 0;
    hl_constraint constraint;
    while (hl_next_constraint(&cursor, &constraint)) outputs += constraint.is_output;
    haul_type output = outputs > 1 ? hl_scalar(op->type) : op->type;
    bool nvidia = target->info.vendor == HAUL_VENDOR_NVIDIA;
    for (cursor = op->text[1]; hl_next_constraint(&cursor, &constraint);) {
        const hl_op *arg = constraint.is_output ? NULL : op->args[inputs++];
        haul_type type = arg ? arg->type : output;
        char letter = constraint.letter;
        if (arg && letter == 'n') {
            if (!hl_is_const(arg) || !hl_is_scalar_integer(type))
                HL_WRONG(op, "the constraint 'n' needs a constant integer, not %s", hl_describe(arg));
        } else if (letter <= '9') {
            if (type != output)
                HL_WRONG(op, "operand %u is %s, but the output it is tied to is %s", inputs, hl_type_text(type).text,
                         hl_type_text(output).text);
        } else if (nvidia ? !suits_nvidia(letter, type) : !suits_amd(target, letter, type)) {
            CANNOT(op, "on %s the constraint '%c' cannot hold %s; use %s, or n for a constant", target->info.name, letter,
                   hl_type_text(type).text,
                   nvidia ? "b for bool, h, r or l for 2, 4 or 8 bytes, f for f32, d for f64"
                          : "v or s for 2 bytes or whole dwords");
        }
        if (arg && hl_register_class(op, letter) == 's') check_scalar_operand(unit, facts, op, inputs - 1);
    }
}

/* gfx1250's tensor engine takes the plain forms of NVIDIA's ops. */
static bool suits_lds_tensor(const hl_target *target, const hl_op *op) {
    bool loads = op->code == HL_BULK_LOAD || op->code == HL_TENSOR_LOAD;
    if (!hl_target_has(target, HL_HAS_LDS_TENSOR) || !(loads || op->code == HL_BULK_STORE || op->code == HL_TENSOR_STORE ||
                                                       op->code == HL_BULK_PREFETCH || op->code == HL_TENSOR_PREFETCH))
        return false;
    const hl_op *root = op->args[loads]->view->root;
    const hl_box *box = root->view->space == HL_SPACE_TENSOR_MAP && root->code == HL_PARAM ? &root->param->box : &(hl_box){0};
    const char *lack = loads && !hl_is_int(op->args[op->argc - 1], 0)
                           ? "write into another block's memory; use same_in_cluster on a tile"
                       : box->im2col.spatial   ? "walk through images"
                       : box->options.swizzle  ? "swizzle"
                       : box->options.fill_nan ? "fill with NaN"
                                               : NULL;
    for (uint32_t d = 0; d < HAUL_MAX_RANK; d++)
        if (box->options.element_strides[d] > 1) lack = "skip elements";
    if (lack) CANNOT(op, "%s cannot do it: its tensor engine cannot %s", target->info.name, lack);
    return true;
}

static void check_rows(hl_unit *unit, const hl_op *op) {
    bool loads = op->code == HL_TENSOR_LOAD;
    if (!hl_moves_rows(op) || (loads && hl_is_int(op->args[op->argc - 1], 0))) return;
    if (!hl_target_has(unit->target, HL_SCATTERS_ROWS))
        CANNOT(op, "%s cannot do it: its engine can load the rows that rows_at names, but cannot %s them",
               unit->target->info.name,
               loads                         ? "multicast"
               : op->code == HL_TENSOR_STORE ? "store"
                                             : "prefetch");
    unit->signature.chip_specific = true;
}

static void check_op(hl_unit *unit, hl_facts *facts, const hl_op *op) {
    const hl_target *target = unit->target;
    const char *chip = target->info.name;
    bool counts_bytes = op->code == HL_MBAR_EXPECT || (op->code == HL_MBAR_ARRIVE && !hl_is_int(op->args[1], 0));
    if (counts_bytes && hl_target_has(target, HL_HAS_LDS_TENSOR))
        CANNOT(op, "%s cannot do it: its mbarriers count no bytes; give the load the flag expect or arrive instead", chip);
    if (!hl_target_has(target, hl_op_table[op->code].needs) && !suits_lds_tensor(target, op))
        CANNOT(op, "%s cannot do it: %s", chip, alternative_to(op));
    for (uint32_t i = 0; i < op->argc; i++)
        if (op->args[i]->code == HL_MBAR_ARRIVE && hl_is_on_peer(op->args[i]))
            HL_WRONG(op, "%s is an arrival on a peer's mbarrier, which gives no state", hl_describe(op->args[i]));
    if (hl_is_send(op) && hl_cluster_blocks(unit->k) < 2) HL_WRONG(op, "the kernel must set a cluster of 2 blocks or more");
    if (hl_applied(op) == HL_CLUSTER_REDUCE && hl_cluster_blocks(unit->k) > 1 && hl_target_has(target, HL_HAS_CLUSTER_LOADS))
        CANNOT(op, "%s cannot do it: the blocks of its clusters cannot reach each other's memory", chip);
    switch (op->code) {
    case HL_MBAR_ARRIVE:
        if (!hl_is_int(op->args[1], 0) && !hl_target_has(target, HL_HAS_BULK))
            CANNOT(op, "%s cannot do it: expecting bytes needs sm_90 or later", chip);
        break;
    case HL_GATHER:
        if (!hl_target_copies(target, haul_type_size((haul_type)op->attr[0])))
            CANNOT(op, "%s cannot do it: a transfer of %u bytes needs gfx950; use 4, or copy_async", chip,
                   haul_type_size((haul_type)op->attr[0]));
        break;
    case HL_NAMED_BARRIER:
    case HL_NAMED_ARRIVE:
        if (op->attr[1] > hl_round_up(hl_block_threads(unit->k), target->info.warp_size))
            HL_WRONG(op, "it waits for %lld threads, and the block has %u", (long long)op->attr[1], hl_block_threads(unit->k));
        break;
    case HL_WARP_MMA:
        if (hl_matrix_instruction_for(target, op->args[0]->type, op->args[1]->type, op->type) < 0)
            CANNOT(op, "%s has no instruction over %s, %s and %s; dot works on every chip", chip,
                   hl_type_text(op->args[0]->type).text, hl_type_text(op->args[1]->type).text, hl_type_text(op->type).text);
        break;
    case HL_SET_REGISTERS:
        if (!unit->k->max_registers)
            HL_WRONG(op, "it needs launch bounds with max_registers, which is what each thread starts with");
        if (hl_block_threads(unit->k) % 128)
            HL_WRONG(op, "the block's %u threads are not whole warpgroups of 128", hl_block_threads(unit->k));
        if (!hl_has_async_products(target)) break;
        if (unit->k->max_registers > hl_nvidia_registers(hl_block_threads(unit->k), unit->k->min_blocks, 0))
            hl_reject(op, HAUL_ERROR_DOES_NOT_FIT,
                      "the block does not fit %s if each thread starts with %u registers; the most is %u", chip,
                      unit->k->max_registers, hl_nvidia_registers(hl_block_threads(unit->k), unit->k->min_blocks, 0));
        unit->signature.chip_specific = true;
        break;
    case HL_TENSOR_LOAD:
    case HL_TENSOR_STORE:
    case HL_TENSOR_PREFETCH: check_rows(unit, op); break;
    case HL_INTRINSIC: check_intrinsic(target, op); break;
    case HL_ASM: check_asm(unit, facts, op); break;
    default: break;
    }
}

void hl_check_target(hl_unit *unit) {
    const haul_kernel *k = unit->k;
    const haul_target *info = &unit->target->info;
    hl_facts facts = {0};
    HL_WALK (op, &k->body) check_op(unit, &facts, op);
    hl_check_tensor_memory(unit);
    uint32_t cluster = hl_cluster_blocks(k);
    if (cluster > 1 && info->max_cluster_size == 1)
        hl_throw(&unit->escape, HAUL_ERROR_UNSUPPORTED, k->loc,
                 "cluster: %s cannot do it: clusters need sm_90 or later, or gfx1250", info->name);
    if (cluster > info->max_cluster_size)
        hl_throw(&unit->escape, HAUL_ERROR_DOES_NOT_FIT, k->loc, "cluster: %u blocks do not fit %s, which allows %u", cluster,
                 info->name, info->max_cluster_size);
    if (info->vendor == HAUL_VENDOR_NVIDIA && k->block[2] > NVIDIA_MAX_BLOCK_Z)
        hl_throw(&unit->escape, HAUL_ERROR_DOES_NOT_FIT, k->loc, "block: %u threads along axis 2 do not fit %s, which allows %d",
                 k->block[2], info->name, NVIDIA_MAX_BLOCK_Z);
}
