/* The report's words for a wait: its instruction, its count, and the path that limits it; and for the waits that
 * LLVM adds. */
#include "pass/infer_waits.h"

static const char *instruction_of(const hl_inferrer *in, hl_queue counter) {
    static const char *const names[] = {[HL_QUEUE_COPIES] = "cp.async.wait_group",
                                        [HL_QUEUE_STORES] = "cp.async.bulk.wait_group",
                                        [HL_QUEUE_PRODUCTS] = "wgmma.wait_group",
                                        [HL_QUEUE_STORE_READS] = "cp.async.bulk.wait_group.read"};
    if (counter == HL_QUEUE_PRODUCTS && in->unit->cells.columns) return "a wait for tcgen05.commit, leaving";
    return in->has_groups ? names[counter] : hl_target_has(in->unit->target, HL_HAS_LDS_DMA) ? "vmcnt" : "asynccnt";
}

static const char *noun_for(const hl_op *awaited) {
    if (awaited->code == HL_COMMIT_PRODUCTS) return "product";
    return awaited->code == HL_COMMIT || awaited->code == HL_COMMIT_STORES ? "commit" : "copy";
}

static const char *path_of(const hl_inferrer *in, const hl_op *wait, const hl_flow *flow) {
    if (!flow->fork) return "";
    hl_arena *scratch = &in->unit->scratch;
    const char *where = hl_describe_loc(in->unit->k, flow->fork->loc, wait->loc);
    if (!hl_region_count(flow->fork))
        return hl_arena_format(scratch, ", when the %s at %s is taken", hl_op_name(flow->fork), where);
    if (flow->fork->code != HL_IF)
        return hl_arena_format(scratch, ", when the loop at %s runs %s", where, flow->arm ? "no trip" : "a trip");
    return hl_arena_format(scratch, ", when the condition at %s is %s%s", where, flow->arm ? "false" : "true",
                           in->has_groups ? "" : "; a whole wave may take that path, and what it jumps over is not counted");
}

/* What follows the count. */
static const char *reason_for(const hl_inferrer *in, const hl_op *wait, const hl_flow *flow, int32_t count) {
    if (hl_is_loop(wait))
        return ", which haul adds before this loop so that the waits inside can count its ordinary accesses and keep the ring "
               "full";
    bool as_written = flow->role == HL_ROLE_FIXED_WAIT;
    if (count < (as_written ? wait->attr[0] : flow->count) || (!as_written && !flow->awaited && count == HL_MAX_WAIT_COUNT))
        return ", the largest count that the chip has";
    if (as_written) return ", as written";
    if (!flow->awaited) return ": more tokens are in flight than haul follows one by one, and this suits all of the older ones";
    return hl_arena_format(&in->unit->scratch, ": %d %s%s after the %s at %s%s%s", count,
                           in->has_groups ? "group" : "instruction", count == 1 ? " comes" : "s come", noun_for(flow->awaited),
                           hl_describe_loc(in->unit->k, flow->awaited->loc, wait->loc), path_of(in, wait, flow),
                           flow->drains_older ? ". This wait also drains the older copies in its queue" : "");
}

void hl_report_wait(const hl_inferrer *in, uint32_t step, hl_queue counter, int32_t count) {
    const hl_op *wait = in->outline.steps[step].op;
    const char *why = hl_is_loop(wait) ? NULL : wait->name;
    hl_note(in->unit, wait->loc, (haul_note){.kind = HAUL_NOTE_WAIT, .count = count}, "%s%s%s %d%s", why ? why : "",
            why ? ", haul adds " : "", instruction_of(in, counter), count,
            reason_for(in, wait, &in->flows[counter][step], count));
}

/* Why LLVM puts a wait for every copy at an atomic or a fence, or NULL. CDNA's waves share a cache, so that within a block an
 * acquire needs none. */
static const char *cause_of_drain(const hl_target *target, const hl_op *op) {
    const int64_t *order_and_scope = op->attr + (op->code == HL_ATOMIC);
    bool is_free =
        order_and_scope[0] == HAUL_RELAXED ||
        (order_and_scope[0] == HAUL_ACQUIRE && order_and_scope[1] == HAUL_SCOPE_BLOCK && hl_target_has(target, HL_COUNTS_STORES));
    if (op->argc && op->args[0]->view->space == HL_SPACE_SHARED)
        return "LLVM takes an atomic in shared memory to touch what they write";
    return is_free ? NULL : "its memory order waits on their counter";
}

void hl_report_drain(hl_unit *unit, const hl_op *op) {
    if (!hl_target_has(unit->target, HL_HAS_LDS_DMA) || op->marks & HL_MARK_PLACED) return;
    haul_note remark = {.kind = HAUL_NOTE_REMARK}, slow = {.kind = HAUL_NOTE_REMARK, .slow = 1};
    const char *cause = hl_has_memory_order(op->code) ? cause_of_drain(unit->target, op) : NULL;
    if (op->code == HL_NOINLINE || hl_stays_a_call(unit, op)) cause = "a function that is not inlined begins by waiting for them";
    else if (op->code == HL_CALL && !(hl_effects(op) & (HL_IS_READS | HL_IS_WRITES))) return;
    if (cause)
        hl_note(unit, op->loc, slow, "this %s drains the copies in flight on %s: %s",
                op->code == HL_NOINLINE ? "call" : hl_op_name(op), unit->target->info.name, cause);
    else if (op->code == HL_LOAD)
        hl_note(unit, op->loc, remark,
                "the first use of this load waits for every copy issued before it; load earlier than the copies that should "
                "stay in flight, or from a read-only view at an index that the wave shares");
    else if (op->type != HAUL_VOID)
        hl_note(unit, op->loc, remark, "this %s waits for every copy issued before it if its result is used%s", hl_op_name(op),
                op->code == HL_ATOMIC && hl_is_float(op->type) ? ", or if the chip needs a loop for it" : "");
}
