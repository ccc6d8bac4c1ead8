/* Damaged files of each binary kind that haul reads: saved programs, cache entries, tuning records and .npy. */
#include "codegen/wire.h"
#include "kernels.h"
#include "support/fuzz.h"
#include "tune/fixture.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

enum { MOST_CHANGES = 4, CHECKSUM_BYTES = 8 };

/* A damaged copy, to be freed, whose size it stores. */
static char *damaged(uint64_t round, const char *original, size_t *size) {
    static const char telling[] = "\0\x01\x7f\x80\xff\n\t'(),-09<>|";
    uint64_t state = fuzz_seed() + round;
    char *bytes = malloc(*size);
    memcpy(bytes, original, *size);
    for (uint32_t changes = 1 + random_below(&state, MOST_CHANGES); changes && *size; changes--) {
        size_t at = random_below(&state, *size), other = random_below(&state, *size), length = random_below(&state, 9);
        uint32_t kind = random_below(&state, 16);
        if (at + length > *size || other + length > *size) length = 0;
        if (kind == 0) *size = at;
        else if (kind < 4) memmove(bytes + at, bytes + other, length);
        else if (kind < 7) memset(bytes + at, RANDOM_OF(&state, telling), length);
        else if (kind < 11) bytes[at] = RANDOM_OF(&state, telling);
        else bytes[at] = (char)(bytes[at] ^ 1 << random_below(&state, 8));
    }
    return bytes;
}

/* The checksum is made right again, so that the damage reaches the reader. */
START_TEST(saved_programs) {
    ref_problem problem = ref_problem_small(_i ? &ref_transpose : &ref_gemm);
    haul_program *program = NULL;
    size_t whole = 0;
    ASSERT_OK(ref_compile(&problem, _i ? "gfx942" : "sm_90", NULL, &program, &diag));
    const char *saved = output_of(program, HAUL_OUTPUT_SAVED, &whole), *code = memmem(saved, whole, "Code", 4), *data = NULL;
    uint64_t refused = 0, rounds = fuzz_rounds(3000);
    for (uint64_t round = 0; round < rounds; round++) {
        size_t size = round % 8 ? (size_t)(code - saved) : whole;
        char *bytes = malloc(whole), *part = damaged(round, saved, &size);
        memcpy(memcpy(bytes, saved, whole), part, size);
        uint64_t checksum = hl_checksum(bytes, whole - CHECKSUM_BYTES);
        memcpy(bytes + whole - CHECKSUM_BYTES, &checksum, CHECKSUM_BYTES);
        haul_program *opened = NULL;
        haul_status status = haul_program_open(bytes, whole, &opened, NULL);
        ck_assert_msg(status == HAUL_OK || status == HAUL_ERROR_ARGUMENT || status == HAUL_ERROR_UNSUPPORTED, "round %lu: %s",
                      (unsigned long)round, haul_status_name(status));
        if (opened) ASSERT_OK(haul_program_output(opened, HAUL_OUTPUT_REPORT, &data, NULL, &diag));
        refused += !opened;
        haul_program_destroy(opened);
        free(part);
        free(bytes);
    }
    ck_assert(rounds < 100 || (refused > 0 && refused < rounds));
    haul_program_destroy(program);
}
END_TEST

/* Calls `use` once to make the one file that matches, and then after each damage to it. */
static void fuzz_file(const char *pattern, uint64_t rounds, void (*use)(void)) {
    glob_t found;
    size_t whole = 0;
    use();
    ck_assert(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    char *original = read_file(found.gl_pathv[0], &whole);
    for (uint64_t round = 0; round < rounds; round++) {
        size_t size = whole;
        char *bytes = damaged(round, original, &size);
        write_file(found.gl_pathv[0], bytes, size);
        use();
        free(bytes);
    }
    free(original);
    globfree(&found);
}

static void compile_cached(void) {
    static uint64_t first;
    ref_problem problem = ref_problem_small(&ref_stream);
    haul_compile_options options = {.size = sizeof options};
    haul_program *program = NULL;
    size_t size = 0;
    ASSERT_OK(haul_cache_create(NULL, &options.cache, &diag));
    ASSERT_OK(ref_compile(&problem, "sm_80", &options, &program, &diag));
    const char *saved = output_of(program, HAUL_OUTPUT_SAVED, &size);
    if (!first) first = hl_checksum(saved, size);
    ck_assert_uint_eq(hl_checksum(saved, size), first);
    haul_program_destroy(program);
    haul_cache_destroy(options.cache);
}

START_TEST(cache_entries) { fuzz_file("cache/????????????????*", fuzz_rounds(3000) / 6, compile_cached); }
END_TEST

static void recall(void) {
    haul_device *device = open_device("cpu:sm_80");
    haul_tuner *tuner = bare_tuner(device, (haul_tune_options){0});
    haul_trial *trial = NULL;
    haul_tuner_add_param(tuner, "threads", VALUES(32, 64, 128));
    haul_status status;
    while ((status = haul_tuner_ask(tuner, &trial, NULL)) == HAUL_OK && trial)
        ASSERT_OK(haul_tuner_tell(tuner, trial, (double)haul_trial_value(trial, "threads"), NULL, &diag));
    /* Damage to the first line may make it that of a later format. */
    if (status != HAUL_ERROR_UNSUPPORTED) ck_assert(best_of(tuner)->ms == 32);
    haul_tuner_destroy(tuner);
    haul_device_destroy(device);
}

START_TEST(tuning_records) { fuzz_file("records/*", fuzz_rounds(3000) / 2, recall); }
END_TEST

static void read_npy(void) {
    static bool is_written;
    if (!is_written) write_npy("x.npy", "<f4", "(2, 3)", (float[6]){1, 2, 3, 4, 5, 6}, sizeof(float[6]));
    is_written = true;
    shell(0, "haul run k.haul --device cpu --in x=x.npy 2> err; case $? in 0) ;; 2) grep -q 'haul: error' err ;; *) cat err >&2; "
             "exit 1 ;; esac");
}

START_TEST(npy_files) {
    write_text("k.haul", "haul 1; kernel k(x: read f32[?, ?]) { grid(0) }");
    fuzz_file("x.npy", fuzz_rounds(3000) / 20, read_npy);
}
END_TEST

void add_tests(TCase *tests) {
    prepare_for_tuning(tests);
    tcase_add_loop_test(tests, saved_programs, 0, 2);
    tcase_add_test(tests, cache_entries);
    tcase_add_test(tests, tuning_records);
    tcase_add_test(tests, npy_files);
}
