/* Tensor loads and stores of every rank, element size and swizzle, across every edge of a slice that lies inside a larger array.
 */
#include "device/harness.h"
#include "device/tensor_kernels.h"

#include <math.h>
#include <string.h>

enum { GRANULE = 16, MAX_BLOCKS = 1 << HAUL_MAX_RANK };

/* A view with a margin on every side. */
typedef struct slice {
    int64_t shape[HAUL_MAX_RANK], strides[HAUL_MAX_RANK];
    int64_t first, array_elements;
    char *array;
} slice;

/* Each side is more than one box and less than two. Only a load may end inside a granule. */
static slice make_slice(const box_case *c, bool is_stored) {
    int64_t size = haul_type_size(c->element), granule = GRANULE / size;
    slice s = {.array_elements = 1};
    for (int dim = (int)c->rank - 1; dim >= 0; dim--) {
        int64_t unit = dim == (int)c->rank - 1 ? granule : 1, whole = c->box[dim] + (c->box[dim] / 2 + unit - 1) / unit * unit;
        s.shape[dim] = whole - (unit > 1 && !is_stored);
        s.strides[dim] = s.array_elements;
        s.first += unit * s.strides[dim];
        s.array_elements *= whole + 2 * unit;
    }
    s.array = random_bytes(s.array_elements * size, is_stored);
    return s;
}

static void pass_slice(test_run *run, const char *name, const box_case *c, const slice *s) {
    size_t size = haul_type_size(c->element);
    char *array = run_mirror(run, s->array, s->array_elements * size);
    haul_launch_set_view(run->launch, name, c->element, array + s->first * size, c->rank, s->shape, s->strides);
}

/* Bit d of the block's number takes the far side of dimension d. The stores tile the view, and the near loads begin before it. */
static void choose_corners(const box_case *c, int block, int32_t *load, int32_t *store) {
    for (uint32_t dim = 0; dim < c->rank; dim++) {
        int32_t unit = dim == c->rank - 1 ? GRANULE / (int32_t)haul_type_size(c->element) : 1;
        store[dim] = block >> dim & 1 ? (int32_t)c->box[dim] : 0;
        load[dim] = block >> dim & 1 ? store[dim] : -unit;
    }
}

/* Where element `i` of the box at `corner` lies in the array, or -1 outside the slice. */
static int64_t locate(const box_case *c, const slice *s, const int32_t *corner, int64_t i) {
    int64_t at = s->first;
    for (int dim = (int)c->rank - 1; dim >= 0; i /= c->tile[dim--]) {
        int64_t index = corner[dim] + i % c->tile[dim] * c->options.element_strides[dim];
        if (index < 0 || index >= s->shape[dim]) return -1;
        at += index * s->strides[dim];
    }
    return at;
}

/* The ISA does not say which NaN fills, so whichever came is the expected one. */
static void expect_fill(const box_case *c, const char *got, char *expected) {
    size_t size = haul_type_size(c->element);
    uint64_t bits = 0;
    memcpy(&bits, got, size);
    if (!c->options.fill_nan) bits = 0;
    else if (!isnan(haul_float_from_bits(c->element, bits))) bits = haul_float_to_bits(c->element, NAN);
    memcpy(expected, &bits, size);
}

static void run_case(int device, const box_case *c) {
    int blocks = 1 << c->rank;
    size_t size = haul_type_size(c->element), tiles_bytes = blocks * c->tile_elements * size;
    slice x = make_slice(c, false), y = make_slice(c, true);
    char *loaded = random_bytes(tiles_bytes, 2), *stored = random_bytes(tiles_bytes, 3);
    int32_t load_corners[MAX_BLOCKS * HAUL_MAX_RANK], store_corners[MAX_BLOCKS * HAUL_MAX_RANK];
    for (int block = 0; block < blocks; block++)
        choose_corners(c, block, &load_corners[block * c->rank], &store_corners[block * c->rank]);

    test_run run = start_run(device, move_boxes(c), NULL);
    pass_slice(&run, "x", c, &x);
    pass_slice(&run, "y", c, &y);
    run_set_2d(&run, "load_corners", HAUL_I32, load_corners, blocks, c->rank);
    run_set_2d(&run, "store_corners", HAUL_I32, store_corners, blocks, c->rank);
    run_set_2d(&run, "loaded", c->element, loaded, blocks, c->tile_elements);
    run_set_2d(&run, "stored", c->element, stored, blocks, c->tile_elements);
    haul_launch_set_grid(run.launch, blocks, 1, 1);

    EACH_LANDING(&run) {
        char *expected_loaded = random_bytes(tiles_bytes, 4), *expected_y = random_bytes(y.array_elements * size, 5 + landing);
        memset(loaded, 1, tiles_bytes);
        memcpy(y.array, expected_y, y.array_elements * size);
        run_launch(&run);
        for (int64_t i = 0; i < blocks * c->tile_elements; i++) {
            int64_t corner = i / c->tile_elements * c->rank, within = i % c->tile_elements;
            int64_t from = locate(c, &x, &load_corners[corner], within), to = locate(c, &y, &store_corners[corner], within);
            if (from >= 0) memcpy(expected_loaded + i * size, x.array + from * size, size);
            else expect_fill(c, loaded + i * size, expected_loaded + i * size);
            if (to >= 0) memcpy(expected_y + to * size, stored + i * size, size);
        }
        assert_same_elements(&run, "the loaded boxes", loaded, expected_loaded, blocks * c->tile_elements, size);
        assert_same_elements(&run, "the array around y", y.array, expected_y, y.array_elements, size);
    }
    end_run(&run);
}

START_TEST(boxes_are_filled_and_clipped_at_every_edge) {
    /* It keeps a GPU's context from being made anew for each case. */
    haul_device *device = open_device(test_device_id(_i));
    for (int index = 0; index < BOX_CASES; index++) {
        box_case c = box_case_at(index);
        run_case(_i, &c);
    }
    haul_device_destroy(device);
}
END_TEST

void add_tests(TCase *tests) {
    if (!add_on_devices(tests, boxes_are_filled_and_clipped_at_every_edge, with_bulk))
        skip_suite("no device has the tensor engine");
}
