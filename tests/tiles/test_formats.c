/* dot in every number format: by the chip's own instruction, widened, or by FMAs; with scales; and from pairs. */
#include "tiles/source.h"

#include "base/type.h"
#include "support/toolchain.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 48, COLUMNS = 48, MOST_DEPTH = 4096 };
/* How an operand comes: lying the other way, and as a tile that the threads have computed. */
enum { LEFT_TURNED = 1, RIGHT_TURNED = 2, LEFT_COMPUTED = 4, RIGHT_COMPUTED = 8 };
enum { WITHOUT_SUMS = 16 }; /* for a product of one trip */

typedef struct product {
    haul_type left, right, sums;
    uint32_t forms;
    int tile_m, tile_n, tile_k, depth;
    const char *flags;
    haul_type scales; /* or none */
    int groups[2];    /* of each side in a trip; 0 for no scales */
} product;

static void put(haul_type type, void *array, int64_t index, double value) {
    uint64_t bits = hl_is_real(type) ? haul_float_to_bits(type, value) : (uint64_t)(int64_t)value;
    memcpy((char *)array + index * haul_type_size(type), &bits, haul_type_size(type));
}

static double get(haul_type type, const void *array, int64_t index) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * haul_type_size(type), haul_type_size(type));
    return hl_is_real(type) ? haul_float_from_bits(type, bits) : (double)hl_wrap(type, bits);
}

typedef double entries(const product *p, int side, int line, int k);

/* Sums of these are exact in every format, and integers take their whole range. */
static double small_entry(const product *p, int side, int line, int k) {
    haul_type type = side ? p->right : p->left;
    int hash = (line * (3 + 2 * side) + k * k + k / 3 + line * k) % 251;
    if (type == HAUL_F8E8M0) return ldexp(1, hash % 4);
    if (hl_is_real(type)) return hash % 9 - 4;
    return hl_is_signed(type) ? hash - 128 : hash + 5;
}

static double scale_of(int side, int line, int group) { return ldexp(1, (line * (1 + side) + group * (2 + side)) % 5 - 2); }

static const char *source_for(const product *p) {
    char operands[2][128], scales[2][128] = {", 1", ", 1"};
    for (int side = 0; side < 2; side++) {
        bool is_turned = p->forms >> side & 1, is_computed = p->forms >> (2 + side) & 1, runs_along_k = is_turned == side;
        int lines = side ? p->tile_n : p->tile_m;
        snprintf(operands[side], sizeof operands[0], "%s(%s(%sread_tile(%c[%s], %d, %d))%s)", is_turned ? "transpose" : "",
                 is_computed ? "select" : "", is_computed ? "block_id(0) > 0, 0, " : "", "ab"[side],
                 runs_along_k ? "0, k" : "k, 0", runs_along_k ? lines : p->tile_k, runs_along_k ? p->tile_k : lines,
                 is_turned ? ", 0, 1" : "");
        if (p->groups[side])
            snprintf(scales[side], sizeof scales[0], ", %s(read_tile(%c[0, k / %d], %d, %d)%s)", side ? "transpose" : "",
                     "st"[side], p->tile_k / p->groups[side], lines, p->groups[side], side ? ", 0, 1" : "");
    }
    const char *scale = haul_type_name(p->scales ? p->scales : HAUL_F32), *sums = haul_type_name(p->sums);
    return source_of("kernel k(a: read %s[?, ?*16] rows_aligned(16), b: read %s[?, ?*16] rows_aligned(16), s: read %s[?, ?],\n"
                     "t: read %s[?, ?], c: write %s[?, ?]) { block 128; grid(1); var sums = full(convert(%s, 0), %d, %d)\n"
                     "for k in 0..%d step %d { pipeline(2, specialize)\n"
                     "sums = dot%s(%s, %s%s%s%s%s) }\n"
                     "store_tile(c[0, 0], sums) }",
                     haul_type_name(p->left), haul_type_name(p->right), scale, scale, sums, sums, p->tile_m, p->tile_n, p->depth,
                     p->tile_k, p->scales ? "_scaled" : "", operands[0], operands[1], p->scales ? scales[0] : "",
                     p->scales ? scales[1] : "", p->forms & WITHOUT_SUMS ? "" : ", sums", p->flags ? p->flags : "");
}

/* Returns the greatest error, as a part of the result's size. NaN must be where it is expected. */
static double error_of(int device, const product *p, entries *entry) {
    const char *source = source_for(p);
    test_run run = start_source(device, source);
    if (is_beyond_simulator(run.program)) return end_run(&run), 0;
    int lines[] = {(int)hl_min(p->tile_m, ROWS), (int)hl_min(p->tile_n, COLUMNS)};
    void *arrays[2], *scales[2], *c = malloc(sizeof(double) * ROWS * COLUMNS);
    double *values[2];
    for (int side = 0; side < 2; side++) {
        haul_type type = side ? p->right : p->left, of_scales = p->scales ? p->scales : HAUL_F32;
        bool runs_along_k = (int)(p->forms >> side & 1) == side;
        int padded = (int)hl_round_up(lines[side], 16), each = p->tile_k / (int)hl_max(p->groups[side], 1),
            groups = (p->depth + each - 1) / each;
        arrays[side] = aligned_alloc(16, sizeof(double) * (size_t)(padded * p->depth));
        scales[side] = malloc(sizeof(double) * (size_t)(padded * groups));
        values[side] = malloc(sizeof(double) * (size_t)(padded * p->depth));
        for (int i = 0; i < padded * p->depth; i++) {
            int line = i / p->depth, k = i % p->depth, at = runs_along_k ? i : k * padded + line;
            put(type, arrays[side], at, entry(p, side, line, k));
            put(of_scales, scales[side], line * groups + k / each, scale_of(side, line, k / each));
            values[side][i] = get(type, arrays[side], at) * (p->groups[side] ? scale_of(side, line, k / each) : 1);
        }
        run_set_2d(&run, side ? "b" : "a", type, arrays[side], runs_along_k ? padded : p->depth,
                   runs_along_k ? p->depth : padded);
        run_set_2d(&run, side ? "t" : "s", of_scales, scales[side], padded, groups);
    }
    run_set_2d(&run, "c", p->sums, memset(c, 0x55, sizeof(double) * ROWS * COLUMNS), lines[0], lines[1]);
    launch_source(&run, source, "a product");
    double worst = 0;
    for (int i = 0; i < lines[0] * lines[1]; i++) {
        double expected = 0, got = get(p->sums, c, i);
        for (int k = 0; k < p->depth; k++)
            expected += values[0][i / lines[1] * p->depth + k] * values[1][i % lines[1] * p->depth + k];
        if (got != expected && !(isnan(got) && isnan(expected)))
            worst = fmax(worst,
                         isfinite(got) && isfinite(expected) ? fabs(got - expected) / fmax(fabs(expected), 0x1p-60) : INFINITY);
    }
    end_run(&run);
    for (int side = 0; side < 2; side++) free(arrays[side]), free(scales[side]), free(values[side]);
    free(c);
    return worst;
}

static void assert_exact(int device, const product *p, entries *entry) {
    double error = error_of(device, p, entry);
    ck_assert_msg(error == 0, "on %s the error is %g in\n%s", test_device_id(device), error, source_for(p));
}

#define TYPES(left, right, sums) HAUL_##left, HAUL_##right, HAUL_##sums

START_TEST(every_type_is_exact) {
    static const haul_type types[][3] = {{TYPES(F16, F16, F32)},
                                         {TYPES(BF16, BF16, F32)},
                                         {TYPES(F32, F32, F32)},
                                         {TYPES(F64, F64, F64)},
                                         {TYPES(F8E4M3, F8E4M3, F32)},
                                         {TYPES(F8E4M3, F8E5M2, F32)},
                                         {TYPES(F8E5M2, F8E4M3, F32)},
                                         {TYPES(F8E4M3FNUZ, F8E5M2FNUZ, F32)},
                                         {TYPES(F8E5M2FNUZ, F8E4M3, F32)},
                                         {TYPES(F8E8M0, F8E4M3, F32)},
                                         {TYPES(I8, I8, I32)},
                                         {TYPES(U8, I8, I32)},
                                         {TYPES(I8, U8, I32)},
                                         {TYPES(U8, U8, I32)},
                                         {TYPES(I16, I16, I32)},
                                         {TYPES(U64, U64, U64)}};
    for (int i = 0; i < COUNT_OF(types); i++) {
        int tile_k = haul_type_size(types[i][0]) == 1 ? 32 : 16;
        assert_exact(_i, &(product){types[i][0], types[i][1], types[i][2], RIGHT_TURNED, 64, 16, tile_k, .depth = 80},
                     small_entry);
    }
}
END_TEST

START_TEST(operands_may_lie_either_way_or_be_computed) {
    static const product products[] = {
        {TYPES(I8, I8, I32), 0, 64, 64, 64, .depth = 144},
        {TYPES(I8, I8, I32), LEFT_TURNED | RIGHT_COMPUTED, 64, 32, 32, .depth = 48},
        {TYPES(F8E4M3, F8E5M2, F32), LEFT_TURNED, 64, 64, 64, .depth = 80},
        {TYPES(F8E5M2, F8E5M2, F32), LEFT_COMPUTED | RIGHT_TURNED, 64, 16, 256, .depth = 272},
        {TYPES(F8E4M3FNUZ, F8E4M3FNUZ, F32), LEFT_COMPUTED, 64, 64, 16, .depth = 32},
        {TYPES(F32, F32, F32), 0, 64, 64, 8, 32, .flags = ", flags=tf32"},
        {TYPES(F32, F32, F32), LEFT_COMPUTED | RIGHT_TURNED, 64, 16, 16, 32, .flags = ", flags=tf32"},
        {TYPES(F32, F32, F32), LEFT_TURNED | LEFT_COMPUTED, 64, 64, 4, .depth = 16},
        {TYPES(F64, F64, F64), LEFT_TURNED, 32, 64, 8, .depth = 16},
        {TYPES(F64, F64, F64), LEFT_COMPUTED | RIGHT_COMPUTED, 7, 9, 5, .depth = 16},
        {TYPES(U8, I8, I32), 0, 1, 40, 24, .depth = 48},
    };
    for (int i = 0; i < COUNT_OF(products); i++) assert_exact(_i, &products[i], small_entry);
}
END_TEST

START_TEST(scales_count_for_their_groups) {
    static const product products[] = {
        {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED, 64, 64, 128, 256, NULL, HAUL_F8E8M0, {4, 4}},
        {TYPES(F8E4M3, F8E5M2, F32), RIGHT_TURNED | LEFT_COMPUTED, 16, 48, 96, 192, NULL, HAUL_F8E8M0, {3, 3}},
        {TYPES(F8E5M2, F8E4M3, F32), 0, 64, 32, 64, 128, NULL, HAUL_F8E8M0, {0, 2}},
        {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED, 64, 16, 256, 512, NULL, HAUL_F32, {2, 1}},
        {TYPES(F16, F16, F32), LEFT_COMPUTED | RIGHT_COMPUTED, 64, 16, 32, 64, NULL, HAUL_F16, {2, 0}},
        {TYPES(F64, F64, F64), 0, 16, 16, 8, 16, NULL, HAUL_F32, {4, 2}},
    };
    for (int i = 0; i < COUNT_OF(products); i++) assert_exact(_i, &products[i], small_entry);
    assert_exact(_i, &(product){TYPES(I8, I8, F32), RIGHT_TURNED, 64, 16, 32, 32, NULL, HAUL_BF16, {1, 1}}, small_entry);
}
END_TEST

/* Every pair of these meets, in a warp that has some that are extreme and in one that has none. */
static double far_scale(haul_type type, int side, int line) {
    static const int exponents[] = {0, 64, -75, 127, -127, 105, -110, 3, -64, 70, -20};
    double size = ldexp(1, exponents[line < 16 || side ? line % COUNT_OF(exponents) : line % 2] * (type == HAUL_F64 ? 8 : 1));
    return type == HAUL_F8E8M0 || line % 3 ? size : line == 12 ? 0 : -size;
}

/* Parts are the least that 8-bit floats can make, about the largest, 0, and between. */
static double far_entry(int line) { return (double[]){0x1p-9, 448, 0, 1.5}[line % 4]; }

static void assert_far_scales(int device, haul_type type, haul_type of_scales, int rows_of_scales, int columns_of_scales) {
    enum { SIDE = 64, DEPTH = 32 };
    haul_type sums = type == HAUL_F64 ? type : HAUL_F32;
    const char *name = haul_type_name(type), *scale = haul_type_name(of_scales);
    const char *source = source_of(
        "kernel k(a: read %s[64, 32] align(16), s: read %s[64, 1], t: read %s[1, 64], c: write %s[64, 64]) { block 128; grid(1)\n"
        "let both = read_tile(a[0, 0], 64, 32); store_tile(c[0, 0], dot_scaled(both, transpose(read_tile(a[0, 0], 64, 32), 0, "
        "1),\n"
        "read_tile(s[0, 0], %d, 1), read_tile(t[0, 0], 1, %d))) }",
        name, scale, scale, haul_type_name(sums), rows_of_scales, columns_of_scales);
    test_run run = start_source(device, source);
    static _Alignas(16) double a[SIDE * DEPTH], scales[2][SIDE], c[SIDE * SIDE];
    int counts[] = {rows_of_scales, columns_of_scales};
    for (int i = 0; i < SIDE * DEPTH; i++) put(type, a, i, far_entry(i / DEPTH));
    for (int first = 0; first < (counts[0] == 1 || counts[1] == 1 ? 5 : 1) && !is_beyond_simulator(run.program); first++) {
        for (int side = 0; side < 2; side++)
            for (int i = 0; i < SIDE; i++)
                put(of_scales, scales[side], i, far_scale(of_scales, side, counts[side] > 1 ? i : first));
        if (first) end_run(&run), run = start_source(device, source);
        run_set_2d(&run, "a", type, a, SIDE, DEPTH);
        run_set_2d(&run, "s", of_scales, scales[0], SIDE, 1);
        run_set_2d(&run, "t", of_scales, scales[1], 1, SIDE);
        run_set_2d(&run, "c", sums, c, SIDE, SIDE);
        launch_source(&run, source, "a product");
        for (int i = 0; i < SIDE * SIDE; i++) {
            int left = 0, right = 0;
            double part = DEPTH * far_entry(i / SIDE) * far_entry(i % SIDE) * frexp(get(of_scales, scales[0], i / SIDE), &left) *
                          frexp(get(of_scales, scales[1], i % SIDE), &right);
            double expected = ldexp(part, left + right), got = get(sums, c, i);
            if (got != (sums == HAUL_F64 ? expected : (float)expected))
                ck_abort_msg("on %s c[%d, %d] is %a, not %a, in\n%s", test_device_id(device), i / SIDE, i % SIDE, got, expected,
                             source);
        }
    }
    end_run(&run);
}

START_TEST(a_product_of_scales_may_pass_the_range_of_the_sums) {
    assert_far_scales(_i, HAUL_F8E4M3, HAUL_F8E8M0, 64, 64);
    assert_far_scales(_i, HAUL_F8E4M3, HAUL_F32, 64, 64);
    assert_far_scales(_i, HAUL_F8E4M3, HAUL_F32, _i % 2 ? 64 : 1, _i % 2 ? 1 : 64);
    assert_far_scales(_i, _i % 2 ? HAUL_BF16 : HAUL_F64, _i % 2 ? HAUL_BF16 : HAUL_F64, 64, 64);
}
END_TEST

START_TEST(a_deep_product_needs_no_sums_to_start_from) {
    static const product products[] = {
        {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED | WITHOUT_SUMS, 64, 16, 256, .depth = 256},
        {TYPES(F8E4M3, F8E5M2, F32), RIGHT_TURNED | WITHOUT_SUMS, 64, 16, 384, .depth = 384},
        {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED | WITHOUT_SUMS, 64, 16, 384, 384, NULL, HAUL_F32, {0, 0}},
        {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED | WITHOUT_SUMS, 64, 16, 384, 384, NULL, HAUL_F32, {3, 1}},
    };
    for (int i = 0; i < COUNT_OF(products); i++) assert_exact(_i, &products[i], small_entry);
}
END_TEST

/* Row i of the left operand holds the bytes from 16 i up, and column j of the right picks one of them. */
static double every_byte(const product *p, int side, int line, int k) {
    if (side) return k == line;
    return k == line % 16 || (line < 16 && k < 16)
               ? haul_float_from_bits(p->left, (uint64_t)(line % 16 * 16 + k) ^ (line >= 16 ? 0x0f : 0))
               : 0;
}

/* The greatest, the least, -0 and the NaNs mean the same on every chip. */
START_TEST(every_8_bit_float_keeps_its_value) {
    for (haul_type type = HAUL_F8E4M3; type <= HAUL_F8E5M2FNUZ; type++)
        assert_exact(_i, &(product){type, type, HAUL_F32, RIGHT_TURNED, 64, 16, 32, .depth = 32}, every_byte);
}
END_TEST

static double positive_entry(const product *p, int side, int line, int k) {
    (void)p;
    return 1 + (line + k * (1 + 2 * side) + k / 7) % 8 / 8.0;
}

START_TEST(the_error_of_8_bit_sums_does_not_grow) {
    product p = {TYPES(F8E4M3, F8E4M3, F32), RIGHT_TURNED, 64, 8, 256, .depth = MOST_DEPTH};
    ck_assert_double_le(error_of(_i, &p, positive_entry), 0x1p-11);
    p.flags = ", flags=fast_sums";
    const char *chip = target_of_device(_i)->name;
    if (is_cpu(_i) && (strcmp(chip, "sm_89") == 0 || strcmp(chip, "sm_90") == 0))
        ck_assert_double_gt(error_of(_i, &p, positive_entry), 0x1p-9);
}
END_TEST

static double fine_entry(const product *p, int side, int line, int k) {
    (void)p;
    return side ? k == line : 1 + ldexp(1 + line + k, -20);
}

START_TEST(tf32_is_only_for_those_who_ask) {
    product p = {TYPES(F32, F32, F32), RIGHT_TURNED, 64, 16, 16, .depth = 16};
    assert_exact(_i, &p, fine_entry);
    p.flags = ", flags=tf32";
    double error = error_of(_i, &p, fine_entry);
    ck_assert_double_le(error, 0x1p-10);
    ck_assert_int_eq(error > 0, (target_of_device(_i)->matrix_units & HAUL_MATRIX_TF32) != 0);
}
END_TEST

START_TEST(tiles_of_pairs_come_apart_and_go_back) {
    enum { MOST = 16 * 64 };
    static const int shapes[][2] = {{16, 64}, {3, 5}, {1, 1}};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        int rows = shapes[i][0], pairs = shapes[i][1];
        const char *source =
            source_of("kernel k(x: read i4x2[%d, %d] align(16), y: write f16[?, ?], z: write u4x2[?, ?]) { block 64; grid(1)\n"
                      "let numbers = from_pairs(f16, read_tile(x[0, 0], %d, %d))\n"
                      "store_tile(y[0, 0], numbers); store_tile(z[0, 0], to_pairs(u4x2, numbers + 8)) }",
                      rows, pairs, rows, pairs);
        _Alignas(16) uint8_t x[MOST], z[MOST], flipped[MOST];
        uint16_t y[2 * MOST], expected[2 * MOST];
        for (int at = 0; at < MOST; at++) flipped[at] = (x[at] = (uint8_t)(at * 37 + at / 256)) ^ 0x88;
        for (int at = 0; at < 2 * MOST; at++) put(HAUL_F16, expected, at, (flipped[at / 2] >> at % 2 * 4 & 15) - 8);
        test_run run = start_source(_i, source);
        run_set_2d(&run, "x", HAUL_I4X2, x, rows, pairs);
        run_set_2d(&run, "y", HAUL_F16, y, rows, 2 * (int64_t)pairs);
        run_set_2d(&run, "z", HAUL_U4X2, z, rows, pairs);
        launch_source(&run, source, "pairs");
        assert_same_elements(&run, source, y, expected, 2 * (size_t)(rows * pairs), sizeof *y);
        assert_same_elements(&run, source, z, flipped, (size_t)rows * pairs, sizeof *z);
        end_run(&run);
    }
}
END_TEST

/* A chip uses its own instruction wherever haul_target says that it has one, and elsewhere the report says what it does. */
START_TEST(the_report_names_what_has_no_instruction) {
    static const struct {
        haul_matrix_units unit;
        product p;
    } cases[] = {{HAUL_MATRIX_F16, {TYPES(F16, F16, F32), .forms = 0}},
                 {HAUL_MATRIX_BF16, {TYPES(BF16, BF16, F32), .forms = 0}},
                 {HAUL_MATRIX_F8, {TYPES(F8E4M3, F8E5M2, F32), .forms = 0}},
                 {HAUL_MATRIX_F8_FNUZ, {TYPES(F8E4M3FNUZ, F8E4M3FNUZ, F32), .forms = 0}},
                 {HAUL_MATRIX_I8, {TYPES(I8, I8, I32), .forms = 0}},
                 {HAUL_MATRIX_F32, {TYPES(F32, F32, F32), .forms = 0}},
                 {HAUL_MATRIX_F32 | HAUL_MATRIX_TF32, {TYPES(F32, F32, F32), .flags = ", flags=tf32"}},
                 {HAUL_MATRIX_F64, {TYPES(F64, F64, F64), .forms = 0}},
                 {HAUL_MATRIX_F8, {TYPES(F8E4M3, F8E4M3, F32), .scales = HAUL_F8E8M0, .groups = {1, 1}}}};
    const haul_target *target = test_target_at(_i);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        product p = cases[i].p;
        p.tile_m = p.scales ? 128 : 64, p.tile_n = p.tile_k = p.depth = 32;
        haul_program *program = compile_source(source_for(&p), target->name);
        const char *report = output_of(program, HAUL_OUTPUT_REPORT, NULL), *code = output_of(program, HAUL_OUTPUT_ASM, NULL);
        bool has_it = target->matrix_units & cases[i].unit;
        ck_assert_msg(has_it == !strstr(report, "has no matrix instruction"), "%s\n%s", source_for(&p), report);
        if (has_it)
            ck_assert(strstr(code, target->matrix_units & HAUL_MATRIX_WARPGROUP && p.left != HAUL_F64 ? "wgmma.mma" : "mma") ||
                      strstr(code, "mfma"));
        if (p.scales)
            ck_assert_int_eq(strstr(code, "v_mfma_scale") || strstr(code, ".block_scale"),
                             (target->matrix_units & HAUL_MATRIX_SCALES) != 0);
        if (target->vendor == HAUL_VENDOR_NVIDIA && _i < PRINCIPAL_TARGETS && have_tool("ptxas")) assert_ptxas_accepts(code);
        haul_program_destroy(program);
    }
}
END_TEST

void add_tests(TCase *tests) {
    const TTest *on_devices[] = {every_type_is_exact,
                                 operands_may_lie_either_way_or_be_computed,
                                 scales_count_for_their_groups,
                                 a_product_of_scales_may_pass_the_range_of_the_sums,
                                 a_deep_product_needs_no_sums_to_start_from,
                                 every_8_bit_float_keeps_its_value,
                                 the_error_of_8_bit_sums_does_not_grow,
                                 tf32_is_only_for_those_who_ask,
                                 tiles_of_pairs_come_apart_and_go_back};
    for (int i = 0; i < COUNT_OF(on_devices); i++) add_on_devices(tests, on_devices[i], any_device);
    tcase_add_loop_test(tests, the_report_names_what_has_no_instruction, 0, test_target_count());
}
