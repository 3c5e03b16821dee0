#include "pairs.h"

#include "api.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t place_of(const OrtKeyValuePairs *pairs, const char *key) {
    size_t place = 0;
    while (place < pairs->count && strcmp(pairs->keys[place], key) != 0) {
        place++;
    }
    return place;
}

static bool grow(char ***texts, size_t count) {
    char **longer = realloc(*texts, (count + 1) * sizeof *longer);
    *texts = longer ? longer : *texts;
    return longer != NULL;
}

OrtStatus *pairs_set(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    if (!key || !value) {
        return REFUSE("a key or a value must not be NULL");
    }
    size_t place = place_of(pairs, key);
    if (place < pairs->count) {
        return set_text(&pairs->values[place], value);
    }
    char *own_key = strdup(key);
    char *own_value = strdup(value);
    if (!own_key || !own_value || !grow(&pairs->keys, place) || !grow(&pairs->values, place)) {
        free(own_key);
        free(own_value);
        return out_of_memory();
    }
    pairs->keys[place] = own_key;
    pairs->values[place] = own_value;
    pairs->count++;
    return NULL;
}

OrtStatus *pairs_set_number(OrtKeyValuePairs *pairs, const char *key, int64_t number) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    return pairs_set(pairs, key, text);
}

OrtStatus *pairs_set_each(OrtKeyValuePairs *pairs, const char *const *keys,
                          const char *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        PASS_ON(pairs_set(pairs, keys ? keys[i] : NULL, values ? values[i] : NULL));
    }
    return NULL;
}

OrtStatus *pairs_add_all(OrtKeyValuePairs *pairs, const OrtKeyValuePairs *source) {
    return pairs_set_each(pairs, (const char *const *)source->keys,
                          (const char *const *)source->values, source->count);
}

const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    size_t place = key ? place_of(pairs, key) : pairs->count;
    return place < pairs->count ? pairs->values[place] : NULL;
}

void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    size_t place = key ? place_of(pairs, key) : pairs->count;
    if (place < pairs->count) {
        free(pairs->keys[place]);
        free(pairs->values[place]);
        size_t bytes = (--pairs->count - place) * sizeof(char *);
        memmove(pairs->keys + place, pairs->keys + place + 1, bytes);
        memmove(pairs->values + place, pairs->values + place + 1, bytes);
    }
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        free(pairs->keys[i]);
        free(pairs->values[i]);
    }
    free(pairs->keys);
    free(pairs->values);
    *pairs = (OrtKeyValuePairs){0};
}

static void CreateKeyValuePairs(OrtKeyValuePairs **pairs) {
    *pairs = calloc(1, sizeof **pairs);
}

static void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs) {
        pairs_clear(pairs);
        free(pairs);
    }
}

OrtStatus *pairs_clone(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **copy) {
    ALLOCATE(*copy, 0);
    OrtStatus *status = pairs_add_all(*copy, pairs);
    if (status) {
        ReleaseKeyValuePairs(*copy);
        *copy = NULL;
    }
    return status;
}

static void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *value) {
    ReleaseStatus(pairs_set(pairs, key, value));
}

static void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                             const char *const **values, size_t *count) {
    *keys = (const char *const *)pairs->keys;
    *values = (const char *const *)pairs->values;
    *count = pairs->count;
}

void give_pair_calls(OrtApi *api) {
    GIVE(CreateKeyValuePairs);
    GIVE(AddKeyValuePair);
    GIVE(GetKeyValue);
    GIVE(GetKeyValuePairs);
    GIVE(RemoveKeyValuePair);
    GIVE(ReleaseKeyValuePairs);
}
