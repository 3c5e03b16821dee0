// The public functions that need no engine.
#include "base/element.h"

const char *thimble_version(void) {
    return THIMBLE_VERSION;
}

size_t thimble_type_size(thimble_type type) {
    return type_size(type);
}

const char *thimble_type_name(thimble_type type) {
    return type_name(type);
}
