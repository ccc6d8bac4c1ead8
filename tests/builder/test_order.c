/* C leaves the order of a call's arguments open. Here random expression trees are built with their arguments in each order that a
 * compiler might choose, and must print the same. */
#include "support/fuzz.h"
#include "support/kernel_text.h"

typedef struct tree_builder {
    haul_builder *b;
    haul_value *x;
    haul_var *sum;
    uint64_t order; /* the generator that chooses which argument comes first */
} tree_builder;

/* `shape` alone decides the tree. */
static haul_value *build_tree(tree_builder *t, uint64_t shape, int depth) {
    haul_builder *b = t->b;
    uint32_t kind = depth ? 3 + random_below(&shape, 6) : random_below(&shape, 3);
    if (kind == 0) return haul_i32(b, (int32_t)random_below(&shape, 100));
    if (kind == 1) return haul_thread_id(b, random_below(&shape, 3));
    if (kind == 2) return haul_get(b, t->sum);

    uint64_t shapes[3];
    haul_value *args[3];
    for (int i = 0; i < 3; i++) shapes[i] = next_random(&shape);
    uint32_t first = random_below(&t->order, 3), step = 1 + random_below(&t->order, 2);
    for (uint32_t i = 0; i < 3; i++) args[(first + i * step) % 3] = build_tree(t, shapes[(first + i * step) % 3], depth - 1);
    switch (kind) {
    case 3: return haul_sub(b, args[0], args[1]);
    case 4: return haul_select(b, haul_lt(b, args[0], args[1]), args[2], args[0]);
    case 5: return haul_load(b, haul_at2(b, t->x, args[0], args[1]));
    case 6: return haul_shuffle(b, HAUL_SHUFFLE_XOR, args[0], args[1]);
    case 7: return haul_convert(b, HAUL_I32, haul_mul(b, args[0], haul_convert(b, HAUL_I64, args[1])));
    default: return haul_extract(b, haul_pack(b, args, 3), 1);
    }
}

static char *print_kernel_of(uint64_t shape, uint64_t order) {
    haul_builder *b = haul_builder_create("k");
    tree_builder t = {b, haul_param_view(b, "x", HAUL_I32, 2, HAUL_READ_WRITE), haul_var_create(b, "sum", haul_i32(b, 0)), order};
    haul_value *early = build_tree(&t, shape, 2);
    HAUL_FOR (b, i, haul_i32(b, 0), build_tree(&t, shape + 1, 2), haul_i32(b, 1)) {
        haul_set(b, t.sum, build_tree(&t, shape + 2, 3));
        haul_store(b, haul_at2(b, t.x, i, early), build_tree(&t, shape + 3, 3));
    }
    haul_kernel *kernel;
    ASSERT_OK(haul_builder_finish(b, &kernel, &diag));
    char *text = printed_kernel(kernel, HAUL_PRINT_LOCATIONS);
    haul_kernel_destroy(kernel);
    return text;
}

START_TEST(the_order_of_arguments_does_not_show) {
    for (uint64_t shape = 0; shape < 400; shape += 4) {
        char *expected = print_kernel_of(shape, 0);
        for (uint64_t order = 1; order < 4; order++) {
            char *text = print_kernel_of(shape, order);
            ck_assert_str_eq(text, expected);
            haul_text_destroy(text);
        }
        haul_text_destroy(expected);
    }
}
END_TEST

START_TEST(only_what_has_no_effect_is_dropped) {
    haul_kernel *kernel = parsed_kernel("haul 1; kernel k(x: read_write i32[?]) {\n"
                                        "let a = lane_id() + x[0]; let b = atomic(x[1], 1, add); let c = commit()\n}");
    char *text = printed_kernel(kernel, 0);
    ASSERT_CONTAINS(text, "block 128\n    let b = atomic(x[1], 1, op=add)\n    let c = commit()\n}");
    haul_text_destroy(text);
    haul_kernel_destroy(kernel);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, the_order_of_arguments_does_not_show);
    tcase_add_test(tests, only_what_has_no_effect_is_dropped);
}
