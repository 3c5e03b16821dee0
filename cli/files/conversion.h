// Puts a file's values into an input of another type, as long as each of them fits.
#ifndef THIMBLE_CLI_FILES_CONVERSION_H
#define THIMBLE_CLI_FILES_CONVERSION_H

#include "files/tensor_file.h"

// Fails if no value of the type `stored` should go into the request's input.
thimble_status conversion_check(const TensorRequest *request, thimble_type stored,
                                thimble_error *error);
// `element` is little-endian, and of the type `stored`. A float may be rounded to a narrower float;
// any other change of value fails.
thimble_status conversion_store(const TensorRequest *request, thimble_type stored,
                                const void *element, HostTensor *tensor, size_t index,
                                thimble_error *error);
// Tells the user, if the types differ.
void conversion_notice(const TensorRequest *request, thimble_type stored);

#endif
