/* Fewer meetings of a warp's lanes. Each one costs every lane a switch of fibers, which is more than most instructions do. */
#ifndef HL_CPU_MEETINGS_H
#define HL_CPU_MEETINGS_H

#include "cpu/code.h"

enum { HL_MOST_JOINED = 32 };

/* The latest meeting of a block that is being rewritten. All zeros is none. */
typedef struct hl_meeting {
    LLVMValueRef first, last; /* its call, and the end of the loads of its results that follow that */
    hl_point *tail;
    uint32_t words, count;
    uint32_t points; /* the code's count of them, for as long as nothing else has called the model since */
} hl_meeting;

/* Before a block is rewritten: moves exchanges between lanes up to an earlier one, where their operands allow. */
void hl_group_exchanges(LLVMBasicBlockRef block, LLVMBuilderRef b);
/* Whether the meeting can be put off until `call`, because nothing up to there uses its results. */
bool hl_meeting_can_wait(const hl_meeting *m, LLVMValueRef call);
/* Moves it to where the builder is. */
void hl_meeting_move(const hl_meeting *m, LLVMBuilderRef b);

#endif
