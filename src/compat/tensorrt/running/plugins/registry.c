// The process's creators. A library registers its own while it loads.
#include "base/options.h"
#include "base/system.h"
#include "compat/tensorrt/running/plugins/plugin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct RegisteredCreator {
    struct RegisteredCreator *next;
    thimble_trt_creator creator;
    TrtName name;
    char texts[3][TRT_NAME_CAPACITY]; // of its identity
    thimble_plugin calls;
} RegisteredCreator;

static Monitor lock = MONITOR_INITIALIZER;
static RegisteredCreator *creators;

static const char *keep(char copy[TRT_NAME_CAPACITY], const char *text) {
    snprintf(copy, TRT_NAME_CAPACITY, "%s", text ? text : "");
    return copy;
}

thimble_status thimble_trt_register_creator(const thimble_trt_creator *creator,
                                            thimble_error *error) {
    if (!creator || !creator->user || !creator->list_fields || !creator->create) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a creator needs its functions and its user");
    }
    RegisteredCreator *added = calloc(1, sizeof *added);
    if (!added) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    const thimble_trt_identity *given = &creator->identity;
    added->creator = *creator;
    added->creator.identity = (thimble_trt_identity){keep(added->texts[0], given->name),
                                                     keep(added->texts[1], given->version),
                                                     keep(added->texts[2], given->space)};
    added->name = trt_plugin_name(given);
    added->calls = trt_plugin_calls(&added->name, &added->creator, true);
    monitor_lock(&lock);
    thimble_status status = thimble_plugin_register(&added->calls, error);
    RegisteredCreator **end = &creators;
    while (*end) {
        end = &(*end)->next;
    }
    *end = status == THIMBLE_OK ? added : NULL;
    monitor_unlock(&lock);
    if (status != THIMBLE_OK) {
        free(added);
    }
    return status;
}

bool thimble_trt_unregister_creator(const void *user) {
    monitor_lock(&lock);
    RegisteredCreator **link = &creators;
    while (*link && (*link)->creator.user != user) {
        link = &(*link)->next;
    }
    RegisteredCreator *removed = *link;
    bool is_found = removed != NULL;
    if (is_found) {
        *link = removed->next;
        thimble_plugin_unregister(&removed->calls);
    }
    monitor_unlock(&lock);
    free(removed);
    return is_found;
}

const thimble_trt_creator *thimble_trt_creator_at(int index) {
    monitor_lock(&lock);
    const RegisteredCreator *each = index >= 0 ? creators : NULL;
    for (; each && index > 0; each = each->next) {
        index--;
    }
    monitor_unlock(&lock);
    return each ? &each->creator : trt_standard_creator(index);
}

const thimble_trt_creator *trt_creator_named(const char *name) {
    const thimble_trt_creator *found = NULL;
    monitor_lock(&lock);
    for (const RegisteredCreator *each = creators; each && !found; each = each->next) {
        found = strcmp(each->name.text, name) == 0 ? &each->creator : NULL;
    }
    monitor_unlock(&lock);
    for (int i = 0; !found && trt_standard_creator(i); i++) {
        const thimble_trt_creator *each = trt_standard_creator(i);
        found = strcmp(trt_plugin_name(&each->identity).text, name) == 0 ? each : NULL;
    }
    return found;
}

const thimble_trt_creator *thimble_trt_find_creator(const char *name, const char *version,
                                                    const char *space) {
    return trt_creator_named(trt_plugin_name(&(thimble_trt_identity){name, version, space}).text);
}

thimble_trt_fields thimble_trt_creator_fields(const thimble_trt_creator *creator) {
    return creator->user ? creator->list_fields(creator->user) : trt_standard_fields(creator);
}
