/* Sends a product to its vendor's instructions. */
#include "pass/tile/matrix.h"

void hl_accumulate(hl_emitter *e, const hl_fragments *sums, uint32_t down, uint32_t across, hl_op *left, hl_op *right) {
    hl_op *variable = sums->variables[down * sums->across + across];
    hl_set(e, variable, HL_EMIT(e, HL_WARP_MMA, variable->type, left, right, hl_get(e, variable)));
}

void hl_lower_mma(hl_tiler *t, hl_emitter *e, const hl_op *op) {
    const hl_view *right = op->args[2]->view;
    hl_product p = {t,
                    hl_buffer_of(t, op->args[0])->fragments,
                    hl_buffer_of(t, op->args[1])->fragments,
                    NULL,
                    NULL,
                    right->element,
                    right->shape[0]};
    if (!p.held) p.left = hl_in_current_slot(t, e, op->args[1]);
    p.right = hl_in_current_slot(t, e, op->args[2]);
    if (!t->uses_wgmma) {
        (hl_is_nvidia_layout(p.sums) ? hl_multiply_by_warps : hl_multiply_by_waves)(e, &p);
        return;
    }
    hl_op *token = hl_multiply_wgmma(e, &p);
    for (uint32_t i = 0; i < op->argc; i++) hl_set(e, hl_token_slot(t, &hl_buffer_of(t, op->args[i])->multiplying), token);
}
