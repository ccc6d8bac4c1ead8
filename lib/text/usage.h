/* How a call of an op is written, for messages and for the manual. */
#ifndef HL_TEXT_USAGE_H
#define HL_TEXT_USAGE_H

#include "text/spelling.h"

/* Such as "load(place, [lanes=])". */
const char *hl_op_usage(hl_arena *arena, hl_opcode code);

#endif
