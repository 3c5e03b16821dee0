// Texts by key, in the order of their first addition.
#ifndef THIMBLE_LIBONNXRUNTIME_PAIRS_H
#define THIMBLE_LIBONNXRUNTIME_PAIRS_H

#include "status.h"

// Zeroed, it is empty.
struct OrtKeyValuePairs {
    size_t count;
    char **keys;
    char **values;
};

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value);
OrtStatus *pairs_set_number(OrtKeyValuePairs *pairs, const char *key, int64_t number);
OrtStatus *pairs_set_each(OrtKeyValuePairs *pairs, const char *const *keys,
                          const char *const *values, size_t count);
OrtStatus *pairs_add_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *source);
// NULL if there is none.
const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key);
void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key);
void pairs_clear(OrtKeyValuePairs *pairs);
// A copy on the heap, for the caller to release.
OrtStatus *pairs_clone(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **copy);

#endif
