/* The form of a packed page that is smallest where the accesses are regular. It can only be unpacked whole. */
#ifndef HL_CPU_PARCELS_H
#define HL_CPU_PARCELS_H

#include "cpu/shadow_cell.h"

/* The first of a list. */
typedef struct hl_parcel hl_parcel;

hl_parcel *hl_parcels_create(hl_pool *pool, hl_shadow_cell *cells, uint32_t count);
void hl_parcels_destroy(hl_pool *pool, hl_parcel *first);
/* The cells' crowds come from `crowds`. */
void hl_parcels_read(hl_parcel *first, hl_pool *crowds, hl_shadow_cell *out_cells, uint32_t count);

#endif
