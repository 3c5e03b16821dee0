#include "format/plugin_step.h"

#include "base/element.h"
#include "base/options.h"

#include <stdio.h>
#include <string.h>

static bool are_sizes(const Plan *plan, const uint32_t *words, uint32_t count, bool only_integers) {
    for (uint32_t i = 0; i < count; i++) {
        if (words[i] >= plan->size_count ||
            (only_integers && plan->sizes[words[i]].type != VALUE_INTEGER)) {
            return false;
        }
    }
    return true;
}

static bool has_valid_tensors(const Plan *plan, const PlanStep *step, uint32_t at) {
    for (uint32_t i = 0; i + PLUGIN_SCRATCH_OPERANDS < step->operand_count; i++) {
        if (step->word_count - at < 2) {
            return false;
        }
        uint32_t type = step->words[at++];
        uint32_t rank = step->words[at++];
        bool is_left_out = type == 0 && i < step->words[PLUGIN_WORD_INPUTS];
        if ((type_size((thimble_type)type) == 0 && !is_left_out) || rank > THIMBLE_MAX_RANK ||
            rank > step->word_count - at || !are_sizes(plan, step->words + at, rank, true)) {
            return false;
        }
        at += rank;
    }
    return at == step->word_count ||
           step->word_count - at - 1 == ((uint64_t)step->words[at] + 3) / 4;
}

bool plugin_step_is_valid(const Plan *plan, const PlanProgram *program, const PlanStep *step) {
    if (step->word_count < PLUGIN_FIXED_WORDS) {
        return false;
    }
    uint32_t inputs = step->words[PLUGIN_WORD_INPUTS];
    uint32_t outputs = step->words[PLUGIN_WORD_OUTPUTS];
    uint32_t arguments = step->words[PLUGIN_WORD_ARGUMENTS];
    if (inputs > THIMBLE_PLUGIN_MAX_INPUTS || outputs > THIMBLE_PLUGIN_MAX_OUTPUTS ||
        arguments > THIMBLE_PLUGIN_MAX_ARGUMENTS ||
        arguments > step->word_count - PLUGIN_FIXED_WORDS ||
        step->operand_count != inputs + outputs + PLUGIN_SCRATCH_OPERANDS) {
        return false;
    }
    const PlanBuffer *thread_scratch = &program->buffers[step->operands[step->operand_count - 1]];
    return thread_scratch->per_thread &&
           are_sizes(plan, step->words + PLUGIN_FIXED_WORDS, arguments, false) &&
           has_valid_tensors(plan, step, PLUGIN_FIXED_WORDS + arguments);
}

const void *plugin_step_state(const PlanStep *step, size_t *size) {
    uint32_t at = PLUGIN_FIXED_WORDS + step->words[PLUGIN_WORD_ARGUMENTS];
    for (uint32_t i = 0; i + PLUGIN_SCRATCH_OPERANDS < step->operand_count; i++) {
        at += 2 + step->words[at + 1];
    }
    *size = at < step->word_count ? step->words[at] : 0;
    return at < step->word_count ? &step->words[at + 1] : NULL;
}

// ---- Lists of plugins ----

PluginName plugin_full_name(const thimble_plugin *plugin) {
    const char *domain = plugin->domain ? plugin->domain : "";
    PluginName name;
    snprintf(name.text, sizeof name.text, "%s%s%s", domain, domain[0] ? "." : "", plugin->name);
    return name;
}

const thimble_plugin *plugins_find(const thimble_plugin *plugins, int count,
                                   const char *full_name) {
    for (int i = 0; i < count; i++) {
        if (strcmp(plugin_full_name(&plugins[i]).text, full_name) == 0) {
            return &plugins[i];
        }
    }
    return NULL;
}

static thimble_status check_plugin(const thimble_plugin *plugin, int index, thimble_error *error) {
    if (plugin->interface_version < 1 || plugin->interface_version > THIMBLE_PLUGIN_INTERFACE) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "plugin %d is for interface %d, but Thimble " THIMBLE_VERSION " has 1 to %d. "
                    "Set its interface_version to THIMBLE_PLUGIN_INTERFACE, or upgrade Thimble",
                    index, plugin->interface_version, THIMBLE_PLUGIN_INTERFACE);
    }
    TRY(CHECK_OPTIONS(plugin, error));
    if (!plugin->name || !plugin->name[0] || !plugin->describe ||
        strlen(plugin_full_name(plugin).text) + 1 == PLUGIN_NAME_CAPACITY) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "plugin %d needs a describe function, and a name that is under %d bytes with "
                    "its domain",
                    index, PLUGIN_NAME_CAPACITY - 1);
    }
    return THIMBLE_OK;
}

thimble_status plugins_check(const thimble_plugin *plugins, int count, thimble_error *error) {
    if (count < 0 || (count > 0 && !plugins)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the list of %d plugins is not valid", count);
    }
    for (int i = 0; i < count; i++) {
        TRY(check_plugin(&plugins[i], i, error));
        PluginName name = plugin_full_name(&plugins[i]);
        if (plugins_find(plugins, i, name.text)) {
            return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                        "two plugins are called %s. Leave one of them out", name.text);
        }
    }
    return THIMBLE_OK;
}

const char *plugin_message(thimble_error *error) {
    error->message[sizeof error->message - 1] = '\0';
    return error->message[0] ? error->message : "it gave no reason";
}
