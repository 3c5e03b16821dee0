// A plugin with no operators. It takes on the environment's locale, as many a host program does.
#include <thimble/plugin.h>

#include <locale.h>
#include <stdlib.h>

const thimble_plugin *thimble_plugin_list(int *count) {
    if (!setlocale(LC_ALL, "") || localeconv()->decimal_point[0] != ',') {
        abort();
    }
    *count = 0;
    return NULL;
}
