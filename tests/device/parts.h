/* Pieces of the kernels that test the copy engine. */
#ifndef TESTS_DEVICE_PARTS_H
#define TESTS_DEVICE_PARTS_H

#include "haul/haul.h"

enum { THREADS = 64 };

/* A builder for blocks of THREADS. */
haul_builder *engine_builder(const char *name);
haul_value *is_leader(haul_builder *b);
/* `count` mbarriers that each expect `arrivals`, initialised and published to the block and to the engine. */
haul_value *ready_mbarriers(haul_builder *b, const char *name, int count, int arrivals);
/* The place of a view's first element. */
haul_value *origin_of(haul_builder *b, haul_value *view);

/* The block's threads move every element of a shared view of constant `shape` to or from the rank-1 `flat`, in row-major order.
 * After filling a view they hand it over to the engine. */
void drain_tile(haul_builder *b, haul_value *flat, haul_value *tile, const int64_t *shape);
void fill_tile(haul_builder *b, haul_value *tile, const int64_t *shape, haul_value *flat);

void wait_for(haul_builder *b, haul_value *token);

#endif
