/* Small AMD objects, compiled by llc, for the linker's tests. */
#ifndef TESTS_LINK_OBJECTS_H
#define TESTS_LINK_OBJECTS_H

#include "base/text.h"
#include "support/suite.h"
#include "support/toolchain.h"

/* Release each result with hl_text_release. */
hl_text compile_object(const char *llvm_ir, const char *chip);
hl_text link_with_lld(const hl_text *object);

/* A kernel with nothing but its descriptor's relocation. */
extern const char plain_kernel[];
/* A kernel with a constant table, a call, variables of every kind, a GOT entry and line info. */
extern const char rich_kernel[];

#endif
