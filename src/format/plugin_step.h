// The words of a STEP_PLUGIN, and the lists of plugins that builder and runtime are given.
#ifndef THIMBLE_FORMAT_PLUGIN_STEP_H
#define THIMBLE_FORMAT_PLUGIN_STEP_H

#include "base/status.h"
#include "format/plan.h"

#include <thimble/plugin.h>

// After these come a size for each argument, and then for each input and output its type, its rank
// and a size for each axis. A node that was configured ends with the number of bytes in its state,
// and those. The operands are the inputs, the outputs and the two kinds of scratch.
enum {
    PLUGIN_WORD_VERSION,
    PLUGIN_WORD_INPUTS,
    PLUGIN_WORD_OUTPUTS,
    PLUGIN_WORD_ARGUMENTS,
    PLUGIN_FIXED_WORDS
};

enum {
    PLUGIN_SCRATCH_OPERANDS = 2,
    PLUGIN_NAME_CAPACITY = 256,
    PLUGIN_MAX_STATE_BYTES = 1 << 30
};

// The step's operands are known to be buffers of the program.
bool plugin_step_is_valid(const Plan *plan, const PlanProgram *program, const PlanStep *step);

// Of a valid step. NULL if it was not configured.
const void *plugin_step_state(const PlanStep *step, size_t *size);

// "domain.name", or the name alone for ONNX's own domain.
typedef struct PluginName {
    char text[PLUGIN_NAME_CAPACITY];
} PluginName;

PluginName plugin_full_name(const thimble_plugin *plugin);
thimble_status plugins_check(const thimble_plugin *plugins, int count, thimble_error *error);
// NULL if there is none.
const thimble_plugin *plugins_find(const thimble_plugin *plugins, int count, const char *full_name);
// Makes what a plugin's function left in `error` safe to print.
const char *plugin_message(thimble_error *error);

#endif
