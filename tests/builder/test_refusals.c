/* Every diagnostic of the builder and of the IR's rules, with its status, line and text. Those that text can provoke are in
 * refusals.txt; these need C. */
#include "ir/rules.h"
#include "ir/signature.h"
#include "support/kernel_text.h"

#include <string.h>

static haul_builder *b;
static haul_value *x, *tile, *n, *c;

static void start(void) {
    b = haul_builder_create("k");
    x = haul_param_view(b, "x", HAUL_F32, 1, HAUL_READ);
    tile = haul_shared_2d(b, "tile", HAUL_F32, 8, 8);
    n = haul_param(b, "n", HAUL_I32);
    c = haul_param(b, "c", HAUL_BOOL);
}

static void assert_finish_fails(uint32_t line, haul_status status, const char *words) {
    haul_kernel *kernel;
    haul_diag *diag = NULL;
    haul_status got = haul_builder_finish(b, &kernel, &diag);
    ck_assert_msg(got == status && haul_diag_line(diag) == line && count_of(haul_diag_message(diag), words) && !kernel,
                  "line %u should give \"%s\", but there came '%s': %s", line, words, haul_status_name(got),
                  haul_diag_text(diag));
    ck_assert_str_eq(haul_diag_file(diag), line ? __FILE__ : "");
    haul_diag_destroy(diag);
}

/* Compilers differ on the line of a call within a macro's arguments, so each case keeps to one line. */
#define REFUSED(status, words, ...) (start(), __VA_ARGS__, assert_finish_fails(__LINE__, status, words))
#define MISUSE(...) REFUSED(HAUL_ERROR_ARGUMENT, __VA_ARGS__)
#define WRONG(...) REFUSED(HAUL_ERROR_KERNEL, __VA_ARGS__)
#define TOO_MUCH(...) REFUSED(HAUL_ERROR_LIMIT, __VA_ARGS__)

static const char *letters(size_t count) {
    static char text[1 << 17];
    memset(text, 'a', count);
    text[count] = 0;
    return text;
}

START_TEST(names) {
    MISUSE("param: the name is NULL", haul_param(b, NULL, HAUL_I32));
    MISUSE("var: '' is not a name; use up to 128 ASCII letters", haul_var_create(b, "", n));
    MISUSE("shared: '2d' is not a name", haul_shared_1d(b, "2d", HAUL_F32, 1));
    MISUSE("haul_name: 'a b' is not a name", haul_name(b, n, "a b"));
    MISUSE("for: 'é' is not a name", haul_for(b, "é", n, n, n));
    MISUSE("aaa' is not a name", haul_param(b, letters(129), HAUL_I32));
    b = haul_builder_create("my kernel");
    assert_finish_fails(0, HAUL_ERROR_ARGUMENT, "haul_builder_create: 'my kernel' is not a name");
}
END_TEST

START_TEST(nulls) {
    MISUSE("add: operand 2 is NULL", haul_add(b, n, NULL));
    MISUSE("get: operand 1 is NULL", haul_get(b, NULL));
    MISUSE("wait: operand 1 is NULL", haul_wait(b, (haul_value *[]){NULL}, 1));
    MISUSE("wait: the array of operands is NULL", haul_wait(b, NULL, 1));
    MISUSE("at: the array of operands is NULL", haul_at(b, x, NULL, 1));
    MISUSE("assert: its text is NULL", haul_assert(b, c, NULL));
    MISUSE("asm: its text is NULL", haul_asm(b, "", NULL, HAUL_VOID, NULL, 0, 0));
    MISUSE("while: the condition is NULL", haul_while(b, NULL));
    MISUSE("haul_name: the value is NULL", haul_name(b, NULL, "a"));
    MISUSE("assume_rows_aligned: the view is NULL", haul_assume_rows_aligned(b, NULL, 16));
    MISUSE("set_layout: the array is NULL", haul_set_layout(b, NULL, 0, 0));
    MISUSE("local: the shape of 'a' is NULL", haul_local(b, "a", HAUL_F32, 1, NULL));
    MISUSE("the box of 'm' is NULL", haul_param_tensor_map(b, "m", HAUL_F32, 1, HAUL_READ, NULL, NULL));
    start();
    ASSERT_FAILS(haul_builder_finish(b, NULL, &diag), HAUL_ERROR_ARGUMENT, "haul_builder_finish: out_kernel is NULL");
}
END_TEST

START_TEST(a_null_builder_does_nothing_and_reports_memory) {
    b = NULL;
    ck_assert_ptr_null(haul_add(b, haul_i32(b, 1), haul_param(b, "n", HAUL_I32)));
    haul_for(b, "i", NULL, NULL, NULL);
    haul_while(b, NULL);
    haul_end(b);
    ck_assert_ptr_null(haul_builder_error(b));
    haul_builder_destroy(b);
    assert_finish_fails(0, HAUL_ERROR_MEMORY, "out of host memory");
}
END_TEST

START_TEST(the_first_error_stays) {
    WRONG("axis is 3", haul_thread_id(b, 3), haul_end(b), haul_add(b, NULL, NULL));
    start();
    haul_thread_id(b, 3);
    ASSERT_CONTAINS(haul_diag_text(haul_builder_error(b)), "axis is 3");
    ck_assert_ptr_null(haul_i32(b, 1));
    haul_builder_destroy(b);
}
END_TEST

START_TEST(handles_of_another_builder) {
    haul_builder *other = haul_builder_create("other");
    haul_value *one = haul_i32(other, 1), *view = haul_param_view(other, "x", HAUL_F32, 1, HAUL_READ);
    haul_var *var = haul_var_create(other, "v", one);
    MISUSE("add: operand 2 belongs to another builder", haul_add(b, n, one));
    MISUSE("set: operand 1 belongs to another builder", haul_set(b, var, n));
    MISUSE("haul_name: the value belongs to another builder", haul_name(b, one, "a"));
    MISUSE("assume_dim: the view belongs to another builder", haul_assume_dim(b, view, 0, 4));
    ck_assert_ptr_null(haul_builder_error(other));
    haul_builder_destroy(other);
}
END_TEST

START_TEST(values_out_of_scope) {
    haul_value *t;
    haul_var *v;
    MISUSE("was made inside the if of line", haul_if(b, c), t = haul_lane_id(b), haul_end(b), haul_neg(b, t));
    MISUSE("neg: operand 1 (the lane_id of line", haul_if(b, c), t = haul_lane_id(b), haul_else(b), haul_neg(b, t));
    MISUSE("('i') was made inside the for of line", t = haul_for(b, "i", n, n, n), haul_end(b), haul_neg(b, t));
    MISUSE("('v') was made inside the loop", haul_loop(b), v = haul_var_create(b, "v", n), haul_end(b), haul_get(b, v));
    MISUSE("carry it out in a variable", haul_loop(b), t = haul_elect(b), haul_end(b), haul_loop(b), haul_while(b, t));
    MISUSE("the if of a.c:7", (haul_if)(haul_builder_locate(b, "a.c", 7), c), t = haul_elect(b), haul_end(b), haul_if(b, t));
    MISUSE("if of an unknown line", (haul_if)(haul_builder_locate(b, NULL, 0), c), t = haul_elect(b), haul_end(b), haul_if(b, t));
}
END_TEST

START_TEST(unpaired_control_flow) {
    WRONG("if: it is never closed; a haul_end is missing", haul_if(b, c));
    WRONG("end: no if or loop is open", haul_end(b));
    WRONG("else: the innermost open region is not an if", haul_if(b, c), haul_loop(b), haul_else(b));
    WRONG("already has one", haul_if(b, c), haul_else(b), haul_else(b));
    WRONG("while: it is not inside a loop; open one with haul_loop", haul_while(b, c));
}
END_TEST

START_TEST(declarations) {
    const int64_t four[] = {4};
    const haul_tensor_map_options unsized = {0};
    WRONG("the rank of 'y' is 6; it must be 1 to 5", haul_param_view(b, "y", HAUL_F32, 6, HAUL_READ));
    WRONG("shared: the rank of 's' is 0", haul_shared(b, "s", HAUL_F32, 0, four));
    WRONG("the access of 'y' must be HAUL_READ", haul_param_view(b, "y", HAUL_F32, 1, HAUL_MAY_OVERLAP));
    WRONG("'y' must be of a scalar type, not an unknown type", haul_param(b, "y", 99));
    WRONG("assume_aligned: 'tile' is not a view parameter", haul_assume_aligned(b, tile, 16));
    WRONG("assume_dim: 'x' is already in use; state what you know of it first", haul_dim(b, x, 0), haul_assume_dim(b, x, 0, 4));
    WRONG("assume_stride: 'x' has rank 1, so it has no dimension 1", haul_assume_stride(b, x, 1, 1));
    WRONG("assume_dim: this contradicts what was stated before", haul_assume_dim(b, x, 0, 4), haul_assume_dim(b, x, 0, 5));
    WRONG("set_layout: 'tile' is already in use", haul_dim(b, tile, 0), haul_set_layout(b, tile, 0, 1));
    MISUSE("set the options' size to sizeof", haul_param_tensor_map(b, "m", HAUL_F32, 1, HAUL_READ, four, &unsized));
}
END_TEST

START_TEST(constants_attributes_and_operands) {
    haul_value *many[17] = {0};
    WRONG("haul_int: 128 does not fit i8", haul_int(b, HAUL_I8, 128));
    WRONG("haul_int: there is no such constant of type token", haul_int(b, HAUL_TOKEN, 0));
    WRONG("haul_float: there is no such constant of type i32", haul_float(b, HAUL_I32, 1));
    WRONG("fence: 9 is not a value of order", haul_fence(b, 9, 0));
    WRONG("sched_barrier: kinds holds the unknown bits 0x800", haul_sched_barrier(b, 0x801));
    WRONG("at: 17 dimensions are more than the 5 that a view can have", haul_at(b, x, many, 17));
    WRONG("get: operand 1, 'n', is i32; expected a variable", haul_get(b, (haul_var *)n));
    WRONG("expected a value (get the variable first)", haul_neg(b, (haul_value *)haul_var_create(b, "v", n)));
}
END_TEST

START_TEST(tile_copies) {
    haul_tile_options unsized = {0}, with = {.size = sizeof with};
    haul_value *place;
    MISUSE("copy_tile: set the options' size to sizeof", haul_copy_tile(b, tile, haul_at1(b, x, n), &unsized));
    MISUSE("copy_tile: the source is NULL", haul_copy_tile(b, tile, NULL, NULL));
    WRONG("one side must be a shared view or, as the source, an accumulator", haul_copy_tile(b, tile, x, NULL));
    WRONG("a place and a place came", place = haul_at1(b, x, n), haul_copy_tile(b, place, place, NULL));
    WRONG("options has no meaning for a store_tile", with.fill = n, haul_copy_tile(b, haul_at1(b, x, n), tile, &with));
}
END_TEST

#define IN_IMAGES haul_at3(b, haul_param_view(b, "images", HAUL_F32, 3, HAUL_READ_WRITE), n, n, n)

START_TEST(windows_and_im2col_maps) {
    haul_windows unsized = {0}, flat = {sizeof flat, .extents = {3, 3}};
    haul_tile_options with = {sizeof with, .windows = &unsized};
    haul_im2col_options walk = {0};
    MISUSE("copy_tile: set the windows' size to sizeof", haul_copy_tile(b, tile, IN_IMAGES, &with));
    with.windows = &flat;
    WRONG("entry 1 of the windows is set, and rank 3 has no such spatial dimension", haul_copy_tile(b, tile, IN_IMAGES, &with));
    WRONG("windows have no meaning for a store_tile", haul_copy_tile(b, IN_IMAGES, tile, &with));
    WRONG("read_tile: windows are loaded from one place in a global view", haul_read_tile(b, tile, 0, NULL, &with));
    MISUSE("param_im2col_map: set the options' size", haul_param_im2col_map(b, "m", HAUL_F32, 3, HAUL_READ, 4, 4, &walk));
    walk = (haul_im2col_options){sizeof walk, .upper = {0, 1}};
    WRONG("entry 1 of its corners or strides is set", haul_param_im2col_map(b, "m", HAUL_F32, 3, HAUL_READ, 4, 4, &walk));
    WRONG("3 to 5 indices and two offsets fewer, not 1 and 1", haul_im2col_at(b, x, &n, 1, &n, 1));
    MISUSE("im2col_at: one of its arrays is NULL", haul_im2col_at(b, x, NULL, 3, &n, 1));
    MISUSE("rows_at: the array of rows is NULL", haul_rows_at(b, x, NULL, n));
}
END_TEST

static void nest(int depth) {
    while (depth--) haul_loop(b);
}

START_TEST(limits) {
    static haul_value *many[HL_MAX_OPERANDS + 1];
    TOO_MUCH("loop: ifs and loops nest at most 64 deep", nest(64), haul_loop(b));
    TOO_MUCH("wait: an op has at most 65536 operands", haul_wait(b, many, COUNT_OF(many)));
    TOO_MUCH("assert: its text is over 65536 bytes", haul_assert(b, c, letters(65537)));
    start();
    for (int i = 0; i < 257; i++) many[i] = n;
    uint32_t line = (haul_asm(b, "", "", HAUL_VOID, many, 257, 0), __LINE__);
    assert_finish_fails(line, HAUL_ERROR_KERNEL, "asm: 257 operands are more than 256");
}
END_TEST

START_TEST(what_text_can_provoke) {
    ck_assert_int_gt(assert_refusals("tests/builder/refusals.txt"), 150);
    ck_assert_int_gt(assert_refusals("tests/builder/cell_refusals.txt"), 50);
}
END_TEST

static void verify(void *kernel) { hl_verify(kernel, &((haul_kernel *)kernel)->arena); }

START_TEST(the_verifier_finds_what_a_pass_broke) {
    static const char *const messages[] = {
        "test.haul:3: neg: an operand is missing, or belongs to another kernel",
        "test.haul:3: neg: 't' has been replaced",
        "test.haul:3: neg: 't' is not defined here",
        "test.haul:3: neg: its type is i64, and should be i32",
        "test.haul:3: neg: it takes 1 operand, not 0",
        "test.haul:2: lane_id: it follows a return, so it never runs",
        "test.haul:4: break: it is not inside a loop",
        "test.haul:3: var: operand 1, the barrier of line 3, is void; expected a value",
    };
    haul_kernel *k = parsed_kernel("haul 1; kernel k() {\nlet t = lane_id()\nvar v = -t\nreturn\n}");
    hl_escape escape = {0};
    k->arena.escape = &escape;
    hl_op *t = k->body.first, *neg = t->next, *last = k->body.last;
    if (_i == 0) neg->args[0] = NULL;
    if (_i == 1) t->forward = neg;
    if (_i == 2) hl_op_remove(t);
    if (_i == 3) neg->type = HAUL_I64;
    if (_i == 4) neg->argc = 0;
    if (_i == 5) hl_op_remove(last), hl_op_insert(&k->body, t, last);
    if (_i == 6) last->code = HL_BREAK;
    if (_i == 7) neg->code = HL_BARRIER, neg->type = HAUL_VOID, neg->argc = 0;
    ASSERT_FAILS(hl_try(&escape, verify, k, &diag), HAUL_ERROR_KERNEL, messages[_i]);
    haul_kernel_destroy(k);
}
END_TEST

START_TEST(a_launch_that_divides_by_zero_is_named) {
    hl_step steps[] = {
        {HL_CONST, HAUL_I32, .attr = 7}, {HL_PARAM, HAUL_I32, .attr = 0}, {HL_DIV, HAUL_I32, {0, 1}, .loc = {"k.c", 9, NULL}}};
    hl_signature signature = {.steps = {steps, 3, 3}};
    int64_t values[3];
    ASSERT_FAILS(hl_signature_evaluate(&signature, &(hl_argument){.scalar = 0}, 1, values, &diag), HAUL_ERROR_ARGUMENT,
                 "k.c:9: div: with these arguments it divides 7 by 0");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, names);
    tcase_add_test(tests, nulls);
    tcase_add_test(tests, a_null_builder_does_nothing_and_reports_memory);
    tcase_add_test(tests, the_first_error_stays);
    tcase_add_test(tests, handles_of_another_builder);
    tcase_add_test(tests, values_out_of_scope);
    tcase_add_test(tests, unpaired_control_flow);
    tcase_add_test(tests, declarations);
    tcase_add_test(tests, constants_attributes_and_operands);
    tcase_add_test(tests, tile_copies);
    tcase_add_test(tests, windows_and_im2col_maps);
    tcase_add_test(tests, limits);
    tcase_add_test(tests, what_text_can_provoke);
    tcase_add_loop_test(tests, the_verifier_finds_what_a_pass_broke, 0, 8);
    tcase_add_test(tests, a_launch_that_divides_by_zero_is_named);
}
