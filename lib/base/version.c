#include "haul/base.h"

#define DIGITS(number) #number
#define TEXT(number) DIGITS(number)

const char *haul_version(void) { return TEXT(HAUL_VERSION_MAJOR) "." TEXT(HAUL_VERSION_MINOR) "." TEXT(HAUL_VERSION_PATCH); }
