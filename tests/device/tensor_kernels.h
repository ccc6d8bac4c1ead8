/* Kernels that use tensor maps. Each is returned unfinished. */
#ifndef TESTS_DEVICE_TENSOR_KERNELS_H
#define TESTS_DEVICE_TENSOR_KERNELS_H

#include "device/parts.h"

/* One point of the sweep over rank, element size and swizzle. The other options vary along the way. */
typedef struct box_case {
    char name[32];
    uint32_t rank;
    haul_type element;
    int64_t box[HAUL_MAX_RANK];
    haul_tensor_map_options options;
    int64_t tile[HAUL_MAX_RANK], tile_elements; /* what a box holds, after its element strides */
} box_case;

enum { BOX_CASES = HAUL_MAX_RANK * 4 * 4 };
box_case box_case_at(int index);
/* Block i loads the box of the map `x` at load_corners[i] and writes it to loaded[i]; and stores stored[i] to the box of the map
 * `y` at store_corners[i]. */
haul_builder *move_boxes(const box_case *c);

typedef struct reduction_case {
    haul_atomic_op op;
    haul_type element;
} reduction_case;

enum { REDUCTION_CASES = 27, REDUCED_ROWS = 4, REDUCED_COLUMNS = 16 };
reduction_case reduction_case_at(int index);
/* Block i reduces terms[i] into the box of the map `y` at its origin. */
haul_builder *reduce_boxes(reduction_case c);

/* If `enabled`, the one block stores the flat `x` as one box of the f32 map `y`. That store is the kernel's only output. */
enum { LONE_ROWS = 128, LONE_COLUMNS = 32 };
haul_builder *store_one_box(void);

/* y = x for f16, with the map `x` loaded through a ring whose slots are smaller than a tensor copy's alignment. */
enum { SMALL_SLOTS = 3, SLOT_HALVES = 32 };
haul_builder *ring_of_small_slots(void);

/* The one block loads the first box of the read-write f32 map `x` into the flat `loaded`, and stores the flat `stored` there. */
enum { SWAPPED_ROWS = 4, SWAPPED_COLUMNS = 8 };
haul_builder *swap_first_box(uint32_t fill_nan);

#endif
