/* Other people's tools, as judges of haul's output. */
#ifndef TESTS_SUPPORT_TOOLCHAIN_H
#define TESTS_SUPPORT_TOOLCHAIN_H

#include <stdbool.h>
#include <stddef.h>

/* Whether a tool such as "ptxas" or "llvm-objdump" is in LLVM's folder (HAUL_LLVM_TOOLS, or else the build's), on PATH, or in the
 * bin of CUDA_HOME or /usr/local/cuda. A program that needs one asks in add_tests, and calls skip_suite without it. */
bool have_tool(const char *name);

/* Runs a tool, with its NULL-ended `arguments` and then the path of a file that holds `input`. Returns whether it succeeded, and
 * stores all that it printed, to be freed. */
bool run_tool(const char *name, const char *const *arguments, const void *input, size_t size, char **out_text);

/* Whether ptxas assembles the PTX for the chip of its .target line. Its verbose log, to be freed, gives the registers. */
bool ptxas_accepts(const char *ptx, char **out_log);
/* Fails the test with the log unless ptxas accepts the PTX. */
void assert_ptxas_accepts(const char *ptx);

/* The instructions of an AMD code object, by llvm-objdump. Free them. */
char *disassemble(const void *code_object, size_t size);

#endif
