/* Compile-time comparisons of haul's declarations with a vendor's. */
#ifndef TESTS_DRIVER_HEADERS_AGREE_H
#define TESTS_DRIVER_HEADERS_AGREE_H

#include "driver/types.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours " is not " #theirs);
#define SAME_FIELD(ours, our_field, theirs, their_field) SAME(offsetof(ours, our_field), offsetof(theirs, their_field))
#define TEXT_OF(name) #name

/* A vendor's header renames a function by a macro when its ABI changes, so a name that is a macro is an outdated one. An enum is
 * compatible with `unsigned` as long as it has no negative value. */
#define DECLARED_AS(result, name, text, parameters)                                \
    _Static_assert(sizeof TEXT_OF(name) == sizeof text, text " has been renamed"); \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), text " has another type");

#endif
