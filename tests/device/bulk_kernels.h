/* Kernels that use 1-D bulk copies, mbarriers, clusters and dynamic shared memory. Each is returned unfinished. */
#ifndef TESTS_DEVICE_BULK_KERNELS_H
#define TESTS_DEVICE_BULK_KERNELS_H

#include "device/parts.h"

#include <stdbool.h>

/* y = x for `count` floats, which one thread loads by one bulk copy, expecting the bytes by hand. */
haul_builder *load_one_run(int32_t count);
/* Each block whose `enabled` is not zero moves its row of floats from x to y, by a bulk load and store of run-time length through
 * dynamic shared memory. `hint` is a set of cache flags. */
haul_builder *move_rows(uint32_t hint);

/* Pairs of blocks share the rows of the f32 `x`, PAIR_TRIPS for each pair: each block multicasts half of a row to both, by tensor
 * or by bulk loads, and each writes the whole row to y[block][trip]. Remote arrives release the buffer. Without `sets_cluster`,
 * the launch must. */
enum { PAIR_TRIPS = 3, PAIR_ROW = 128 };
haul_builder *share_rows_in_pairs(bool by_tensor, bool sets_cluster);

/* y = x reversed, for each of the rows of 4 * THREADS floats, which arrive by cp.async on an mbarrier. */
haul_builder *reverse_after_cp_async(void);

/* y[i] = bytes[n-1-i] + words[n-1-i], where both arrays pass through typed views of one dynamic shared array. */
haul_builder *add_through_typed_views(void);

#endif
