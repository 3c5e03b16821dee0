// trtexec's lists, such as a:1x3,'b:0':2, and finding the item for a tensor.
#ifndef THIMBLE_TRTEXEC_ITEMS_H
#define THIMBLE_TRTEXEC_ITEMS_H

#include "settings.h"

// Adds the list's items to the settings, which have room for them.
thimble_status items_parse(Settings *settings, ItemRole role, char *list, thimble_error *error);

// A name may hold one *, which stands for any text.
bool name_matches(const char *name, const char *pattern);
// The last item with exactly this name, else the last whose pattern matches, else NULL.
const Item *find_item(const Settings *settings, ItemRole role, int profile, const char *name);
int count_items(const Settings *settings, ItemRole role);

// Fails if an item of this role matches none of the inputs.
thimble_status check_item_names(const Settings *settings, ItemRole role, const thimble_port *inputs,
                                int count, thimble_error *error);

#endif
