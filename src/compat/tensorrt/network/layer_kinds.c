// The types of layer. Each file of layers/ has a family of them.
#include "compat/tensorrt/network/layers/families.h"

#include <string.h>

static const LayerKind PLUGIN_LAYERS[] = {
    {THIMBLE_TRT_PLUGIN, "Plugin", NULL, 0, ANY_NUMBER_OF_INPUTS},
    {THIMBLE_TRT_PLUGIN_V2, "PluginV2", NULL, 0, ANY_NUMBER_OF_INPUTS},
    {THIMBLE_TRT_PLUGIN_V3, "PluginV3", NULL, 0, ANY_NUMBER_OF_INPUTS},
    {0},
};

static const LayerKind *const FAMILIES[] = {
    WINDOW_LAYERS, ARITHMETIC_LAYERS, REDUCING_LAYERS,  MOVING_LAYERS,
    SOURCE_LAYERS, CONTROL_LAYERS,    RECURRENT_LAYERS, PLUGIN_LAYERS,
};

const LayerKind *find_layer_kind(int64_t type) {
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        for (const LayerKind *kind = FAMILIES[i]; kind->label; kind++) {
            if (kind->type == type) {
                return kind;
            }
        }
    }
    return NULL;
}

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    while (words && *words) {
        size_t own = strcspn(words, " ");
        if (own == length && strncmp(words, word, length) == 0) {
            return true;
        }
        words += own + (words[own] == ' ');
    }
    return false;
}

const LayerKind *layer_kind_for_operator(const char *op_type, int *operation) {
    *operation = -1;
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++) {
        for (const LayerKind *kind = FAMILIES[i]; kind->label; kind++) {
            for (int k = 0; kind->operations && kind->operations[k]; k++) {
                if (has_word(kind->operations[k], op_type)) {
                    *operation = k;
                    return kind;
                }
            }
            if (has_word(kind->operators, op_type)) {
                return kind;
            }
        }
    }
    return PLUGIN_LAYERS;
}
