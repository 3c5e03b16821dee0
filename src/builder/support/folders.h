// The parts of a cache directory, and the limit on their size.
//
// Processes share a cache without locks: an entry appears by rename, one that is damaged counts as
// absent, and any may be deleted at any time.
#ifndef THIMBLE_BUILDER_SUPPORT_FOLDERS_H
#define THIMBLE_BUILDER_SUPPORT_FOLDERS_H

#include "builder/ir/work.h"

#include <thimble/builder.h>

#define ENGINE_PART "engines"
#define KERNEL_PART "kernels"
#define DIGEST_PART "digests"

// NULL if the options have no cache.
const char *cache_part(Work *work, const thimble_build_options *options, const char *part);
// Removes the least recently used entries above the limit. Engines go only if one is `spared`.
void trim_cache(Work *work, const thimble_build_options *options, const char *spared);

#endif
