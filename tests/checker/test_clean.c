/* Correct kernels must be clean. On AMD a masked copy is shared out across the wave and its edge goes through registers, so that
 * is where a thread's own bytes are most often touched by other lanes. */
#include "fixture.h"

#include <stdio.h>

static const char *const targets[] = {"sm_75", "sm_80", "gfx942", "gfx950", "gfx1030", "gfx1250"};
static const char *const types[] = {"u8", "u16", "u32", "u64"};
static const char *const masks[] = {"edge - run * t", "(t * 7 + edge) % (run + 3) - 1", "(t + edge) % 3 == 0"};

static const char refills[] = "haul 1\n"
                              "const dtype = %s\n"
                              "const run = %d\n"
                              "kernel k(x: read_write dtype[?] rows_aligned(16), edge: i32) {\n"
                              "    block 128; grid(1)\n"
                              "    shared tile: dtype[128 * run]\n"
                              "    let t = thread_id(0)\n"
                              "    for i in 0..run { x[run * t + i] = 5; tile[run * t + i] = 7 }\n"
                              "    barrier()\n"
                              "    for trip in 0..3 {\n"
                              "        tile[run * t + trip %% run] = 7\n"
                              "        let valid = %s\n"
                              "        wait(copy_async_masked(tile[run * t], x[run * t], valid, count=run, flags=%s))\n"
                              "        static for i in 0..run {\n"
                              "            let expected = select(%s, 5, %d)\n"
                              "            assert(\"it has landed\", convert(i32, tile[run * t + i]) == expected)\n"
                              "        }\n"
                              "    }\n"
                              "}";

START_TEST(a_thread_refills_its_own_run) {
    uint64_t state = (uint64_t)_i;
    for (int variant = 0; variant < 2 * COUNT_OF(masks); variant++) {
        int type = _i % COUNT_OF(types), bytes = (int[]){8, 16, 16, 32}[next_random(&state) % 4], mask = variant / 2;
        int run = bytes >> type > 16 ? 16 : bytes >> type;
        bool fills = variant % 2;
        char text[2048];
        snprintf(text, sizeof text, refills, types[type], run, masks[mask], fills ? "zero_fill" : "skip",
                 mask == 2 ? "valid" : "i < valid", fills ? 0 : 7);
        fixture f = fixture_create(text, targets[_i / COUNT_OF(types)], NULL);
        for (uint64_t seed = 0; seed < 6; seed++) {
            uint64_t edge = seed < 2 ? 1 + seed * 64 * run : next_random(&state) % (128 * run);
            haul_launch_set_int(f.run.launch, "edge", (int64_t)edge);
            haul_status status = fixture_launch(&f, (haul_check_options){.seed = seed});
            ck_assert_msg(status == HAUL_OK, "on %s with edge %d: %.1500s\n%s", targets[_i / COUNT_OF(types)], (int)edge,
                          haul_diag_text(f.diag), text);
        }
        fixture_destroy(&f);
    }
}
END_TEST

void add_tests(TCase *tests) { tcase_add_loop_test(tests, a_thread_refills_its_own_run, 0, COUNT_OF(targets) * COUNT_OF(types)); }
