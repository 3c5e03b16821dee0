// Builds the quickest engine that fits a budget. docs/budgets.md describes the means.
#ifndef THIMBLE_BUILDER_BUDGET_FIT_H
#define THIMBLE_BUILDER_BUDGET_FIT_H

#include "builder/build.h"

// `graph` and `request` come from prepare_graph.
void build_within_budget(const Build *build, Graph *graph, const EngineRequest *request);

#endif
