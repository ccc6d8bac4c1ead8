/* Decides whether a kernel is too long for the default level of AMD's back end. There LLVM compares each address with all the
 * earlier ones that share a term, and its C API can turn off no single pass. It needs flattened views. */
#include "ir/algebra.h"
#include "pass/passes.h"

/* The default level does most for loops, so a kernel that has one keeps it for longer. */
enum { MOST_ADDRESSES = 80, MOST_WITH_A_LOOP = 192 };

/* Those that differ only by a constant count as one. */
static uint32_t count_addresses(hl_unit *unit) {
    const hl_op **last_base = HL_NEW(&unit->scratch, const hl_op *, unit->k->op_count); /* by the id of an offset */
    uint32_t count = 0;
    HL_WALK (op, &unit->k->body) {
        if (op->code != HL_OFFSET) continue;
        const hl_op *offset = hl_with_constant(op->args[1], HL_ADD) ? op->args[1]->args[0] : op->args[1];
        const hl_op *base = hl_is_in_shared(op->view) ? unit->k->shared.items[0] : op->args[0];
        count += !hl_is_const(offset) && last_base[offset->id] != base;
        last_base[offset->id] = base;
    }
    return count;
}

static bool has_users_loop(const haul_kernel *k) {
    HL_WALK (op, &k->body)
        if (hl_is_loop(op) && !(op->marks & HL_MARK_PLACED)) return true;
    return false;
}

void hl_choose_effort(hl_unit *unit) {
    if (unit->target->info.vendor != HAUL_VENDOR_AMD || unit->options.opt_level == HAUL_OPT_FULL) return;
    uint32_t addresses = count_addresses(unit);
    unit->is_long = addresses > (has_users_loop(unit->k) ? MOST_WITH_A_LOOP : MOST_ADDRESSES);
    if (unit->is_long)
        hl_note(unit, unit->k->loc, (haul_note){.kind = HAUL_NOTE_REMARK},
                "the kernel computes %u addresses, so LLVM leaves out the passes whose time grows as their square; its code may "
                "be a little longer for that, and the full optimisation level keeps them",
                addresses);
}
