/* Sums scattered rows of a table with AMD's loads to LDS, two rows in flight. Each lane names its own source, and the wave's
 * lanes land side by side. haul turns the marks into vmcnt.   amd_gather [DEVICE] */
#include "host.h"

enum { ROWS = 61, COLUMNS = 128, PICKS = 10, HOP = 7, THREADS = COLUMNS / 2 };

static haul_builder *build(void) {
    haul_builder *b = haul_builder_create("gather_rows");
    haul_value *table = haul_param_view(b, "table", HAUL_F16, 2, HAUL_READ),
               *y = haul_param_view(b, "y", HAUL_F16, 1, HAUL_WRITE);
    haul_assume_rows_aligned(b, table, 4);
    haul_assume_rows_aligned(b, y, 4);
    haul_set_block(b, THREADS, 1, 1);
    haul_set_grid(b, NULL, NULL, NULL);
    haul_value *slots = haul_shared_2d(b, "slots", HAUL_F16, 2, COLUMNS), *two = haul_i32(b, 2);
    haul_value *mine = haul_mul(b, haul_thread_id(b, 0), two),
               *waves = haul_mul(b, haul_mul(b, haul_warp_id(b), haul_warp_size(b)), two);
    haul_value *sums = haul_float(b, haul_type_vector(HAUL_F32, 2), 0);

    for (int32_t pick = 0; pick <= PICKS; pick++) {
        if (pick < PICKS) {
            haul_value *to = haul_at2(b, slots, haul_i32(b, pick % 2), waves);
            haul_gather_to_lds(b, to, haul_at2(b, table, haul_i32(b, pick * HOP % ROWS), mine), haul_type_vector(HAUL_F16, 2),
                               HAUL_GATHER_ASYNC);
            haul_mark(b);
        }
        if (pick == 0) continue;
        haul_wait_marks(b, pick < PICKS); /* for the row before, which leaves this one in flight */
        haul_value *pair = haul_load_vector(b, haul_at2(b, slots, haul_i32(b, (pick - 1) % 2), mine), 2);
        sums = haul_add(b, sums, haul_convert(b, HAUL_F32, pair));
    }
    haul_store(b, haul_at1(b, y, mine), haul_convert(b, HAUL_F16, sums));
    return b;
}

int main(int argc, char **argv) {
    haul_device *device = open_with(argc > 1 ? argv[1] : NULL, HAUL_ENGINE_LDS_DMA, "cpu:gfx942");
    array arrays[] = {random_array("table", HAUL_F16, 2, (int64_t[]){ROWS, COLUMNS}, 1),
                      random_array("y", HAUL_F16, 1, (int64_t[]){COLUMNS}, 0)};
    run(device, build(), arrays, 2);
    int64_t right = 0;
    for (int64_t column = 0; column < COLUMNS; column++) {
        double sum = 0;
        for (int64_t pick = 0; pick < PICKS; pick++) sum += element(&arrays[0], pick * HOP % ROWS * COLUMNS + column);
        right += is_right(&arrays[1], column, sum);
    }
    return conclude(device, arrays, 2, right);
}
