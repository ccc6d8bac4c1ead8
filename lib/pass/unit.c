/* The pipeline of passes. */
#include "ir/rules.h"
#include "pass/expand_math.h"
#include "pass/passes.h"
#include "text/print.h"

#include <string.h>

static void remove_dead(hl_unit *unit) { hl_sweep_dead(unit->k, &unit->scratch); }

/* A kernel that has no tile op skips the passes that are there for those. */
typedef enum occasion { ALWAYS, IF_UNTIDY, IF_TILES } occasion;

static const struct {
    const char *name;
    void (*run)(hl_unit *unit);
    occasion when;
} passes[] = {
    {"bind calls", hl_bind_calls, ALWAYS},
    {"order blocks", hl_order_blocks, ALWAYS},
    {"loop over blocks", hl_loop_over_blocks, ALWAYS},
    {"place tables", hl_place_tables, ALWAYS},
    {"place policies", hl_place_policies, ALWAYS},
    {"map tiles", hl_map_tiles, ALWAYS},
    {"form groups", hl_form_groups, ALWAYS},
    {"check target", hl_check_target, ALWAYS},
    {"await gathers", hl_await_gathers, ALWAYS},
    {"await previous", hl_await_previous, ALWAYS},
    {"keep exact", hl_keep_exact, ALWAYS},
    {"choose unrolling", hl_choose_unrolling, ALWAYS},
    {"guard places", hl_guard_places, ALWAYS},
    {"simplify", hl_simplify, ALWAYS},
    {"check tiles", hl_check_tiles, IF_TILES},
    {"bound slices", hl_bound_slices, IF_TILES},
    {"group waits", hl_group_waits, IF_TILES},
    {"converge", hl_converge, IF_TILES},
    {"simplify", hl_simplify, IF_UNTIDY},
    {"lower reductions", hl_lower_reductions, ALWAYS},
    {"simplify tiles", hl_simplify_tiles, IF_TILES},
    {"split products", hl_split_products, IF_TILES},
    {"list rows", hl_list_rows, IF_TILES},
    {"lift", hl_lift, IF_TILES},
    {"stage loads", hl_stage_loads, IF_TILES},
    {"orient operands", hl_orient_operands, IF_TILES},
    {"choose swizzles", hl_choose_swizzles, IF_TILES},
    {"slide tiles", hl_slide_tiles, IF_TILES},
    {"choose products", hl_choose_products, IF_TILES},
    {"choose layouts", hl_choose_layouts, IF_TILES},
    {"plan inboxes", hl_plan_inboxes, IF_TILES},
    {"stage stores", hl_stage_stores, IF_TILES},
    {"overlap products", hl_overlap_products, IF_TILES},
    {"spare cells", hl_spare_cells, IF_TILES},
    {"plan copies", hl_plan_copies, IF_TILES},
    {"twist swizzles", hl_twist_swizzles, IF_TILES},
    {"split roles", hl_split_roles, IF_TILES},
    {"count registers", hl_count_registers, IF_TILES},
    {"add issuer", hl_add_issuer, IF_TILES},
    {"build rings", hl_build_rings, IF_TILES},
    {"place memory", hl_place_memory, IF_TILES},
    {"split loops", hl_split_loops, IF_TILES},
    {"end products", hl_end_products, IF_TILES},
    {"synchronize", hl_synchronize, IF_TILES},
    {"take turns", hl_take_turns, IF_TILES},
    {"alternate waves", hl_alternate_waves, IF_TILES},
    {"lower copies", hl_lower_copies, IF_TILES},
    {"expand tiles", hl_expand_tiles, IF_TILES},
    {"guard elements", hl_guard_elements, IF_TILES},
    {"end reductions", hl_end_reductions, IF_TILES},
    {"take blocks", hl_take_blocks, IF_TILES},
    {"lower cells", hl_lower_cells, ALWAYS},
    {"confine roles", hl_confine_roles, IF_TILES},
    {"remove dead", remove_dead, IF_TILES},
    {"lay out shared", hl_lay_out_shared, ALWAYS},
    {"flatten views", hl_flatten_views, ALWAYS},
    {"simplify", hl_simplify, ALWAYS},
    {"unroll", hl_unroll, ALWAYS},
    {"simplify", hl_simplify, IF_UNTIDY},
    {"promote locals", hl_promote_locals, ALWAYS},
    {"legalize", hl_legalize, ALWAYS},
    {"make maps", hl_make_maps, ALWAYS},
    {"expand formats", hl_expand_formats, ALWAYS},
    {"fuse products", hl_fuse_products, ALWAYS},
    {"expand math", hl_expand_math, ALWAYS},
    {"groups to tokens", hl_groups_to_tokens, ALWAYS},
    {"simplify", hl_simplify, ALWAYS},
    {"hoist", hl_hoist, ALWAYS},
    {"simplify", hl_simplify, IF_UNTIDY},
    {"set guards apart", hl_set_guards_apart, ALWAYS},
    {"infer waits", hl_infer_waits, ALWAYS},
    {"await cells", hl_await_cells, ALWAYS},
    {"remove dead", remove_dead, ALWAYS},
    {"make signature", hl_make_signature, ALWAYS},
};

static bool has_tile_op(const haul_kernel *k) {
    HL_WALK (op, &k->body)
        if (hl_effects(op) & HL_IS_BLOCKWIDE) return true;
    return false;
}

typedef struct job {
    hl_unit *unit;
    const haul_kernel *kernel;
    const hl_linked *linked;
    size_t count;      /* of the passes to run */
    const char *shown; /* the pass after which the IR goes to `out`, or NULL */
    hl_text *out;
    const char *verifying;      /* the pass whose result is being verified */
    const char *against_scales; /* what the unit learnt in the run before, or NULL */
} job;

/* In any case, and with '-' or '_' for a space. */
static bool is_spelling_of(const char *given, const char *name) {
    for (; *name; given++, name++)
        if (*name == ' ' ? !*given || !strchr(" -_", *given) : (*given | ('a' - 'A')) != *name) return false;
    return !*given;
}

static bool selects(const char *given, size_t pass) {
    return given && (is_spelling_of(given, "all") || is_spelling_of(given, passes[pass].name));
}

static void run_pass(job *j, size_t pass) {
    hl_unit *unit = j->unit;
    unit->is_untidy = false;
    passes[pass].run(unit);
    j->verifying = passes[pass].name;
    if (unit->options.flags & HAUL_COMPILE_VERIFY) hl_verify(unit->k, &unit->scratch);
    j->verifying = NULL;
    hl_arena_reset(&unit->scratch);
}

static void run_passes(void *context) {
    job *j = context;
    hl_unit *unit = j->unit;
    hl_kernel_copy(unit->k, j->kernel);
    unit->cells.against_scales = j->against_scales ? hl_arena_format(&unit->k->arena, "%s", j->against_scales) : NULL;
    bool has_tiles = false;
    for (size_t i = 0; i < j->count; i++) {
        if (passes[i].run == hl_check_tiles) has_tiles = has_tile_op(unit->k);
        if (passes[i].when == ALWAYS || (passes[i].when == IF_TILES ? has_tiles : unit->is_untidy)) run_pass(j, i);
        if (unit->cells.against_scales && !j->against_scales) return;
        if (!selects(j->shown, i)) continue;
        hl_text_format(j->out, "# after %s\n", passes[i].name);
        hl_print_kernel(j->out, unit->k, 0, NULL, NULL);
    }
    for (uint32_t i = 0; unit->options.flags & HAUL_COMPILE_NO_SLOW_PATHS && i < unit->notes.count; i++) {
        const haul_note *note = &unit->notes.items[i];
        if (note->slow)
            hl_throw(&unit->escape, HAUL_ERROR_SLOW_PATH, (hl_loc){note->file, note->line, NULL}, "%s", note->message);
    }
}

static haul_status blame_pass(const job *j, haul_diag *diag, haul_diag **out_diag) {
    hl_text text = {0};
    hl_print_kernel(&text, j->unit->k, 0, j->unit->k->blamed, haul_diag_message(diag));
    haul_status status = hl_fail(out_diag, HAUL_ERROR_INTERNAL, "the pass '%s' left invalid IR: %s\n%s", j->verifying,
                                 haul_diag_text(diag), text.failed || !text.data ? "" : text.data);
    hl_text_release(&text);
    haul_diag_destroy(diag);
    return status;
}

static haul_status run_job(job j, const hl_target *target, const haul_compile_options *options, haul_diag **out_diag) {
    hl_unit *unit = j.unit;
    *unit = (hl_unit){.k = hl_kernel_create(&unit->escape),
                      .target = target,
                      .options = *options,
                      .linked = j.linked,
                      .scratch.escape = &unit->escape};
    if (!unit->k) return hl_fail_memory(out_diag);
    haul_diag *diag = NULL;
    haul_status status = hl_try(&unit->escape, run_passes, &j, &diag);
    hl_arena_release(&unit->scratch);
    if (status == HAUL_OK && unit->cells.against_scales && !j.against_scales) {
        haul_kernel *first = unit->k;
        j.against_scales = unit->cells.against_scales;
        status = run_job(j, target, options, out_diag);
        haul_kernel_destroy(first);
        return status;
    }
    if (status == HAUL_OK) return HAUL_OK;
    return j.verifying && status == HAUL_ERROR_KERNEL ? blame_pass(&j, diag, out_diag) : hl_diag_deliver(diag, out_diag);
}

haul_status hl_unit_run_linked(hl_unit *unit, const haul_kernel *kernel, const hl_linked *linked, const hl_target *target,
                               const haul_compile_options *options, haul_diag **out_diag) {
    return run_job((job){.unit = unit, .kernel = kernel, .linked = linked, .count = HL_COUNT(passes)}, target, options, out_diag);
}

static haul_status refuse_pass(const char *given, haul_diag **out_diag) {
    hl_text names = {0};
    for (size_t i = 0; i < HL_COUNT(passes); i++) {
        size_t first = 0;
        while (!selects(passes[i].name, first)) first++;
        if (first == i) hl_text_format(&names, "%s, ", passes[i].name);
    }
    haul_status status =
        names.failed ? hl_fail_memory(out_diag)
                     : hl_fail(out_diag, HAUL_ERROR_ARGUMENT, "there is no pass '%s'; name one of %sor all", given, names.data);
    hl_text_release(&names);
    return status;
}

haul_status hl_print_after(hl_text *out, const haul_kernel *kernel, const hl_linked *linked, const hl_target *target,
                           const haul_compile_options *options, const char *pass, haul_diag **out_diag) {
    hl_unit unit;
    job j = {.unit = &unit, .kernel = kernel, .linked = linked, .count = HL_COUNT(passes), .shown = pass, .out = out};
    while (j.count && !selects(pass, j.count - 1)) j.count--;
    if (!j.count) return refuse_pass(pass, out_diag);
    haul_status status = run_job(j, target, options, out_diag);
    hl_unit_release(&unit);
    return status;
}

void hl_unit_release(hl_unit *unit) {
    haul_kernel_destroy(unit->k);
    unit->k = NULL;
}

void hl_note(hl_unit *unit, hl_loc loc, haul_note note, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    note.message = hl_arena_vformat(&unit->k->arena, format, arguments);
    va_end(arguments);
    if (loc.calls) note.message = hl_arena_format(&unit->k->arena, "%s (%s)", note.message, loc.calls);
    note.file = loc.file;
    note.line = loc.line;
    HL_PUSH(&unit->k->arena, unit->notes, note);
}

static void place_check(hl_emitter *e, hl_opcode code, hl_op *condition, const char *message) {
    hl_op *check = HL_EMIT(e, code, HAUL_VOID, condition);
    check->marks = HL_MARK_PLACED;
    check->text = HL_NEW(&e->k->arena, const char *, 2);
    check->text[0] = message;
}

void hl_require(hl_emitter *e, hl_op *condition, const char *message) { place_check(e, HL_REQUIRE, condition, message); }

void hl_assert(hl_emitter *e, hl_op *condition, const char *message) { place_check(e, HL_ASSERT, condition, message); }

void hl_assert_on_cpu(hl_emitter *e, hl_op *condition, const char *message) {
    hl_emitter on_cpu = hl_when(e, hl_emit(e, HL_ON_CPU, HAUL_BOOL, 0, NULL));
    hl_assert(&on_cpu, condition, message);
}

hl_op *hl_token_variable(haul_kernel *k) {
    hl_emitter top = {k, &k->body, k->body.first, k->loc};
    return hl_var(&top, hl_token_none(k));
}

void hl_place_wait(hl_emitter *e, hl_op *token, const char *why) {
    hl_op *wait = HL_EMIT(e, HL_WAIT, HAUL_VOID, token);
    wait->marks = HL_MARK_PLACED;
    wait->name = why;
}
