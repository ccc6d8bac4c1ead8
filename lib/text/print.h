/* Writing IR as text. */
#ifndef HL_TEXT_PRINT_H
#define HL_TEXT_PRINT_H

#include "base/text.h"
#include "ir/ir.h"

/* Appends the kernel, at any stage of its passes; `flags` are haul_kernel_print's. If `blamed` is not NULL, `message` appears as
 * a comment under that op. It does not throw or change the kernel, and it bears with IR that is broken. */
void hl_print_kernel(hl_text *out, const haul_kernel *kernel, uint32_t flags, const hl_op *blamed, const char *message);

#endif
