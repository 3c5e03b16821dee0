// The process's plugins. A library may register one while it loads, and unregister it at exit.
#include "base/options.h"
#include "base/system.h"
#include "format/plugin_step.h"

#include <stdlib.h>
#include <string.h>

typedef struct Registration {
    struct Registration *next;
    const thimble_plugin *plugin;
    PluginName name;
} Registration;

static Monitor lock = MONITOR_INITIALIZER;
static Registration *registrations;

static const thimble_plugin *find_while_locked(const char *name) {
    for (const Registration *each = registrations; each; each = each->next) {
        if (strcmp(each->name.text, name) == 0) {
            return each->plugin;
        }
    }
    return NULL;
}

thimble_status thimble_plugin_register(const thimble_plugin *plugin, thimble_error *error) {
    TRY(plugins_check(plugin, 1, error));
    const PluginName name = plugin_full_name(plugin);
    Registration *added = malloc(sizeof *added);
    if (!added) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    monitor_lock(&lock);
    bool is_taken = find_while_locked(name.text) != NULL;
    if (!is_taken) {
        *added = (Registration){registrations, plugin, name};
        registrations = added;
    }
    monitor_unlock(&lock);
    if (is_taken) {
        free(added);
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "a plugin %s is registered already", name.text);
    }
    return THIMBLE_OK;
}

void thimble_plugin_unregister(const thimble_plugin *plugin) {
    monitor_lock(&lock);
    Registration **link = &registrations;
    while (*link && (*link)->plugin != plugin) {
        link = &(*link)->next;
    }
    Registration *removed = *link;
    if (removed) {
        *link = removed->next;
    }
    monitor_unlock(&lock);
    free(removed);
}

const thimble_plugin *thimble_plugin_find(const char *name) {
    monitor_lock(&lock);
    const thimble_plugin *plugin = name ? find_while_locked(name) : NULL;
    monitor_unlock(&lock);
    return plugin;
}
