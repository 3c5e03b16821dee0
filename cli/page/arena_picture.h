// The arena as an SVG: steps across, addresses up, and a box for each buffer.
#ifndef THIMBLE_CLI_PAGE_ARENA_PICTURE_H
#define THIMBLE_CLI_PAGE_ARENA_PICTURE_H

#include "page/arena_map.h"

#include <stdio.h>

// The map has at least one buffer. The page supplies the styles of the classes.
void draw_arena(FILE *page, const ArenaMap *map);
// "tensor", "scratch" or "streamed".
const char *buffer_kind(const thimble_buffer_info *buffer);

#endif
