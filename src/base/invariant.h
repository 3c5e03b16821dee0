// States what the code around it guarantees. Builds with sanitizers check it, and static analysis
// relies on it. Other builds leave it out, since the libraries never print or abort.
#ifndef THIMBLE_BASE_INVARIANT_H
#define THIMBLE_BASE_INVARIANT_H

#include "base/sanitizer.h"

#include <assert.h>

#if HAS_ADDRESS_SANITIZER || defined(__clang_analyzer__)
#define INVARIANT(condition) assert(condition)
#else
#define INVARIANT(condition) ((void)sizeof(!(condition)))
#endif

#endif
