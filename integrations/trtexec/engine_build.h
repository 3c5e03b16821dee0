// Builds the engine that the settings describe.
#ifndef THIMBLE_TRTEXEC_ENGINE_BUILD_H
#define THIMBLE_TRTEXEC_ENGINE_BUILD_H

#include "settings.h"

thimble_status build_engine_file(const Settings *settings, const char *engine_path,
                                 thimble_error *error);

#endif
