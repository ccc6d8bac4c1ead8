/* Putting the fake driver behind haul. */
#ifndef TESTS_DRIVER_USE_FAKE_H
#define TESTS_DRIVER_USE_FAKE_H

#include "driver/fake/fake.h"
#include "support/devices.h"

/* Makes `library` both vendors' driver, for a process that has not used one yet, and gives its state. */
fake_state *use_fake(const char *library);
/* The state of a fake that is loaded as an application would load it. */
fake_state *load_fake(const char *library);

#endif
