/* The form of a packed page that suits irregular accesses. One of its cells can be read and changed without the rest. */
#ifndef HL_CPU_TABLE_H
#define HL_CPU_TABLE_H

#include "cpu/shadow_cell.h"

enum { HL_MOST_TABLE_CELLS = 128 };

typedef struct hl_table hl_table;

/* Tables grow by a few bytes at a time, so they come from the heap and not from a pool. All zeros is none, once it has an owner.
 */
typedef struct hl_table_heap {
    hl_pool_owner owner;
    size_t held, most_held;
} hl_table_heap;

/* What hl_table_create would take. */
size_t hl_table_bytes(hl_shadow_cell *cells, uint32_t count);
hl_table *hl_table_create(hl_table_heap *heap, hl_shadow_cell *cells, uint32_t count);
void hl_table_destroy(hl_table_heap *heap, hl_table *table);

/* Whether it holds twice as many accesses as it began with, and two for each cell. */
bool hl_table_has_doubled(const hl_table *table);
/* The cell's crowd comes from `crowds`. */
void hl_table_get(const hl_table *table, uint32_t index, hl_pool *crowds, hl_shadow_cell *out_cell);
/* The table may move. */
void hl_table_set(hl_table_heap *heap, hl_table **table, uint32_t index, hl_shadow_cell *cell);

#endif
