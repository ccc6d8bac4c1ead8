/* Which sanitizer, if any, the library is built with. */
#ifndef HL_BASE_SANITIZER_H
#define HL_BASE_SANITIZER_H

#if defined(__has_feature)
#define HL_HAS_FEATURE(name) __has_feature(name)
#else
#define HL_HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || HL_HAS_FEATURE(address_sanitizer)
#define HL_ASAN 1
#elif defined(__SANITIZE_THREAD__) || HL_HAS_FEATURE(thread_sanitizer)
#define HL_TSAN 1
#endif

/* They let ASan see the bounds of what an allocator of haul's own hands out. */
#if defined(HL_ASAN)
#include <sanitizer/asan_interface.h>
enum { HL_RED_ZONE_BYTES = 16 };
#define HL_FORBID(address, bytes) __asan_poison_memory_region(address, bytes)
#define HL_ALLOW(address, bytes) __asan_unpoison_memory_region(address, bytes)
#else
enum { HL_RED_ZONE_BYTES = 0 };
#define HL_FORBID(address, bytes) ((void)(address), (void)(bytes))
#define HL_ALLOW(address, bytes) ((void)(address), (void)(bytes))
#endif

#endif
