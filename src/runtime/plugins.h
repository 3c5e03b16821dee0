// The plugins that an engine calls on the host: found when it loads, instantiated for each context,
// and called when that runs. A plugin that only has kernels is not among them.
#ifndef THIMBLE_RUNTIME_PLUGINS_H
#define THIMBLE_RUNTIME_PLUGINS_H

#include "runtime/executor.h"

#include <thimble/plugin.h>

// Room for the distinct plugins of the plan, so that it does not depend on the options.
EnginePlugin *engine_plugins_carve(const thimble_engine *engine, Carver *carver);
thimble_status engine_find_plugins(thimble_engine *engine, const thimble_engine_options *options,
                                   thimble_error *error);

PluginInstances plugin_instances_carve(const thimble_engine *engine, Carver *carver);
// A context's, for `only` one profile or ANY_PROFILE, or the engine's originals. These need the
// CUDA context current. The second follows even a failure.
thimble_status plugin_instances_create(const thimble_engine *engine, int only,
                                       PluginInstances *instances, thimble_error *error);
void plugin_instances_destroy(const thimble_engine *engine, const PluginInstances *instances);

// `call` comes with what is particular to the back end, and is completed here.
thimble_status call_plugin(const Launch *launch, thimble_plugin_call *call, thimble_error *error);

#endif
