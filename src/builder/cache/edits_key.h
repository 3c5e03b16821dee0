// The part of an engine's key for a model that was made or changed through graph.h.
#ifndef THIMBLE_BUILDER_CACHE_EDITS_KEY_H
#define THIMBLE_BUILDER_CACHE_EDITS_KEY_H

#include "builder/onnx/import.h"
#include "builder/support/sha256.h"

// Adds what the model's files do not say, which is nothing for a model that was only read.
void hash_edits(Sha256 *hash, const OnnxModel *model);

#endif
