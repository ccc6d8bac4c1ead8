/* Blackwell's tensor memory and its products (tcgen05), at the thread level. haul_dot uses them by itself, so most kernels need
 * none of this. docs/tensor-memory.md is the manual.
 *
 * Every op here is warp-wide, and its places and views are the same in all lanes. haul places the instructions' own waits and
 * fences. Between two warps' accesses to the same cells, put a barrier or an mbarrier, as you would for shared memory. */
#ifndef HAUL_TENSOR_MEMORY_H
#define HAUL_TENSOR_MEMORY_H

#include "haul/builder.h"

/* Declares a view [128, columns] of tensor memory, whose rows are its lanes. Elements have 1, 2 or 4 bytes, and are packed into
 * cells of 4. You can index it, reinterpret it, and slice its columns. haul allocates it when the block starts and frees it when
 * the block ends, so all of a block's threads must return together. Its first contents are undefined. */
HAUL_API haul_value *haul_tensor_memory(haul_builder *b, const char *name, haul_type element, uint32_t columns);

/* Which cell is word `i` of lane `l`'s vector, as a row and a column of cells from the place. */
typedef uint32_t haul_cell_pattern;
enum {
    HAUL_CELLS_ROWS = 0,    /* l, i */
    HAUL_CELLS_OPERAND = 1, /* l/4 + i%2*8, l%4 + i/2*4: the left operand of haul_warp_mma */
    HAUL_CELLS_SUMS = 2     /* l/4 + i/2%2*8, l%4*2 + i%2 + i/4*8: its sums */
};

/* A vector of `lanes` elements, which fill a power of two of cells. Warp w reaches only the 32 rows from 32 * (w % 4) on. The
 * place's row is the first of those, or with a pattern of 16 rows, the first of either half. */
HAUL_API haul_value *haul_load_cells(haul_builder *b, haul_value *place, uint32_t lanes, haul_cell_pattern pattern);
HAUL_API void haul_store_cells(haul_builder *b, haul_value *place, haul_value *value, haul_cell_pattern pattern);

/* The next two are asynchronous, and run in the order in which the warp issues them. Each returns a token for haul_wait, which
 * covers only the calling warp. */

/* Copies a shared view to a view of tensor memory with as many columns. The source has 128 rows; or 32, which go to each quarter
 * of the lanes, as scales must. */
HAUL_API haul_value *haul_copy_to_cells(haul_builder *b, haul_value *to, haul_value *from);

enum {
    HAUL_TENSOR_64_ROWS = 1, /* in place of 128. Row r lies in lane r / 16 * 32 + r % 16 */
    HAUL_TENSOR_PAIRED = 2   /* with the next block: each has 128 rows, and half of the right operand's columns */
};

/* sums = left x right, plus what the sums held if the bool `adds` is true or NULL. The sums are in tensor memory, `right` is a
 * shared view [k, n], and `left` is [rows, k] in either. The scales are views of tensor memory, or both NULL. */
HAUL_API haul_value *haul_tensor_mma(haul_builder *b, haul_value *sums, haul_value *left, haul_value *right, haul_value *adds,
                                     haul_value *left_scales, haul_value *right_scales, uint32_t flags);

/* Arrives once, when all of the warp's earlier products and copies to cells are complete. `multicast` has a bit for each block of
 * the cluster whose mbarrier gets the arrival. NULL is this block, or both blocks of a pair. */
HAUL_API void haul_mbarrier_arrive_after_products(haul_builder *b, haul_value *mbarrier, haul_value *multicast);

#endif
