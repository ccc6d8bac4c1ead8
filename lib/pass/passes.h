/* The passes, in the order in which unit.c runs them. Each one's file says what it needs and what it leaves. */
#ifndef HL_PASS_PASSES_H
#define HL_PASS_PASSES_H

#include "analysis/facts.h"
#include "ir/dead.h"
#include "ir/emit.h"
#include "pass/unit.h"

void hl_bind_calls(hl_unit *unit);
void hl_order_blocks(hl_unit *unit);
void hl_loop_over_blocks(hl_unit *unit);
void hl_place_tables(hl_unit *unit);
void hl_place_policies(hl_unit *unit);
void hl_choose_unrolling(hl_unit *unit);
void hl_unroll(hl_unit *unit);
void hl_promote_locals(hl_unit *unit);
void hl_map_tiles(hl_unit *unit);
void hl_form_groups(hl_unit *unit);
void hl_check_target(hl_unit *unit);
void hl_await_gathers(hl_unit *unit);
void hl_await_previous(hl_unit *unit);
void hl_keep_exact(hl_unit *unit);
void hl_guard_places(hl_unit *unit);
void hl_simplify(hl_unit *unit);
void hl_check_tiles(hl_unit *unit);
void hl_stage_loads(hl_unit *unit);
void hl_slide_tiles(hl_unit *unit);
void hl_bound_slices(hl_unit *unit);
void hl_group_waits(hl_unit *unit);
void hl_converge(hl_unit *unit);
void hl_lower_reductions(hl_unit *unit);
void hl_simplify_tiles(hl_unit *unit);
void hl_split_products(hl_unit *unit);
void hl_list_rows(hl_unit *unit);
void hl_lift(hl_unit *unit);
void hl_orient_operands(hl_unit *unit);
void hl_twist_swizzles(hl_unit *unit);
void hl_choose_swizzles(hl_unit *unit);
void hl_choose_products(hl_unit *unit);
void hl_choose_layouts(hl_unit *unit);
void hl_plan_inboxes(hl_unit *unit);
void hl_stage_stores(hl_unit *unit);
void hl_overlap_products(hl_unit *unit);
void hl_spare_cells(hl_unit *unit);
void hl_plan_copies(hl_unit *unit);
void hl_split_roles(hl_unit *unit);
void hl_count_registers(hl_unit *unit);
void hl_add_issuer(hl_unit *unit);
void hl_build_rings(hl_unit *unit);
void hl_split_loops(hl_unit *unit);
void hl_end_products(hl_unit *unit);
void hl_place_memory(hl_unit *unit);
void hl_synchronize(hl_unit *unit);
void hl_take_turns(hl_unit *unit);
void hl_alternate_waves(hl_unit *unit);
void hl_lower_copies(hl_unit *unit);
void hl_expand_tiles(hl_unit *unit);
void hl_end_reductions(hl_unit *unit);
void hl_guard_elements(hl_unit *unit);
void hl_take_blocks(hl_unit *unit);
void hl_lower_cells(hl_unit *unit);
void hl_confine_roles(hl_unit *unit);
void hl_lay_out_shared(hl_unit *unit);
void hl_flatten_views(hl_unit *unit);
void hl_legalize(hl_unit *unit);
void hl_make_maps(hl_unit *unit);
void hl_groups_to_tokens(hl_unit *unit);
void hl_expand_formats(hl_unit *unit);
void hl_hoist(hl_unit *unit);
/* Keeps the loads that only guards need out of the waits' counts, since the chip does not run them. */
void hl_set_guards_apart(hl_unit *unit);
void hl_infer_waits(hl_unit *unit);
void hl_await_cells(hl_unit *unit);
void hl_make_signature(hl_unit *unit);

/* Part of hl_simplify: a ceil_div, floor_div or floor_mod as plainer ops, given its operands' facts. */
hl_op *hl_round_quotient(hl_emitter *e, const hl_op *op, hl_fact x_fact, hl_fact y_fact);

static inline hl_facts hl_unit_facts(hl_unit *unit) {
    return hl_facts_compute(unit->k, unit->target->info.warp_size, &unit->scratch);
}

/* A condition that the launch checks. The message must outlive the pass. */
void hl_require(hl_emitter *e, hl_op *condition, const char *message);
/* The same, for one that the kernel checks as it runs. */
void hl_assert(hl_emitter *e, hl_op *condition, const char *message);
/* The same, for one that only the CPU device checks. */
void hl_assert_on_cpu(hl_emitter *e, hl_op *condition, const char *message);

/* A wait that the user did not write. The report gives `why`. */
void hl_place_wait(hl_emitter *e, hl_op *token, const char *why);
/* A variable for the whole kernel that starts as token_none. */
hl_op *hl_token_variable(haul_kernel *k);

#endif
