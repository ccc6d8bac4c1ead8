/* Breaks the synchronisation of every reference kernel, one op at a time, after the passes have placed and counted it. A mutant
 * is harmful if some unchecked schedule gives a wrong answer, a hang or a fault. One checked run must report every such mutant.
 * Others break a rule that no schedule here need punish, and each of those must be reported too. */
#include "codegen/program.h"
#include "fixture.h"
#include "ir/emit.h"
#include "kernels/sample.h"

#include <stdio.h>
#include <string.h>

enum { SEEDS = 4, STEP_LIMIT = 1 << 22 };
static const char *const targets[] = {"sm_80", "sm_90", "gfx942"};

typedef struct trial {
    ref_data data;
    haul_device *device;
    haul_program *program;
    int mutants, harmful, reported, unlawful, spare, turns;
} trial;

static haul_status run_once(trial *t, haul_launch *launch, uint32_t flags, uint64_t seed, haul_diag **out_diag) {
    haul_check_options checks = {.size = sizeof checks, .flags = flags, .seed = seed, .step_limit = STEP_LIMIT};
    haul_launch_set_checks(launch, &checks);
    ref_data_reset_for_main(&t->data);
    return haul_launch_run(launch, NULL, out_diag);
}

static bool goes_wrong(trial *t, haul_launch *launch, uint32_t flags, uint64_t seed, char *out_message) {
    haul_diag *diag = NULL;
    haul_status status = run_once(t, launch, flags, seed, &diag);
    snprintf(out_message, REF_MESSAGE_SIZE, "%s", haul_diag_text(diag));
    haul_diag_destroy(diag);
    ck_assert_msg(status == HAUL_OK || status == HAUL_ERROR_FINDINGS, "%s", out_message);
    /* An unchecked run reports some broken rules too, and those are not yet harm. */
    const haul_finding *finding;
    for (uint32_t i = 0; (finding = haul_launch_finding(launch, i)); i++)
        if (finding->kind >= HAUL_FINDING_DEADLOCK || !(flags & HAUL_CHECK_OFF)) return true;
    return !ref_data_check(&t->data, out_message);
}

static bool some_schedule_goes_wrong(trial *t, haul_launch *launch, uint32_t flags, char *out_message) {
    for (uint64_t run = 0; run < 2 * SEEDS; run++)
        if (goes_wrong(t, launch, flags | (run % 2 ? HAUL_CHECK_EARLY_COPIES : 0), run / 2, out_message)) return true;
    return false;
}

/* Loads the program as its IR now stands. */
static haul_launch *load(trial *t, const haul_program *program, haul_function **out_function) {
    haul_launch *launch;
    ASSERT_OK(haul_function_load(t->device, program, out_function, &diag));
    ASSERT_OK(haul_launch_create(*out_function, &launch, &diag));
    ref_bind(&t->data.problem, launch, t->data.arrays);
    return launch;
}

/* What one checked run says. */
static haul_diag *verdict_on(trial *t, const haul_program *program) {
    haul_function *function;
    haul_launch *launch = load(t, program, &function);
    haul_diag *diag = NULL;
    run_once(t, launch, 0, 0, &diag);
    haul_launch_destroy(launch);
    haul_function_destroy(function);
    return diag;
}

/* For a mutant that breaks a rule, whatever its results. It takes the verdict over. */
static void require_in(trial *t, haul_diag *verdict, const char *change, const hl_op *op, const char *words) {
    ck_assert_msg(strstr(haul_diag_text(verdict), words), "%s: '%s' is not reported after %s '%s' of %s:%u, but: %.2000s",
                  haul_device_get_info(t->device)->id, words, change, hl_op_name(op), op->loc.file, op->loc.line,
                  haul_diag_text(verdict));
    t->unlawful++;
    haul_diag_destroy(verdict);
}

static void require_finding(trial *t, const char *change, const hl_op *op, const char *words) {
    require_in(t, verdict_on(t, t->program), change, op, words);
}

/* `change` is NULL for the kernel as it was written. */
static void judge(trial *t, const char *change, const char *name, hl_loc loc) {
    haul_function *function;
    haul_launch *launch = load(t, t->program, &function);
    char message[REF_MESSAGE_SIZE];
    const char *kernel = haul_program_get_info(t->program)->name, *device = haul_device_get_info(t->device)->id;
    bool harmful = some_schedule_goes_wrong(t, launch, change ? HAUL_CHECK_OFF : 0, message);
    if (change) {
        bool reported = run_once(t, launch, 0, 0, NULL) == HAUL_ERROR_FINDINGS;
        ck_assert_msg(reported || !harmful, "%s on %s: nothing is reported after %s '%s' of %s:%u, but %s", kernel, device,
                      change, name, loc.file, loc.line, message);
        t->mutants++;
        t->harmful += harmful;
        t->reported += reported;
    } else {
        ck_assert_msg(!harmful, "%s on %s, unchanged: %s", kernel, device, message);
    }
    haul_launch_destroy(launch);
    haul_function_destroy(function);
}

static bool is_turn(const hl_op *op) { return op->code == HL_AWAIT_TURN || op->code == HL_PASS_TURN; }

/* The CPU device loads and stores cells at once, so no schedule punishes the loss of one of these. */
static const struct {
    hl_opcode code;
    const char *words;
} cell_rules[] = {{HL_TCGEN_AWAIT_LOADS, "tcgen05.wait::ld"},
                  {HL_TCGEN_AWAIT_STORES, "tcgen05.wait::st"},
                  {HL_TCGEN_RELEASE, "tcgen05.fence::before_thread_sync"},
                  {HL_TCGEN_ACQUIRE, "tcgen05.fence::after_thread_sync"},
                  {HL_TCGEN_FREE, "has not freed"}};

static bool keeps_cell_rule(const hl_op *op) {
    for (int i = 0; i < COUNT_OF(cell_rules); i++)
        if (op->code == cell_rules[i].code) return true;
    return false;
}

/* The loss of each such op must be reported as that, unless another does its work. A spare one stays out, so that the other is
 * then needed, and where cells are loaded they cannot all be spare. */
static void try_without_cell_rule(trial *t, hl_opcode code, const char *words) {
    haul_kernel *k = t->program->unit.k;
    hl_op_list all = {0};
    bool loads = false;
    HL_WALK (op, &k->body) {
        if (op->code == code) HL_PUSH(&k->arena, all, op);
        loads |= op->code == HL_TCGEN_LOAD;
    }
    struct spot {
        hl_op *op, *next;
        hl_region *region;
    } *spare = HL_NEW(&k->arena, struct spot, all.count + 1), *end = spare;
    for (uint32_t i = 0; i < all.count; i++) {
        *end = (struct spot){all.items[i], all.items[i]->next, all.items[i]->parent};
        hl_op_remove(end->op);
        haul_diag *verdict = verdict_on(t, t->program);
        if (!verdict) {
            end++;
            continue;
        }
        require_in(t, verdict, "deleting", end->op, words);
        hl_op_insert(end->region, end->next, end->op);
    }
    ck_assert_msg(!all.count || !loads || end < spare + all.count, "nothing is reported with no '%s' at all",
                  hl_op_table[code].name);
    t->spare += (int)(end - spare);
    while (end-- > spare) hl_op_insert(end->region, end->next, end->op);
}

/* A copy of an op, with those of its operands that lie in `region`. */
static hl_op *emit_again(hl_emitter *e, hl_op *op, const hl_region *region) {
    hl_op **args = HL_NEW(&e->k->arena, hl_op *, op->argc + 1);
    for (uint32_t i = 0; i < op->argc; i++)
        args[i] = op->args[i]->parent == region && hl_is_pure(op->args[i]) ? emit_again(e, op->args[i], region) : op->args[i];
    return hl_emit_like(e, op, args);
}

/* The last product or copy before a commit comes after it instead. */
static void try_committing_early(trial *t, hl_op *commit) {
    if (commit->code != HL_TCGEN_COMMIT) return;
    hl_op *work = NULL;
    for (hl_op *at = commit; at && !work; at = at->prev ? at->prev : at->parent->owner) {
        if (hl_is_loop(at)) return;
        work = at->code == HL_TCGEN_MMA || at->code == HL_TCGEN_COPY ? at : NULL;
        if (at->code == HL_IF && at->regions->last && !hl_region_within(commit->parent, at->regions)) work = at->regions->last;
        if (work && work->code != HL_TCGEN_MMA && work->code != HL_TCGEN_COPY) return;
    }
    if (!work) return;
    hl_region *region = work->parent;
    hl_op *next = work->next;
    hl_emitter e = hl_after(commit);
    hl_op *late = emit_again(&e, work, region);
    hl_op_remove(work);
    judge(t, "committing before", hl_op_name(work), work->loc);
    hl_op_remove(late);
    hl_op_insert(region, next, work);
}

/* A warp takes the rows of the next one. */
static void try_leaving_the_quarter(trial *t, hl_op *op) {
    if (op->code != HL_TCGEN_LOAD && op->code != HL_TCGEN_STORE) return;
    hl_op *address = op->args[0];
    hl_emitter e = hl_before(op);
    op->args[0] = hl_binary_int(&e, HL_XOR, address, 32 << 16);
    haul_diag *verdict = verdict_on(t, t->program);
    if (verdict) require_in(t, verdict, "changing the rows of", op, "reaches only rows"); /* or no thread gets there */
    op->args[0] = address;
}

/* The op table says which ops wait, meet or fence, so new ones are mutated too. A turn of ping-pong orders no memory. */
static void try_deleting(trial *t, hl_op *op) {
    bool syncs = (hl_effects(op) & HL_IS_SYNCS) == HL_IS_SYNCS || is_turn(op);
    if (!syncs || keeps_cell_rule(op) || op->type != HAUL_VOID || hl_region_count(op)) return;
    hl_region *region = op->parent;
    hl_op *next = op->next;
    hl_op_remove(op);
    judge(t, "deleting", hl_op_name(op), op->loc);
    hl_op_insert(region, next, op);
}

static void try_raising(trial *t, hl_op *op) {
    for (int i = 0; i < HL_MAX_ATTRS; i++) {
        const hl_attr_info *attr = hl_op_table[op->code].attrs[i];
        if (!attr || strcmp(attr->name, "pending") != 0 || op->attr[i] >= HL_MAX_WAIT_COUNT) continue;
        op->attr[i]++;
        judge(t, "raising the count of", hl_op_name(op), op->loc);
        op->attr[i]--;
    }
}

static void try_flipping(trial *t, hl_op *op) {
    if (op->code != HL_MBAR_WAIT) return;
    hl_op *phase = op->args[1];
    hl_emitter e = hl_before(op);
    op->args[1] = hl_binary_int(&e, HL_XOR, phase, 1);
    judge(t, "flipping the parity of", hl_op_name(op), op->loc);
    op->args[1] = phase;
}

/* Every warpgroup takes the first one's turn, or passes its own to that one. */
static void try_misdirecting(trial *t, hl_op *op) {
    if (!is_turn(op)) return;
    hl_op *id = op->args[0];
    op->args[0] = hl_int(t->program->unit.k, HAUL_I32, op->attr[1]);
    judge(t, "misdirecting", hl_op_name(op), op->loc);
    op->args[0] = id;
    t->turns++;
}

static hl_op *product_after(hl_op *fence) {
    while (fence->code != HL_WGMMA) fence = fence->next;
    return fence;
}

/* Whether the fence of the products before serves these too, since nothing touches their registers between the two. */
static bool is_spare(hl_op *fence) {
    const hl_op *product = product_after(fence);
    for (const hl_op *op = fence; op->prev || (op->parent->owner && op->parent->owner->code == HL_IF);) {
        if (op->prev && hl_region_count(op->prev)) return false;
        op = op->prev ? op->prev : op->parent->owner;
        if (op->code == HL_WGMMA_FENCE) return true;
        const hl_op *touched = op->code == HL_GET || op->code == HL_SET ? op->args[0] : op;
        for (uint32_t i = 0; touched->code == HL_VAR && i < product->argc; i++)
            if (product->args[i] == touched) return false;
    }
    return false;
}

static void try_without_product_fence(trial *t, hl_op *op) {
    if (op->code != HL_WGMMA_FENCE || is_spare(op)) return;
    hl_region *region = op->parent;
    hl_op *next = op->next;
    hl_op_remove(op);
    require_finding(t, "deleting", op, "no wgmma.fence");
    hl_op_insert(region, next, op);
}

/* Reads the sums, writes them, and writes a left operand: after the fence of a run of products, and after its first. */
static void try_touching(trial *t, hl_op *fence) {
    if (fence->code != HL_WGMMA_FENCE) return;
    hl_op *product = product_after(fence);
    hl_op *sums = product->args[product->argc - 1], *left = product->args[1];
    for (int in_flight = 0; in_flight < 2; in_flight++)
        for (int way = 0; way < (left->code == HL_VAR ? 3 : 2); way++) {
            hl_emitter e = in_flight ? hl_after(product) : hl_before(product);
            hl_op *written = way == 1 ? sums : left;
            hl_op *touch = way ? HL_EMIT(&e, HL_SET, HAUL_VOID, written, hl_int(e.k, written->type, 0)) : hl_get(&e, sums);
            require_finding(t, "adding a", touch, in_flight ? "before it has been awaited" : "no wgmma.fence");
            hl_op_remove(touch);
        }
}

static void try_breaking_lifetime(trial *t, hl_op *init) {
    if (init->code != HL_MBAR_INIT) return;
    hl_emitter e = hl_before(init);
    hl_op *extra = hl_emit_like(&e, init, init->args);
    require_finding(t, "repeating", init, "is initialised while it is live");
    hl_op_remove(extra);
    extra = HL_EMIT(&e, HL_MBAR_INVALIDATE, HAUL_VOID, init->args[0]);
    require_finding(t, "invalidating before", init, "is invalidated while it is not live");
    hl_op_remove(extra);
}

/* A ring is an array with a slot for each stage. Its last slot becomes its first. */
static void try_shrinking(trial *t, const hl_op *ring) {
    haul_kernel *k = t->program->unit.k;
    const hl_array *array = ring->array;
    if (array->shape[0] != *ref_value(&t->data.problem, "stages") || array->shape[0] < 2) return;
    hl_op_list places = {0}, offsets = {0};
    HL_WALK (op, &k->body) {
        if (op->code != HL_OFFSET || op->view->root != ring) continue;
        HL_PUSH(&k->arena, places, op);
        HL_PUSH(&k->arena, offsets, op->args[1]);
        hl_emitter e = hl_before(op);
        op->args[1] =
            hl_binary_int(&e, HL_REM, op->args[1], (array->shape[0] - 1) * array->strides[0] * haul_type_size(array->element));
    }
    judge(t, "shrinking", array->name, array->loc);
    for (uint32_t i = 0; i < places.count; i++) places.items[i]->args[1] = offsets.items[i];
}

/* These two change the kernel before the passes, so that its addresses stay as they were. */

static haul_diag *verdict_on_source(trial *t, const haul_kernel *source) {
    haul_program *program = compile_for(source, t->program->info.target->name, NULL);
    haul_diag *verdict = verdict_on(t, program);
    haul_program_destroy(program);
    return verdict;
}

/* Adds 2^32 to the last index, in a way that wraps to nothing. */
static void try_overflowing(trial *t, hl_op *access, hl_op *place) {
    hl_emitter e = hl_before(place);
    hl_op **index = &place->args[place->argc - 1], *right = *index;
    hl_op *root = hl_binary_int(&e, HL_MUL, hl_emit_attr(&e, HL_GRID_DIM, HAUL_I32, 2), 1 << 16);
    *index = hl_binary(&e, HL_ADD, hl_convert(&e, HAUL_I64, right), hl_convert(&e, HAUL_I64, hl_binary(&e, HL_MUL, root, root)));
    require_in(t, verdict_on_source(t, e.k), "overflowing an index of", access, "after signed overflow");
    *index = right;
}

/* Goes up a row, and as far past that row's end. */
static void try_leaving_the_row(trial *t, hl_op *access, hl_op *place) {
    if (place->view->rank < 2) return;
    hl_emitter e = hl_before(place);
    hl_op **row = &place->args[place->argc - 2], *right[] = {row[0], row[1]},
          *length = HL_EMIT(&e, HL_DIM, HAUL_I64, place->args[0]);
    length->attr[0] = place->view->rank - 1;
    row[0] = hl_binary(&e, HL_SUB, hl_convert(&e, HAUL_I64, row[0]),
                       hl_convert(&e, HAUL_I64, hl_emit_attr(&e, HL_GRID_DIM, HAUL_I32, 2)));
    row[1] = hl_binary(&e, HL_ADD, hl_convert(&e, HAUL_I64, row[1]), length);
    require_in(t, verdict_on_source(t, e.k), "leaving the row in", access, "out of bounds");
    memcpy((void *)row, (const void *)right, sizeof right);
}

static bool is_reached(trial *t, hl_op *op) {
    hl_emitter e = hl_before(op);
    hl_op *probe = HL_EMIT(&e, HL_ASSERT, HAUL_VOID, hl_int(e.k, HAUL_BOOL, 0));
    probe->text = (const char *[]){"reached", NULL};
    haul_diag *verdict = verdict_on_source(t, e.k);
    bool reached = verdict != NULL;
    haul_diag_destroy(verdict);
    hl_op_remove(probe);
    return reached;
}

static void mutate_indices(trial *t, haul_kernel *source) {
    HL_WALK (op, &source->body) {
        if ((op->code != HL_LOAD && op->code != HL_STORE) || op->args[0]->view->space == HL_SPACE_ACCUMULATOR ||
            !is_reached(t, op))
            continue;
        try_overflowing(t, op, op->args[0]);
        try_leaving_the_row(t, op, op->args[0]);
    }
}

/* Returns the number of turns that it mutated. */
static int mutate(const ref_problem *problem, haul_program *program) {
    haul_program *original = hl_program_retain(program);
    ASSERT_OK(hl_program_exchange_for_guarded(&program, &diag));
    const haul_program_info *info = haul_program_get_info(program);
    char id[32];
    snprintf(id, sizeof id, "cpu:%s", info->target->name);
    trial t = {.device = open_device(id), .program = program};
    ck_assert(ref_data_create(&t.data, problem, 1));

    haul_kernel *k = program->unit.k;
    judge(&t, NULL, NULL, HL_NOWHERE);
    HL_WALK (op, &k->body) {
        try_deleting(&t, op);
        try_raising(&t, op);
        try_flipping(&t, op);
        try_misdirecting(&t, op);
        try_without_product_fence(&t, op);
        try_touching(&t, op);
        try_breaking_lifetime(&t, op);
        try_committing_early(&t, op);
        try_leaving_the_quarter(&t, op);
    }
    for (int i = 0; i < COUNT_OF(cell_rules); i++) try_without_cell_rule(&t, cell_rules[i].code, cell_rules[i].words);
    for (uint32_t i = 0; i < k->shared.count; i++) try_shrinking(&t, k->shared.items[i]);
    judge(&t, NULL, NULL, HL_NOWHERE);
    if (strcmp(info->target->name, "sm_90") == 0) mutate_indices(&t, original->kernel); /* no chip differs in these */
    printf("%-18s %-7s %3d mutants, %3d harmful, %3d reported; %3d that break a rule; %d spare waits and fences\n", info->name,
           info->target->name, t.mutants, t.harmful, t.reported, t.unlawful, t.spare);
    ck_assert_msg(t.harmful > 0, "no mutant of %s does harm on %s, so the test shows nothing", info->name, id);

    haul_program_destroy(original);
    haul_program_destroy(program);
    haul_device_destroy(t.device);
    ref_data_release(&t.data);
    return t.turns;
}

START_TEST(reports_every_harmful_mutant_of_a_reference_kernel) {
    ref_problem problem = ref_problem_small(ref_kernel_at(_i / COUNT_OF(targets)));
    const char *target = targets[_i % COUNT_OF(targets)];
    bool takes_turns = problem.kernel == &ref_attention && strcmp(target, "sm_90") == 0;
    if (takes_turns) {
        /* Two warpgroups; and after the first trip, two steady ones and two with a mask. */
        *ref_value(&problem, "keys") = 139;
        *ref_value(&problem, "n") = 32;
        *ref_value(&problem, "m") = 128;
        *ref_value(&problem, "threads") = 256;
    }
    haul_program *program;
    ASSERT_OK(ref_compile(&problem, target, NULL, &program, &diag));
    ck_assert((mutate(&problem, program) > 0) == takes_turns);
}
END_TEST

/* With so many stages no ring of whole rows fits, so two blocks share each row. */
START_TEST(reports_every_harmful_mutant_of_a_row_in_a_cluster) {
    ref_problem problem = ref_problem_small(&ref_softmax);
    *ref_value(&problem, "rows") = 4;
    *ref_value(&problem, "cols") = 4000;
    *ref_value(&problem, "stages") = 16;
    haul_program *program;
    ASSERT_OK(ref_compile(&problem, "sm_90", NULL, &program, &diag));
    ASSERT_CONTAINS(output_of(program, HAUL_OUTPUT_ASM, NULL), "st.async");
    mutate(&problem, program);
}
END_TEST

/* A pair whose sums have two slots; the same with no issuer; two parts in turn; and operands that have two slots. The
 * second split of k has no trip, and so stores zeros. */
static const sample in_cells[] = {
    {"gemm",
     "m=384 splits=2 n=64 k=64 tile_m=128 tile_n=64 tile_k=16 threads=128 stages=2 cluster=2 blocks=2 transpose_b=1",
     {"are paired"}},
    {"gemm",
     "m=128 splits=2 n=16 k=64 tile_m=64 tile_n=16 tile_k=16 threads=128 stages=2 specialize=0 blocks=1",
     {"stays in flight"}},
    {"attention", "heads=1 kv_heads=1 rows=256 keys=60 d=16 m=256 n=16 stages=2 threads=256 slack=0", {"at a time in turn"}},
    {"mx_gemm",
     "m=128 splits=2 n=32 k=160 tile_m=128 tile_n=32 tile_k=32 threads=128 stages=2",
     {"threads make have two slots"}}};

START_TEST(reports_every_harmful_mutant_in_tensor_memory) {
    ref_problem problem = problem_of(&in_cells[_i]);
    haul_program *program;
    ASSERT_OK(ref_compile(&problem, "sm_100", NULL, &program, &diag));
    ASSERT_CONTAINS(output_of(program, HAUL_OUTPUT_REPORT, NULL), in_cells[_i].remarks[0]);
    mutate(&problem, program);
}
END_TEST

/* Kernels of rings/, which compute y = x with the barriers, roles, clusters and products that the streams do without. */
static const struct {
    const char *file, *target, *define;
} rings[] = {{"rings/barriers.haul", "sm_80", NULL},        {"rings/barriers.haul", "gfx942", NULL},
             {"rings/barriers.haul", "gfx1250", NULL},      {"rings/roles.haul", "sm_90", NULL},
             {"rings/products.haul", "sm_90", NULL},        {"rings/handover.haul", "sm_90", NULL},
             {"rings/handover.haul", "gfx942", "amd=true"}, {"rings/peers.haul", "sm_90", NULL},
             {"rings/cluster_reduce.haul", "sm_90", NULL},  {"rings/maps.haul", "sm_90", NULL},
             {"rings/lds_tensor.haul", "gfx1250", NULL},    {"rings/blocks.haul", "sm_100", NULL},
             {"rings/cells.haul", "sm_100", NULL},          {"rings/cells.haul", "sm_100", "pair=true"},
             {"rings/cell_tokens.haul", "sm_100", NULL}};

START_TEST(reports_every_harmful_mutant_of_a_ring) {
    static char text[FIXTURE_TEXT_SIZE];
    read_case_file(rings[_i].file, text);
    haul_kernel *kernel = parse_case(text, rings[_i].define);
    ref_problem problem = ref_problem_small(&ref_stream);
    *ref_value(&problem, "n") = FIXTURE_LENGTH;
    *ref_value(&problem, "stages") = 3;
    mutate(&problem, compile_for(kernel, rings[_i].target, NULL));
    haul_kernel_destroy(kernel);
}
END_TEST

/* haul allocates and frees tensor memory itself, so only a kernel that has lost its barriers can show these. */
static const struct {
    const char *body, *words[2];
} lifetimes[] = {
    {"block 64; grid(1); store_cells(sums[32 * warp_id(), 0], 1.0)", {"is freed with no barrier between that and the store"}},
    {"block 32; cluster 2; grid(2); tensor_mma(sums, tile, slice(tile, 0, 16, 0), false, flags=paired)",
     {"its pair, which may not have begun", "its pair, which has ended"}},
    {"block 32; cluster 2; grid(2); for i in 0..600 { y[thread_id(0) + 32 * block_id(0)] = 0.0 }; tensor_mma(sums, tile, "
     "slice(tile, 0, 16, 0), false, flags=paired)",
     {"its pair, which may not have allocated", "is freed before the product that writes it"}}};

START_TEST(names_tensor_memory_that_is_used_outside_its_life) {
    char text[512];
    snprintf(text, sizeof text,
             "haul 1; kernel k(y: write f32[?]) { shared tile: f16[128, 16] swizzle(32); let sums = tensor_memory(f32, 32); %s }",
             lifetimes[_i].body);
    haul_kernel *kernel = parse_case(text, NULL);
    haul_program *program = take_back(compile_for(kernel, "sm_100", NULL));
    ASSERT_OK(hl_program_exchange_for_guarded(&program, &diag));
    hl_op_list barriers = {0};
    haul_kernel *k = program->unit.k;
    HL_WALK (op, &k->body)
        if (op->code == HL_BARRIER || op->code == HL_CLUSTER_ARRIVE || op->code == HL_CLUSTER_WAIT)
            HL_PUSH(&k->arena, barriers, op);
    /* The one that publishes the address stays, within each block. */
    bool in_pair = program->unit.cells.is_paired;
    for (uint32_t i = !in_pair; i < barriers.count; i++) {
        if (in_pair && i == 2) barriers.items[i]->code = HL_BARRIER;
        else hl_op_remove(barriers.items[i]);
    }
    test_run run = run_load(open_device("cpu:sm_100"), program);
    float y[64];
    run_set_1d(&run, "y", HAUL_F32, y, COUNT_OF(y));
    bool is_seen[COUNT_OF(lifetimes->words)] = {0};
    for (uint64_t seed = 0; seed < 2 * SEEDS; seed++) {
        haul_launch_set_checks(run.launch, &(haul_check_options){.size = sizeof(haul_check_options), .seed = seed});
        haul_diag *verdict = NULL;
        ck_assert_int_eq(run_try_launch(&run, &verdict), HAUL_ERROR_FINDINGS);
        for (int i = 0; i < COUNT_OF(is_seen); i++)
            is_seen[i] |= !lifetimes[_i].words[i] || strstr(haul_diag_text(verdict), lifetimes[_i].words[i]);
        haul_diag_destroy(verdict);
    }
    for (int i = 0; i < COUNT_OF(is_seen); i++) ck_assert_msg(is_seen[i], "no finding says '%s'", lifetimes[_i].words[i]);
    run_destroy(&run);
    haul_kernel_destroy(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    for (int i = 0; i < (int)ref_kernel_count() * COUNT_OF(targets); i++) {
        const haul_target *target;
        haul_target_find(targets[i % COUNT_OF(targets)], &target, NULL);
        if (ref_kernel_suits(ref_kernel_at(i / COUNT_OF(targets)), target))
            tcase_add_loop_test(tests, reports_every_harmful_mutant_of_a_reference_kernel, i, i + 1);
    }
    tcase_add_test(tests, reports_every_harmful_mutant_of_a_row_in_a_cluster);
    tcase_add_loop_test(tests, reports_every_harmful_mutant_in_tensor_memory, 0, COUNT_OF(in_cells));
    tcase_add_loop_test(tests, reports_every_harmful_mutant_of_a_ring, 0, COUNT_OF(rings));
    tcase_add_loop_test(tests, names_tensor_memory_that_is_used_outside_its_life, 0, COUNT_OF(lifetimes));
}
