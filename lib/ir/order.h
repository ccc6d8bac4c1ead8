#ifndef HL_IR_ORDER_H
#define HL_IR_ORDER_H

#include "ir/ir.h"

/* C leaves the order of a call's arguments open, so nested builder calls emit in different orders under different compilers. This
 * sorts the ops between each two statements by when they are first needed, which depends on the kernel alone, and drops those
 * that never are. No op crosses a statement. */
void hl_order_by_demand(haul_kernel *k, hl_arena *scratch);

#endif
