/* Kernels to text and back, for tests. Each of these fails the test if it cannot do its job. */
#ifndef TESTS_SUPPORT_KERNEL_TEXT_H
#define TESTS_SUPPORT_KERNEL_TEXT_H

#include "support/suite.h"

/* A file of the source tree, for free. */
char *read_source_file(const char *path);
/* For haul_text_destroy. */
char *printed_kernel(const haul_kernel *kernel, uint32_t flags);
haul_kernel *parsed_kernel(const char *text);

/* With and without locations, the printed kernel parses to the same ops in the same order, and prints the same again. */
void assert_round_trip(const haul_kernel *kernel);

/* Runs a file of texts that must be refused, and returns how many there were. Its paragraphs are of three kinds:
 * - one that begins "##" is a heading;
 * - one that begins "frame" is joined into line 1 of the cases after it, which also get a closing brace, unless it is empty;
 * - a case is its text, and then "=> status, line: the whole message". */
int assert_refusals(const char *path);

#endif
