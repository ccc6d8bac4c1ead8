#ifndef HL_BASE_CLOCK_H
#define HL_BASE_CLOCK_H

/* Monotonic wall time in milliseconds. */
double hl_now_ms(void);

#endif
