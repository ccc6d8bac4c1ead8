/* Machine code as text, and the main loop in it. */
#ifndef BENCH_FRAME_LISTING_H
#define BENCH_FRAME_LISTING_H

#include "frame/toolkit.h"

/* A cubin's SASS, to be freed. NULL if nvdisasm is not on PATH or in the toolkit. */
char *sass_of_cubin(blob cubin);
/* The same by way of ptxas, whose verbose log comes first. NULL if either tool is missing. */
char *sass_of_ptx(blob ptx);

/* Of the loops in SASS or AMD assembly, the one that has `marker` most often: every instruction on a way round it, with its inner
 * and outer loops, one to a line. Free it. It fails if no loop has the marker. */
char *main_loop_of(const char *listing, const char *marker);
/* The same without its outer loops, for the loop with the fewest instructions to each marker, among those that also have
 * `needed`. Unless `rare` is NULL, the ways through an instruction that has it do not count. */
char *steady_loop_of(const char *listing, const char *marker, const char *needed, const char *rare);
/* The same, but NULL if there is none. */
char *find_steady_loop(const char *listing, const char *marker, const char *needed, const char *rare);

int occurrences(const char *text, const char *words);

#endif
