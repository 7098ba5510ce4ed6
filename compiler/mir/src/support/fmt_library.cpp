// The compiled part of fmt, so that an installed MIR doesn't need libfmt. Some systems, such as
// Debian, have only its shared library, which a static program can't link.

#ifndef FMT_HEADER_ONLY
#define FMT_HEADER_ONLY 1
#endif
// This marks the functions that libfmt exports. They must be emitted, though nothing here calls
// them.
#undef FMT_SHARED
#define FMT_API __attribute__((used))
#include <fmt/format.h>
