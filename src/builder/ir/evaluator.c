#include "builder/ir/evaluator.h"

#include "base/element.h"
#include "builder/ir/expr_map.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"

#include <string.h>

enum {
    STRIP = 512,
    TILE_ROWS = 32,
    TILE_COLUMNS = STRIP / TILE_ROWS
};

// One part of the expression, with its value at each point of the strip.
typedef struct Column {
    const Expr *part;
    struct Column *arguments[3];
    Value *values;
    int64_t strip; // the values are current while these two match the evaluator's
    int64_t term;
    const void *elements; // of a read
    int64_t element_count;
    thimble_type element_type;
} Column;

typedef struct Evaluator {
    const Node *map;
    const SymbolValues *symbols;
    int64_t extents[MAX_AXES];
    int64_t (*indices)[STRIP];
    int count; // of points in the strip
    int64_t strip;
    int64_t term; // changes whenever the reduced indices do
    int64_t terms_seen;
} Evaluator;

static const Value *evaluate(Evaluator *evaluator, Column *column);

static void read_elements(const Column *column, const Value *is_valid, const Value *offsets,
                          int count) {
    bool is_float32 = column->element_type == THIMBLE_FLOAT32;
    bool is_float16 = column->element_type == THIMBLE_FLOAT16;
    for (int i = 0; i < count; i++) {
        int64_t offset = offsets[i].integer;
        if (!is_valid[i].integer) {
            column->values[i].integer = 0;
        } else if (offset < 0 || offset >= column->element_count) {
            graph_fail(column->part->graph, THIMBLE_ERROR_INTERNAL,
                       "a read of \"%s\" is out of range", column->part->tensor->name);
        } else if (is_float32) {
            column->values[i].real = ((const float *)column->elements)[offset];
        } else if (is_float16) {
            column->values[i].real = float16_to_float(((const uint16_t *)column->elements)[offset]);
        } else {
            column->values[i] = value_load(column->element_type, column->elements, offset);
        }
    }
}

// Packing weights is nearly all index arithmetic, so that has loops of its own.
static bool apply_index_arithmetic(Operation op, const Value *a, const Value *b, Value *result,
                                   int count) {
    switch (op) {
    case OP_ADD:
        for (int i = 0; i < count; i++) {
            result[i].integer = (int64_t)((uint64_t)a[i].integer + (uint64_t)b[i].integer);
        }
        return true;
    case OP_MULTIPLY:
        for (int i = 0; i < count; i++) {
            result[i].integer = (int64_t)((uint64_t)a[i].integer * (uint64_t)b[i].integer);
        }
        return true;
    case OP_LESS:
        for (int i = 0; i < count; i++) {
            result[i].integer = a[i].integer < b[i].integer;
        }
        return true;
    default:
        return false;
    }
}

// A strip of a concatenation mostly lies within one source, and then the others need no work.
static bool choose_whole_strip(Evaluator *evaluator, Column *column) {
    const Value *conditions = evaluate(evaluator, column->arguments[0]);
    for (int i = 1; i < evaluator->count; i++) {
        if (conditions[i].integer != conditions[0].integer) {
            return false;
        }
    }
    const Value *chosen = evaluate(evaluator, column->arguments[conditions[0].integer ? 1 : 2]);
    memcpy(column->values, chosen, (size_t)evaluator->count * sizeof *chosen);
    return true;
}

static void apply(Evaluator *evaluator, Column *column) {
    const Expr *part = column->part;
    if (part->op == OP_SELECT && choose_whole_strip(evaluator, column)) {
        return;
    }
    const Value *arguments[3] = {column->values, column->values, column->values};
    for (int k = 0; k < part->argument_count; k++) {
        arguments[k] = evaluate(evaluator, column->arguments[k]);
    }
    if (part->op == OP_READ) {
        read_elements(column, arguments[0], arguments[1], evaluator->count);
        return;
    }
    ValueType argument_type = part->arguments[part->argument_count - 1]->type;
    if (argument_type == VALUE_INTEGER &&
        apply_index_arithmetic(part->op, arguments[0], arguments[1], column->values,
                               evaluator->count)) {
        return;
    }
    for (int i = 0; i < evaluator->count; i++) {
        Value point[] = {arguments[0][i], arguments[1][i], arguments[2][i]};
        column->values[i] = operation_apply(part->op, part->type, argument_type, point);
    }
}

static void move_to_term(Evaluator *evaluator, int64_t term) {
    const Node *map = evaluator->map;
    for (int axis = map->axis_count - 1; axis >= 0; axis--) {
        if (map->reduced >> axis & 1) {
            for (int i = 0; i < evaluator->count; i++) {
                evaluator->indices[axis][i] = term % evaluator->extents[axis];
            }
            term /= evaluator->extents[axis];
        }
    }
    evaluator->term = ++evaluator->terms_seen;
}

// Floats are reduced as doubles, and a variance by Welford's method.
static void reduce(Evaluator *evaluator, Column *column) {
    const Expr *part = column->part;
    ValueType type = part->type == VALUE_INTEGER ? VALUE_INTEGER : VALUE_DOUBLE;
    int64_t terms = expr_evaluate(node_extent_product(evaluator->map, evaluator->map->reduced),
                                  evaluator->symbols);
    Value start = reduction_start(part)->value;
    double means[STRIP] = {0};
    for (int i = 0; i < evaluator->count; i++) {
        column->values[i] = start;
    }
    for (int64_t term = 0; term < terms; term++) {
        move_to_term(evaluator, term);
        const Value *next = evaluate(evaluator, column->arguments[0]);
        for (int i = 0; i < evaluator->count; i++) {
            Value pair[] = {column->values[i], next[i]};
            if (part->op == OP_REDUCE_VARIANCE) {
                double distance = next[i].real - means[i];
                means[i] += distance / (double)(term + 1);
                pair[1].real = distance * (next[i].real - means[i]);
            }
            column->values[i] = operation_apply(reduction_step(part->op), type, type, pair);
        }
    }
    for (int i = 0; i < evaluator->count && type != VALUE_INTEGER; i++) {
        column->values[i].real /= part->op == OP_REDUCE_VARIANCE ? (double)terms : 1;
        column->values[i] = operation_apply(OP_CONVERT, part->type, type, &column->values[i]);
    }
}

static const Value *evaluate(Evaluator *evaluator, Column *column) {
    const Expr *part = column->part;
    bool is_steady = !(part->axes & evaluator->map->reduced) || operation_is_reduction(part->op);
    bool is_current =
        column->strip == evaluator->strip && (is_steady || column->term == evaluator->term);
    if (is_current || part->op == OP_CONSTANT || part->op == OP_SYMBOL) {
        return column->values;
    }
    if (part->op == OP_INDEX) {
        return (const Value *)evaluator->indices[part->value.integer];
    }
    if (operation_is_reduction(part->op)) {
        reduce(evaluator, column);
    } else {
        apply(evaluator, column);
    }
    column->strip = evaluator->strip;
    column->term = evaluator->term;
    return column->values;
}

// Sets the indices of the next points, counting `position` up like an odometer.
static void fill_indices(Evaluator *evaluator, const int64_t *dims, int rank, int64_t *position) {
    for (int done = 0; done < evaluator->count && rank > 0;) {
        int64_t row_left = dims[rank - 1] - position[rank - 1];
        int run = row_left < evaluator->count - done ? (int)row_left : evaluator->count - done;
        for (int axis = 0; axis < rank; axis++) {
            int64_t step = axis == rank - 1;
            int64_t first = position[axis];
            int64_t *indices = evaluator->indices[axis] + done;
            for (int i = 0; i < run; i++) {
                indices[i] = first + step * i;
            }
        }
        done += run;
        position[rank - 1] += run;
        for (int axis = rank - 1; axis > 0 && position[axis] == dims[axis]; axis--) {
            position[axis] = 0;
            position[axis - 1]++;
        }
    }
    evaluator->term = ++evaluator->terms_seen;
}

static const Expr *read_row_major(const Expr *part, void *user) {
    (void)user;
    if (part->op != OP_LOAD) {
        return part;
    }
    const Shape *shape = &part->tensor->shape;
    const Expr *offset =
        flatten_indices(part->graph, part->arguments + 1, shape->dims, shape->rank);
    return expr_read(part->tensor, offset, part->arguments[0]);
}

static Column *make_columns(const ExprList *parts, Value *storage, const MapInputs *inputs) {
    Graph *graph = parts->items[0]->graph;
    Column *columns = WORK_NEW(graph->work, Column, (size_t)parts->count);
    ExprMap by_part = {0};
    for (int i = 0; i < parts->count; i++) {
        const Expr *part = parts->items[i];
        Column *column = &columns[i];
        column->part = part;
        column->values = storage + (size_t)i * STRIP;
        expr_map_put(&by_part, part)->pointer = column;
        for (int k = 0; k < part->argument_count; k++) {
            column->arguments[k] = expr_map_find(&by_part, part->arguments[k])->pointer;
        }
        Value fixed = part->op == OP_SYMBOL
                          ? (Value){.integer = expr_evaluate(part, inputs->symbols)}
                          : part->value;
        for (int k = 0; k < STRIP; k++) {
            column->values[k] = fixed;
        }
        if (part->tensor) {
            column->elements =
                inputs->elements_of(inputs->user, part->tensor, &column->element_type);
            column->element_count =
                expr_evaluate(shape_element_count(graph, &part->tensor->shape), inputs->symbols);
        }
    }
    return columns;
}

static void narrow(const Value *values, int count, thimble_type type, void *elements) {
    for (int i = 0; i < count; i++) {
        if (type == THIMBLE_FLOAT32) {
            ((float *)elements)[i] = (float)values[i].real;
        } else if (type == THIMBLE_FLOAT16) {
            ((uint16_t *)elements)[i] = float_to_float16((float)values[i].real);
        } else {
            value_store(type, elements, i, values[i]);
        }
    }
}

// Whether it is a large matrix that reads down the columns of another.
static bool transposes(const Node *map, const ExprList *parts, const int64_t *dims) {
    enum {
        LONGEST_ROW = 1 << 20
    };
    if (map->reduced || map->axis_count != 2 || dims[0] < TILE_ROWS || dims[1] < STRIP ||
        dims[1] > LONGEST_ROW) {
        return false;
    }
    for (int i = 0; i < parts->count; i++) {
        const Expr *rest = NULL;
        const Expr *stride = NULL;
        if (parts->items[i]->op == OP_READ &&
            expr_split_linear(parts->items[i]->arguments[1], 1, &rest, &stride) &&
            stride->min >= TILE_ROWS) {
            return true;
        }
    }
    return false;
}

// Row by row, each element of a transposition would be a cache miss.
static void evaluate_in_tiles(Evaluator *evaluator, Column *result, const int64_t *dims,
                              thimble_type type, ConstantSink sink, void *sink_user) {
    Work *work = result->part->graph->work;
    size_t size = type_size(type);
    char *rows = work_borrow(work, TILE_ROWS * (size_t)dims[1] * size);
    for (int64_t top = 0; top < dims[0]; top += TILE_ROWS) {
        int height = dims[0] - top < TILE_ROWS ? (int)(dims[0] - top) : TILE_ROWS;
        for (int64_t left = 0; left < dims[1]; left += TILE_COLUMNS) {
            int width = dims[1] - left < TILE_COLUMNS ? (int)(dims[1] - left) : TILE_COLUMNS;
            evaluator->count = 0;
            for (int row = 0; row < height; row++) {
                for (int column = 0; column < width; column++, evaluator->count++) {
                    evaluator->indices[0][evaluator->count] = top + row;
                    evaluator->indices[1][evaluator->count] = left + column;
                }
            }
            evaluator->strip++;
            const Value *values = evaluate(evaluator, result);
            for (int row = 0; row < height; row++, values += width) {
                narrow(values, width, type, rows + (size_t)(row * dims[1] + left) * size);
            }
        }
        sink(sink_user, rows, (size_t)(height * dims[1]));
    }
    work_give_back(work, rows);
}

void evaluate_map(const Node *map, int output, const MapInputs *inputs, thimble_type type,
                  ConstantSink sink, void *sink_user) {
    const Shape *shape = &map->outputs[output]->shape;
    Graph *graph = map->outputs[output]->graph;
    Evaluator evaluator = {map, inputs->symbols};
    for (int axis = 0; axis < map->axis_count; axis++) {
        evaluator.extents[axis] = expr_evaluate(map->extents[axis], inputs->symbols);
    }
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        dims[axis] = expr_evaluate(shape->dims[axis], inputs->symbols);
    }

    ExprList parts = {0};
    expr_collect(expr_rewrite(map->values[output], read_row_major, NULL), &parts);
    size_t strip_bytes = STRIP * sizeof(Value);
    Value *storage = work_borrow(graph->work, (size_t)parts.count * strip_bytes);
    void *elements = work_borrow(graph->work, strip_bytes);
    evaluator.indices = work_borrow(graph->work, MAX_AXES * strip_bytes);
    Column *columns = make_columns(&parts, storage, inputs);

    int64_t position[MAX_RANK] = {0};
    int64_t left = expr_evaluate(shape_element_count(graph, shape), inputs->symbols);
    if (transposes(map, &parts, dims)) {
        evaluate_in_tiles(&evaluator, &columns[parts.count - 1], dims, type, sink, sink_user);
        left = 0;
    }
    for (; left > 0; left -= STRIP) {
        evaluator.count = left < STRIP ? (int)left : STRIP;
        evaluator.strip++;
        // Reductions move the indices, so they all come first.
        if (map->reduced) {
            int64_t start[MAX_RANK];
            memcpy(start, position, sizeof start);
            fill_indices(&evaluator, dims, shape->rank, start);
        }
        for (int i = 0; i < parts.count; i++) {
            if (operation_is_reduction(parts.items[i]->op)) {
                evaluate(&evaluator, &columns[i]);
            }
        }
        fill_indices(&evaluator, dims, shape->rank, position);
        narrow(evaluate(&evaluator, &columns[parts.count - 1]), evaluator.count, type, elements);
        sink(sink_user, elements, (size_t)evaluator.count);
    }
    work_give_back(graph->work, evaluator.indices);
    work_give_back(graph->work, elements);
    work_give_back(graph->work, storage);
}
