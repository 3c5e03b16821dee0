#include "builder/plan/size_table.h"

#include "builder/ir/value_limits.h"

static SizeId add_row(SizeTable *table, const Expr *size) {
    const ExprMapEntry *known = expr_map_find(&table->ids, size);
    if (known) {
        return (SizeId)known->value.integer;
    }
    PlanSize row = {.op = size->op, .type = size->type, .value = size->value};
    if (size->op == OP_LOAD) {
        row.value.integer =
            (int64_t)size->tensor->input_index * MOST_SIZE_ELEMENTS + input_element(size);
    } else if (size->op == OP_SYMBOL) {
        size_table_forecast(table, &size->graph->symbols.items[size->value.integer]);
    }
    for (int i = 0; i < operation_arity(size->op); i++) {
        row.arguments[i] = add_row(table, size->arguments[i]);
    }
    expr_map_put(&table->ids, size)->value.integer = table->rows.count;
    LIST_PUSH(size->graph->work, table->rows, row);
    return (SizeId)table->rows.count - 1;
}

SizeId size_table_add(SizeTable *table, const Expr *size) {
    if (!expr_is_size(size)) {
        graph_fail(size->graph, THIMBLE_ERROR_INTERNAL, "internal error: %s is not a size",
                   expr_to_string(size));
    }
    return add_row(table, size);
}

uint32_t size_table_forecast(SizeTable *table, const Symbol *symbol) {
    const Expr *value = symbol->value;
    ExprList loads = {0};
    if (!value || value->contents & (HAS_REDUCTION | HAS_ACCUMULATOR)) {
        return 0;
    }
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (input_element(loads.items[i]) < 0 || !loads.items[i]->tensor->values) {
            return 0;
        }
    }
    return add_row(table, value) + 1;
}
