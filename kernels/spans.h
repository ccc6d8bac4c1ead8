/* What the two streams have in common: y = x, of which each block takes one span. */
#ifndef KERNELS_SPANS_H
#define KERNELS_SPANS_H

#include "kernels.h"

/* Adds the parameters x and y, aligned to 16 bytes, and a grid with a block for every `most` elements. Gives this block's slice
 * of each, and returns its length as an i32. */
haul_value *ref_block_span(haul_builder *b, haul_type dtype, int64_t most, haul_value **out_x, haul_value **out_y);

#endif
