/* What the kernels of the tile level have in common. Each is built for one problem, and computes in f32. */
#ifndef KERNELS_TILED_H
#define KERNELS_TILED_H

#include "kernels.h"

#define REF_FLOAT_DTYPES (REF_DTYPE(HAUL_F32) | REF_DTYPE(HAUL_F16) | REF_DTYPE(HAUL_BF16))

/* Copies move pieces of REF_PIECE_BYTES at best. Extents stay far enough below 2^31 for a tile's origin to be an i32. */
enum { REF_PIECE_BYTES = 16, REF_MAX_EXTENT = 1 << 30, REF_MAX_STAGES = 16 };

/* The largest number of bytes, up to a piece, that divides a row of `length` elements. */
uint32_t ref_row_alignment(haul_type dtype, int64_t length);
/* Adds an argument's parameter, stating its shape, its strides and the alignment of its rows. */
haul_value *ref_param(haul_builder *b, const ref_problem *problem, uint32_t argument);

/* One dimension of the grid's work: `extent` positions, of which each block takes `each`. */
typedef struct ref_split {
    int64_t extent, each;
} ref_split;

typedef struct ref_share {
    haul_value *begin, *end;
} ref_share;

/* Sets a grid over two dimensions, and gives this block's share of each. Consecutive blocks are neighbours along `fast`. */
void ref_split_grid(haul_builder *b, ref_split fast, ref_split slow, ref_share *out_fast, ref_share *out_slow);

/* A run of elements as f32, and back. */
haul_value *ref_load_f32(haul_builder *b, haul_value *place, int32_t lanes);
void ref_store_f32(haul_builder *b, haul_value *place, haul_value *values);

/* A tolerance: a step of the dtype, and the error of a short computation in f32. */
double ref_rounding(const ref_problem *problem);

#endif
