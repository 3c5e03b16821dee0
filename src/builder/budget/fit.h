// Builds the quickest engine that fits a budget. docs/budgets.md describes the means.
#ifndef THIMBLE_BUILDER_BUDGET_FIT_H
#define THIMBLE_BUILDER_BUDGET_FIT_H

#include "builder/stages/stages.h"

// Refuses what can be seen in an imported graph, before anything takes time.
void check_budget_is_possible(const Build *build, Graph *graph);
// Each attempt has a graph of its own.
void build_within_budget(Work *work, const Build *build);

#endif
