/* Views of more than 4 GiB and 2^31 elements, through each way to memory. Only the few bytes that are used are ever touched. */
#include "device/harness.h"
#include "support/kernel_text.h"

#include <stdio.h>
#include <string.h>

enum { MOVED = 256 };
/* Rows of x are this far apart, so that the last one lies past 4 GiB. */
static const int64_t row_bytes = INT64_C(3) << 29, rows = 4;

/* Each moves MOVED bytes from the start of x's last row to the place after them. `flat` is x as one row. */
static const struct {
    const char *body;
    haul_engine needs;
} ways[] = {
    {"y[last, 4 * me] = load(x[last, 4 * me], 4)", 0},
    {"wait(copy_async(s[0, 4 * me], flat[at + 4 * me], 4)); y[last, 4 * me] = load(s[0, 4 * me], 4)", 0},
    {"load_tile(fix(s, 0, dim=0), flat[at]); store_tile(y[last, 0], fix(s, 0, dim=0))", 0},
    {"for row in 0..last + 1 { pipeline(3); load_tile(s, x[row - 1, 0]); if row == last { store_tile(y[last - 1, 0], s) } }", 0},
    {"gather_to_lds(s[0, 4 * warp_size() * warp_id()], flat[at + 4 * me], u32); y[last, 4 * me] = load(s[0, 4 * me], 4)",
     HAUL_ENGINE_LDS_DMA},
    {"gather_to_lds(s[0, 4 * warp_size() * warp_id()], slice(flat, at, 256, dim=0)[4 * me], u32, flags=buffer)\n"
     "y[last, 4 * me] = load(s[0, 4 * me], 4)",
     HAUL_ENGINE_LDS_DMA},
};

static test_run load_way(haul_device *device, const char *body, char *memory) {
    char text[1024];
    snprintf(text, sizeof text,
             "haul 1; kernel k(x: read u8[?, ?*16] rows_aligned(16), y: write u8[?, ?*16] rows_aligned(16), last: i32,\n"
             "flat: read u8[?*16] rows_aligned(16)) { block 64; grid(1); shared s: u8[2, 256]\n"
             "let me = thread_id(0); let at = assume_multiple(last * stride(x, 0), 16)\n%s }",
             body);
    haul_kernel *kernel = parsed_kernel(text);
    test_run run = run_create(device, kernel);
    haul_kernel_destroy(kernel);
    const int64_t shape[] = {rows, MOVED}, strides[] = {row_bytes, 1}, all = (rows - 1) * row_bytes + MOVED;
    haul_launch_set_view(run.launch, "x", HAUL_U8, memory, 2, shape, strides);
    haul_launch_set_view(run.launch, "y", HAUL_U8, memory + all, 2, shape, strides);
    haul_launch_set_view(run.launch, "flat", HAUL_U8, memory, 1, &all, NULL);
    haul_launch_set_int(run.launch, "last", rows - 1);
    return run;
}

START_TEST(the_far_end_is_reached) {
    haul_device *device = open_device(test_device_id(_i));
    const haul_target *target = target_run_by(device, 0);
    char *memory = NULL, got[MOVED];
    const int64_t far = (rows - 1) * row_bytes;
    ASSERT_OK(haul_memory_allocate(device, 2 * (size_t)(far + MOVED), (void **)&memory, &diag));
    for (int way = 0; way < COUNT_OF(ways); way++) {
        if (ways[way].needs & ~target->engines) continue;
        const char *sent = random_bytes(MOVED, (uint64_t)way);
        test_run run = load_way(device, ways[way].body, memory);
        ASSERT_OK(haul_memory_upload(device, memory + far, sent, MOVED, NULL, &diag));
        run_launch(&run);
        ASSERT_OK(haul_memory_download(device, got, memory + 2 * far + MOVED, MOVED, NULL, &diag));
        assert_same_elements(&run, ways[way].body, got, sent, MOVED, 1);
        run_destroy(&run);
    }
    if (target->engines & HAUL_ENGINE_LDS_DMA) {
        test_run run =
            load_way(device, "gather_to_lds(s[0, 4 * warp_size() * warp_id()], flat[at + 4 * me], u32, flags=buffer)", memory);
        ASSERT_FAILS(run_try_launch(&run, &diag), HAUL_ERROR_ARGUMENT, "to span less than 2 GiB");
        run_destroy(&run);
    }
    ASSERT_OK(haul_memory_free(device, memory, &diag));
    haul_device_destroy(device);
}
END_TEST

void add_tests(TCase *tests) { add_on_devices(tests, the_far_end_is_reached, any_device); }
