// The values of a graph's symbols in one of an engine's profiles.
#ifndef THIMBLE_BUILDER_PLAN_PROFILES_H
#define THIMBLE_BUILDER_PLAN_PROFILES_H

#include "builder/plan/write_engine.h"

typedef enum WhichShapes {
    SHAPES_OPT,
    SHAPES_LARGEST, // an axis with no bound stays at opt
    SHAPES_BOUNDS   // what no symbol exceeds
} WhichShapes;

SymbolValues profile_symbols(const Graph *graph, const EngineRequest *request, int profile,
                             WhichShapes which);

#endif
