// Writes an engine file: weights and code as they are produced, then the plan.
#ifndef THIMBLE_FORMAT_ENGINE_WRITER_H
#define THIMBLE_FORMAT_ENGINE_WRITER_H

#include "base/status.h"
#include "format/plan.h"

typedef struct EngineWriter EngineWriter;

thimble_status engine_writer_open(const char *path, EngineWriter **writer, thimble_error *error);
// All code is added before any weights. Gives the image's place in the code section.
thimble_status engine_writer_add_code(EngineWriter *writer, const void *bytes, size_t size,
                                      PlanImage *image, thimble_error *error);
// `offset` is within the weights section and never goes back; gaps are filled with zeros.
thimble_status engine_writer_add_weights(EngineWriter *writer, uint64_t offset, const void *bytes,
                                         size_t size, thimble_error *error);
// Writes the plan, syncs, and renames the file into place.
thimble_status engine_writer_finish(EngineWriter *writer, const Plan *plan, thimble_error *error);
// Removes the file unless it was finished. Accepts NULL.
void engine_writer_close(EngineWriter *writer);

#endif
