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
// Likewise for the stream section, after all resident weights. The runtime reads ahead in the
// file, so these should come in the order in which they are fetched.
thimble_status engine_writer_add_streamed(EngineWriter *writer, uint64_t offset, const void *bytes,
                                          size_t size, thimble_error *error);
// Writes the plan, in place of any earlier one, which makes the unpublished file a whole engine.
// `descriptor` can be read, and stays the writer's.
thimble_status engine_writer_seal(EngineWriter *writer, const Plan *plan, int *descriptor,
                                  thimble_error *error);
// Syncs a sealed file, and renames it into place.
thimble_status engine_writer_commit(EngineWriter *writer, thimble_error *error);
// Seals and commits.
thimble_status engine_writer_finish(EngineWriter *writer, const Plan *plan, thimble_error *error);
// Removes the file unless it was committed. Accepts NULL.
void engine_writer_close(EngineWriter *writer);

#endif
