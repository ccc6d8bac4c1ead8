/* Finds a function's loops, and sorts its blocks for lockstep. */
#include "cpu/flow.h"

#include <stdlib.h>

typedef HL_LIST(hl_flow_block *) block_list;

static int by_address(const void *a, const void *b) {
    uintptr_t x = (uintptr_t)((const hl_flow_block *)a)->block, y = (uintptr_t)((const hl_flow_block *)b)->block;
    return (x > y) - (x < y);
}

static hl_flow_block *find(const hl_flow *flow, LLVMBasicBlockRef block) {
    return bsearch(&(hl_flow_block){.block = block}, flow->blocks, flow->count, sizeof *flow->blocks, by_address);
}

static bool may_take(LLVMValueRef branch, unsigned successor) {
    if (!LLVMIsABranchInst(branch) || !LLVMIsConditional(branch)) return true;
    LLVMValueRef condition = LLVMGetCondition(branch);
    return !LLVMIsAConstantInt(condition) || LLVMConstIntGetZExtValue(condition) != successor;
}

/* A depth-first walk, in which a branch to a block that is still open goes back. */
static void find_edges(const hl_flow *flow, hl_flow_block *entry, hl_arena *arena) {
    block_list path = {0};
    entry->reachable = entry->open = true;
    HL_PUSH(arena, path, entry);
    while (path.count) {
        hl_flow_block *from = path.items[path.count - 1];
        LLVMValueRef branch = LLVMGetBasicBlockTerminator(from->block);
        if (from->visited == LLVMGetNumSuccessors(branch)) {
            from->open = false;
            path.count--;
            continue;
        }
        unsigned successor = from->visited++;
        if (!may_take(branch, successor)) continue;
        hl_flow_block *to = find(flow, LLVMGetSuccessor(branch, successor));
        HL_PUSH(arena, to->predecessors, from);
        if (to->open) {
            to->latch = branch;
            HL_PUSH(arena, to->latches, from);
            continue;
        }
        HL_PUSH(arena, from->successors, to);
        to->unplaced++;
        if (to->reachable) continue;
        to->reachable = to->open = true;
        HL_PUSH(arena, path, to);
    }
}

/* A loop is its head and whatever reaches a latch without passing the head. */
static void deepen_loop(hl_flow_block *head, uint32_t mark, block_list *work, hl_arena *arena) {
    head->mark = mark;
    head->depth++;
    for (uint32_t i = 0; i < head->latches.count; i++) HL_PUSH(arena, *work, head->latches.items[i]);
    while (work->count) {
        hl_flow_block *block = work->items[--work->count];
        if (block->mark == mark) continue;
        block->mark = mark;
        block->depth++;
        for (uint32_t i = 0; i < block->predecessors.count; i++) HL_PUSH(arena, *work, block->predecessors.items[i]);
    }
}

/* Until a loop is entered, its head ranks with the blocks around the loop. */
static uint32_t rank_of(const hl_flow_block *block) { return block->depth - (block->latch != NULL); }

/* A topological sort that takes the deepest ready block, and so finishes a loop before it leaves it. */
static void sort(hl_flow *flow, hl_flow_block *entry, hl_arena *arena) {
    block_list ready = {0};
    HL_PUSH(arena, ready, entry);
    while (ready.count) {
        uint32_t best = ready.count - 1;
        for (uint32_t i = best; i-- > 0;)
            if (rank_of(ready.items[i]) > rank_of(ready.items[best])) best = i;
        hl_flow_block *block = ready.items[best];
        ready.count--;
        for (uint32_t i = best; i < ready.count; i++) ready.items[i] = ready.items[i + 1];
        HL_PUSH(arena, flow->order, block);
        for (uint32_t i = block->successors.count; i-- > 0;)
            if (--block->successors.items[i]->unplaced == 0) HL_PUSH(arena, ready, block->successors.items[i]);
    }
}

hl_flow hl_flow_of(LLVMValueRef function, hl_arena *arena) {
    hl_flow flow = {.blocks = HL_NEW(arena, hl_flow_block, LLVMCountBasicBlocks(function))};
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        flow.blocks[flow.count++].block = block;
    qsort(flow.blocks, flow.count, sizeof *flow.blocks, by_address);

    hl_flow_block *entry = find(&flow, LLVMGetEntryBasicBlock(function));
    find_edges(&flow, entry, arena);
    block_list work = {0};
    for (uint32_t i = 0; i < flow.count; i++)
        if (flow.blocks[i].latch) deepen_loop(&flow.blocks[i], i + 1, &work, arena);
    sort(&flow, entry, arena);
    return flow;
}
