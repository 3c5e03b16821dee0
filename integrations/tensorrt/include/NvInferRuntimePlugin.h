// Plugins, their creators and their registry.
#ifndef THIMBLE_NV_INFER_RUNTIME_PLUGIN_H
#define THIMBLE_NV_INFER_RUNTIME_PLUGIN_H

#include "thimble_tensorrt/plugin_registry.h"

#endif
