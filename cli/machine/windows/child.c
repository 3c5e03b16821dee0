// Windows cannot fork, so the work is done in this process, and the libraries that it opens stay.
#include "machine/child.h"

thimble_status call_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, thimble_error *error) {
    (void)name;
    (void)result_size;
    return work(argument, result, error);
}

thimble_status open_in_child(const char *name, ChildWork work, const void *argument, void *result,
                             size_t result_size, int *descriptor, thimble_error *error) {
    (void)descriptor;
    return call_in_child(name, work, argument, result, result_size, error);
}
