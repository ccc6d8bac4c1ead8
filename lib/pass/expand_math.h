/* Builds what no chip has an instruction for out of ops that every chip has. docs/math.md states the accuracy. */
#ifndef HL_PASS_EXPAND_MATH_H
#define HL_PASS_EXPAND_MATH_H

#include "pass/unit.h"

/* Replaces each op that EXPANDS, and each conversion to or from an 8-bit float. Afterwards an 8-bit float is only moved, selected
 * and bitcast. sin and cos each add an `if` and two variables. */
void hl_expand_math(hl_unit *unit);

#endif
