/* Printing what does not parse: IR that passes have changed, or broken. */
#include "ir/emit.h"
#include "support/kernel_text.h"
#include "text/print.h"

static haul_kernel *kernel;
static hl_op *store, *sum;

static void set_up(void) {
    kernel = parsed_kernel("haul 1; kernel k(n: i32) {\nshared s: i32[2, 8]\nif n > 0 { s[0, n] = n + 1 }\n}");
    store = kernel->body.last->regions[0].last;
    sum = store->args[1];
}

static void assert_prints(const hl_op *blamed, const char *expected) {
    hl_text text = {0};
    hl_print_kernel(&text, kernel, 0, blamed, "it is wrong\nand here is why");
    ASSERT_CONTAINS(text.data, expected);
    ck_assert_int_eq(count_of(text.data, "it is wrong"), blamed != NULL);
    hl_text_release(&text);
}

START_TEST(the_passes_own_ops_marks_and_offsets_show) {
    hl_op *shared = kernel->shared.items[0];
    hl_emitter e = hl_before(store);
    hl_op *place = HL_EMIT(&e, HL_OFFSET, HAUL_PLACE, shared, sum);
    hl_op *load = HL_EMIT(&e, HL_LOAD, haul_type_vector(HAUL_U32, 2), place);
    load->attr[0] = 2;
    load->marks = HL_MARK_COUNTED | HL_MARK_PLACED;
    hl_emit_attr(&e, HL_WAIT_COUNT, HAUL_VOID, HL_QUEUE_COPIES)->attr[1] = 3;
    sum->marks = HL_MARK_IN_RANGE;
    *shared->array = (hl_array){"s", .element = HAUL_I32, 2, {2, 8}, .strides = {12, 1}, .offset = 128, .bytes = 96, .align = 16};
    assert_prints(NULL, "shared s: i32[2, 8] offset(128) bytes(96) align(16) strides(12, 1)\n");
    assert_prints(NULL, "let $2: i32 = n +! 1\n        let $3: u32x2 = load(offset(s, $2), 2, marks=counted|placed)\n"
                        "        wait_count(queue=copies, pending=3)\n");
}
END_TEST

START_TEST(the_message_stands_under_its_op) {
    assert_prints(sum,
                  "        let $1 = n + 1\n        # ^^^ it is wrong\n        #     and here is why\n        s[0, n] = $1\n");
    assert_prints(kernel->body.last, "if n > 0 {\n        # ^^^ it is wrong\n");
    assert_prints(kernel->params.items[0], "n: i32,\n    # ^^^ it is wrong\n");
    assert_prints(sum->args[1], "}\n# ^^^ it is wrong\n");
}
END_TEST

START_TEST(bad_operands_are_shown) {
    sum->args[0] = sum;
    sum->args[1] = NULL;
    assert_prints(NULL, "let $1 = $1 + <null>\n");
    hl_op_remove(sum);
    assert_prints(NULL, "s[0, n] = <missing add ");
    hl_op_insert(store->parent, NULL, sum);
    assert_prints(NULL, "s[0, n] = <later add ");
    store->argc = 0;
    assert_prints(NULL, "store()\n");
}
END_TEST

START_TEST(a_list_or_a_nest_without_end_is_cut) {
    store->next = store->parent->first;
    assert_prints(NULL, "is repeated, foreign or too deep>\n");
    store->next = kernel->body.last;
    assert_prints(NULL, "is repeated, foreign or too deep>\n");
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, the_passes_own_ops_marks_and_offsets_show);
    tcase_add_test(tests, the_message_stands_under_its_op);
    tcase_add_test(tests, bad_operands_are_shown);
    tcase_add_test(tests, a_list_or_a_nest_without_end_is_cut);
}
