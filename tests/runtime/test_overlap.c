/* The overlap test, against marking every byte. */
#include "runtime/overlap.h"
#include "support/suite.h"

#include <string.h>

enum { ORIGIN = 4096, BYTES = 2 * ORIGIN, TRIALS = 100000 };

typedef struct view {
    haul_param_info param;
    hl_argument argument;
} view;

static int64_t between(uint64_t *seed, int64_t low, int64_t high) {
    return low + (int64_t)(next_random(seed) % (high - low + 1));
}

static view random_view(uint64_t *seed) {
    view v = {.param = {.type = (haul_type)between(seed, HAUL_U8, HAUL_U64), .rank = (uint32_t)between(seed, 1, 4)}};
    v.argument.data = (void *)(ORIGIN + between(seed, -8, 8) * haul_type_size(v.param.type));
    for (uint32_t dim = 0; dim < v.param.rank; dim++) {
        v.argument.shape[dim] = between(seed, 1, 4);
        v.argument.strides[dim] = between(seed, -30, 30);
    }
    return v;
}

/* Marks the bytes of the elements from `dim` inward, and returns whether any was marked already. */
static bool mark(const view *v, uint32_t dim, int64_t address, bool *marks) {
    uint32_t size = haul_type_size(v->param.type);
    bool met = false;
    if (dim == v->param.rank || dim == HAUL_MAX_RANK) {
        met = marks[address];
        memset(marks + address, true, size);
        return met;
    }
    for (int64_t i = 0; i < v->argument.shape[dim]; i++)
        met |= mark(v, dim + 1, address + i * v->argument.strides[dim] * size, marks);
    return met;
}

START_TEST(small_views_agree_with_marking_every_byte) {
    uint64_t seed = 1;
    int overlaps = 0, self_overlaps = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        view a = random_view(&seed), b = random_view(&seed);
        bool in_a[BYTES] = {0}, in_b[BYTES] = {0}, shared = false;
        bool repeats = mark(&a, 0, (intptr_t)a.argument.data, in_a);
        mark(&b, 0, (intptr_t)b.argument.data, in_b);
        hl_span span;
        hl_view_span(&a.param, &a.argument, &span);
        for (int64_t at = (intptr_t)a.argument.data + span.begin; at < (intptr_t)a.argument.data + span.end; at++)
            shared |= in_a[at] && in_b[at];
        if (hl_views_overlap(&a.param, &a.argument, &b.param, &b.argument) != (shared ? HL_OVERLAPS : HL_DISJOINT))
            ck_abort_msg("trial %d: the views do%s overlap", trial, shared ? "" : " not");
        if (hl_view_overlaps_itself(&a.param, &a.argument) != (repeats ? HL_OVERLAPS : HL_DISJOINT))
            ck_abort_msg("trial %d: the view does%s overlap itself", trial, repeats ? "" : " not");
        overlaps += shared;
        self_overlaps += repeats;
    }
    ck_assert_msg(overlaps > TRIALS / 5 && overlaps < TRIALS * 4 / 5, "%d overlaps are too one-sided", overlaps);
    ck_assert_int_gt(self_overlaps, TRIALS / 20);
}
END_TEST

static hl_overlap overlap_of(uint32_t rank, hl_argument a, hl_argument b) {
    haul_param_info param = {.type = HAUL_F16, .rank = rank};
    return hl_views_overlap(&param, &a, &param, &b);
}

#define ELEMENT(index) ((void *)(0x1000 + 2 * (intptr_t)(index)))

START_TEST(slices_of_large_arrays_are_decided) {
    /* Q and K of one packed [batch, token, 3, head, channel] array. */
    hl_argument q = {.data = ELEMENT(0), .shape = {64, 131072, 32, 128}, .strides = {131072LL * 12288, 12288, 128, 1}}, k = q;
    k.data = ELEMENT(4096);
    ck_assert_int_eq(overlap_of(4, q, k), HL_DISJOINT);
    k.data = ELEMENT(4095);
    ck_assert_int_eq(overlap_of(4, q, k), HL_OVERLAPS);

    /* Every sixth element and every tenth, from an odd start. */
    hl_argument sixth = {.data = ELEMENT(0), .shape = {1 << 30}, .strides = {6}};
    hl_argument tenth = {.data = ELEMENT(1), .shape = {1 << 30}, .strides = {10}};
    ck_assert_int_eq(overlap_of(1, sixth, tenth), HL_DISJOINT);

    /* The left half of a matrix, and the transpose of every third row of its right half. */
    hl_argument left = {.data = ELEMENT(0), .shape = {3000000, 500}, .strides = {1000, 1}};
    hl_argument right = {.data = ELEMENT(500), .shape = {500, 1000000}, .strides = {1, 3000}};
    ck_assert_int_eq(overlap_of(2, left, right), HL_DISJOINT);
}
END_TEST

START_TEST(the_search_gives_up_on_irregular_strides) {
    hl_argument a = {.data = ELEMENT(0), .shape = {40, 40, 40}, .strides = {1000000000039, 1100000000003, 1200000000053}};
    hl_argument b = {.data = ELEMENT(12345), .shape = {40, 40, 40}, .strides = {1050000000017, 1150000000099, 1250000000021}};
    ck_assert_int_eq(overlap_of(3, a, b), HL_MAY_OVERLAP);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, small_views_agree_with_marking_every_byte);
    tcase_add_test(tests, slices_of_large_arrays_are_decided);
    tcase_add_test(tests, the_search_gives_up_on_irregular_strides);
}
