/* Scheduling hints, intrinsics and assembly. */
#include "conformance/cases.h"

#include <math.h>

enum { EVERY_EFFECT = HAUL_EFFECT_READS | HAUL_EFFECT_WRITES | HAUL_EFFECT_CONVERGENT | HAUL_EFFECT_VOLATILE };

void scheduling_hints(trial *t, haul_builder *b) {
    enum { EVERY_KIND = 2 * HAUL_SCHED_TRANSCENDENTAL - 1 };
    set_shape(t, 64, 1);
    array *xs = input(t, HAUL_U32, t->items);
    haul_value *shared = haul_shared_1d(b, "shared", HAUL_U32, t->threads);
    haul_set_priority(b, 3);
    haul_value *x = load_item(t, xs, 1);
    haul_sched_barrier(b, HAUL_SCHED_NONE);
    haul_store(b, AT(shared, t->thread), MUL(x, INT(3)));
    haul_sched_barrier(b, EVERY_KIND);
    haul_barrier(b);
    haul_value *other = LOAD(shared, haul_xor(b, t->thread, INT(1)));
    haul_sched_group(b, HAUL_SCHED_LDS_READ, 1, 0);
    haul_sched_group(b, EVERY_KIND, 2, 0);
    haul_set_priority(b, 0);
    EXPECT(ADD(other, x), 3 * element(xs, i ^ 1) + element(xs, i));
}

static uint32_t word_at(const array *a, int64_t index) { return (uint32_t)a->before[index]; }
static uint64_t pair_at(const array *high, const array *low, int64_t index) {
    return high->before[index] << 32 | low->before[index];
}

static void check_approximation(trial *t, const char *name, const array *xs, double (*reference)(double)) {
    array *result = record(t, haul_intrinsic(t->b, name, HAUL_F32, VALUES(load_item(t, xs, 1)), 0), name);
    for (int64_t i = 0; i < xs->count; i++) expect_near(t, result, i, reference((double)element(xs, i)), 4);
}

static double reciprocal(double x) { return 1 / x; }

#define CALL(name, type, ...) haul_intrinsic(b, name, type, VALUES(__VA_ARGS__), 0)

static void check_nvidia_intrinsics(trial *t, haul_builder *b, const array *xs, const array *ys, const array *reals) {
    haul_value *x = load_item(t, xs, 1), *y = load_item(t, ys, 1);
    check_approximation(t, "llvm.nvvm.ex2.approx.ftz.f32", reals, exp2);
    check_approximation(t, "llvm.nvvm.lg2.approx.ftz.f", reals, log2);
    check_approximation(t, "llvm.nvvm.rcp.approx.ftz.f", reals, reciprocal);
    EXPECT(CALL("llvm.nvvm.prmt", HAUL_U32, x, y, INT(0x5432)), (uint32_t)(pair_at(ys, xs, i) >> 16));
    EXPECT(CALL("llvm.nvvm.mul24.ui", HAUL_U32, x, y), (word_at(xs, i) & 0xffffff) * (word_at(ys, i) & 0xffffff));
    CALL("llvm.nvvm.nanosleep", HAUL_VOID, INT(10));
    if (is_nvidia(t, 80)) EXPECT(CALL("llvm.nvvm.redux.sync.add", HAUL_I32, t->thread, INT(-1)), i / 32 * 32 * 32 + 31 * 32 / 2);
}

static void check_amd_intrinsics(trial *t, haul_builder *b, const array *xs, const array *ys, const array *reals) {
    haul_value *x = load_item(t, xs, 1), *y = load_item(t, ys, 1);
    check_approximation(t, "llvm.amdgcn.exp2.f32", reals, exp2);
    check_approximation(t, "llvm.amdgcn.log.f32", reals, log2);
    check_approximation(t, "llvm.amdgcn.rcp.f32", reals, reciprocal);
    EXPECT(CALL("llvm.amdgcn.perm", HAUL_U32, x, y, INT(0x05040302)), (uint32_t)(pair_at(xs, ys, i) >> 16));
    EXPECT(CALL("llvm.amdgcn.ubfe.i32", HAUL_U32, x, t->thread, INT(5)), word_at(xs, i) >> i % 32 & 31);
    CALL("llvm.amdgcn.s.sleep", HAUL_VOID, INT(1));
}

/* The load after it must see what it wrote. */
static void check_intrinsic_with_effects(trial *t, haul_builder *b) {
    array *bytes = output(t, HAUL_U8, t->items);
    haul_value *place = AT(bytes->view, t->item), *seven = haul_int(b, HAUL_U8, 7);
    EXPECT(haul_load(b, place), element(bytes, i));
    HAUL_IF (b, haul_on_cpu(b)) {
        haul_store(b, place, seven);
        haul_else(b);
        haul_intrinsic(b, "llvm.memset.p1.i32", HAUL_VOID, VALUES(place, seven, INT(1), haul_bool(b, 0)),
                       HAUL_INTRINSIC_UNCHECKED | EVERY_EFFECT);
    }
    EXPECT(haul_load(b, place), 7);
    EXPECT_ALL(bytes, 7);
}

/* Every intrinsic of haul's table that the chip has, and two from outside it. */
void intrinsics(trial *t, haul_builder *b) {
    set_shape(t, 64, 1);
    array *xs = input(t, HAUL_U32, t->items), *ys = input(t, HAUL_U32, t->items), *reals = input(t, HAUL_F32, t->items);
    SET_ALL(reals, 2.25L + (number)i / 3);
    haul_value *x = load_item(t, xs, 1), *y = load_item(t, ys, 1), *real = load_item(t, reals, 1);
    EXPECT(CALL("llvm.bswap.i32", HAUL_U32, x), __builtin_bswap32(word_at(xs, i)));
    EXPECT(CALL("llvm.copysign.f32", HAUL_F32, real, haul_bitcast(b, HAUL_F32, x)),
           (word_at(xs, i) >> 31 ? -1 : 1) * element(reals, i));
    EXPECT(CALL("llvm.fshl.i32", HAUL_U32, x, y, t->thread), pair_at(xs, ys, i) << i % 32 >> 32);
    EXPECT(CALL("llvm.fshr.i32", HAUL_U32, x, y, t->thread), (uint32_t)(pair_at(xs, ys, i) >> i % 32));
    EXPECT(CALL("llvm.uadd.sat.i32", HAUL_U32, x, y), saturated(HAUL_U32, element(xs, i) + element(ys, i)));
    EXPECT(CALL("llvm.sadd.sat.i32", HAUL_I32, x, y),
           saturated(HAUL_I32, number_of(HAUL_I32, xs->before[i]) + number_of(HAUL_I32, ys->before[i])));
    EXPECT(haul_intrinsic(b, "llvm.usub.sat.i32", HAUL_U32, VALUES(x, y), HAUL_INTRINSIC_UNCHECKED),
           saturated(HAUL_U32, element(xs, i) - element(ys, i)));
    check_intrinsic_with_effects(t, b);
    (is_nvidia(t, 0) ? check_nvidia_intrinsics : check_amd_intrinsics)(t, b, xs, ys, reals);
}

/* A pure piece with two outputs and a constant, and one that synchronises, before a branch that it must not be copied into. */
void assembly(trial *t, haul_builder *b) {
    bool nvidia = is_nvidia(t, 0);
    set_shape(t, 32, 1);
    array *xs = input(t, HAUL_U32, t->items);
    haul_type pair = haul_type_vector(HAUL_U32, 2);
    haul_value *x = load_item(t, xs, 1), *shared = haul_shared_1d(b, "shared", HAUL_U32, t->threads);
    haul_var *result = haul_var_create(b, "result", haul_int(b, pair, 0));
    haul_store(b, AT(shared, t->thread), x);
    HAUL_IF (b, haul_on_cpu(b)) {
        haul_set(b, result, haul_pack(b, VALUES(haul_not(b, x), haul_xor(b, x, INT(21)))));
        haul_warp_barrier(b);
        haul_else(b);
        haul_set(b, result,
                 haul_asm(b, nvidia ? "not.b32 $0, $2; xor.b32 $1, $2, $3;" : "v_not_b32 $0, $2\nv_xor_b32 $1, $3, $2",
                          nvidia ? "=&r,=r,r,n" : "=&v,=v,v,n", pair, VALUES(x, INT(21)), 0));
        haul_asm(b, nvidia ? "bar.warp.sync -1;" : "s_nop 0", "", HAUL_VOID, NULL, 0, EVERY_EFFECT);
    }
    HAUL_IF (b, LT(t->thread, INT(10))) haul_set(b, result, ADD(GET(result), LOAD(shared, ADD(t->thread, INT(20)))));
    EXPECT(GET(result), (i % 2 ? word_at(xs, i / 2) ^ 21 : ~word_at(xs, i / 2)) + (i / 2 < 10 ? word_at(xs, i / 2 + 20) : 0));
}

/* One warpgroup waits for the registers that the other gives up. Chips that cannot move them ignore it. */
void register_handover(trial *t, haul_builder *b) {
    set_shape(t, 256, 1);
    haul_set_launch_bounds(b, 1, 64);
    array *xs = input(t, HAUL_U32, t->items);
    haul_value *x = load_item(t, xs, 1);
    HAUL_IF (b, LT(t->thread, INT(128))) {
        haul_set_registers(b, 88);
        haul_else(b);
        haul_set_registers(b, 40);
    }
    EXPECT(MUL(x, INT(3)), 3 * element(xs, i));
}
