/* The descriptors by which wgmma and tcgen05 find an operand in shared memory: rows of one span, in panels. */
#ifndef HL_PASS_TILE_DESCRIPTORS_H
#define HL_PASS_TILE_DESCRIPTORS_H

#include "pass/tile/support.h"

typedef struct hl_described {
    hl_op *address; /* in the descriptor's units */
    int64_t size, span, panel_bytes;
    bool depth_major;
} hl_described;

/* The array or slot of which a view is a part, transposed or not, and where that begins along the view's two dimensions. NULL if
 * there is none, or if the part's start is no constant. */
hl_op *hl_operand_tile(hl_op *view, int64_t *out_first);
/* From `outer` on along the product's rows or columns, which is a multiple of a panel's width. */
hl_described hl_describe_tile(hl_emitter *e, hl_op *tile, bool depth_major, hl_op *outer);
hl_op *hl_descriptor(hl_emitter *e, const hl_described *d, int64_t outer, int64_t depth, bool for_tcgen);

#endif
