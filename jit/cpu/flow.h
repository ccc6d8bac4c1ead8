/* The order in which lanes that run in lockstep go through a function's blocks. It comes from the branches alone, because LLVM's
 * passes move blocks and copy loops. */
#ifndef HL_CPU_FLOW_H
#define HL_CPU_FLOW_H

#include "base/arena.h"

#include <llvm-c/Core.h>

typedef struct hl_flow_block {
    LLVMBasicBlockRef block;
    bool reachable;     /* a branch on a constant goes one way only */
    uint32_t depth;     /* of the loops around it */
    LLVMValueRef latch; /* a branch back to it, if it heads a loop */
    HL_LIST(struct hl_flow_block *) successors, predecessors, latches;
    uint32_t visited, unplaced, mark;
    bool open;
} hl_flow_block;

typedef struct hl_flow {
    hl_flow_block *blocks;
    uint32_t count;
    /* The reachable blocks. Each follows those that branch forward to it, and a loop's blocks lie together, its head first. */
    HL_LIST(hl_flow_block *) order;
} hl_flow;

hl_flow hl_flow_of(LLVMValueRef function, hl_arena *arena);

#endif
