// Turns sizes from expressions into the rows of Plan.sizes.
#ifndef THIMBLE_BUILDER_PLAN_SIZE_TABLE_H
#define THIMBLE_BUILDER_PLAN_SIZE_TABLE_H

#include "builder/ir/expr_map.h"
#include "builder/ir/graph.h"
#include "format/plan.h"

// A zeroed table is empty.
typedef struct SizeTable {
    LIST(PlanSize) rows;
    ExprMap ids;
} SizeTable;

SizeId size_table_add(SizeTable *table, const Expr *size);

// As PlanSymbol.forecast has it.
uint32_t size_table_forecast(SizeTable *table, const Symbol *symbol);

#endif
