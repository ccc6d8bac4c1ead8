#ifndef HL_CODEGEN_REPORT_H
#define HL_CODEGEN_REPORT_H

#include "codegen/program.h"

/* Appends the compile report, for a person. */
void hl_write_report(hl_text *out, const haul_program *program);

#endif
