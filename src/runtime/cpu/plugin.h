// Gives a plugin the context's threads.
#ifndef THIMBLE_RUNTIME_CPU_PLUGIN_H
#define THIMBLE_RUNTIME_CPU_PLUGIN_H

#include "runtime/cpu/cpu.h"
#include "runtime/executor.h"

thimble_status cpu_call_plugin(const Launch *launch, CpuWorkers *workers, thimble_error *error);

#endif
