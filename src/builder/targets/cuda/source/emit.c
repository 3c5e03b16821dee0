#include "builder/targets/cuda/source/emit.h"

#include "base/element.h"
#include "builder/ir/bytes.h"
#include "builder/ir/checks.h"
#include "builder/targets/cuda/source/overflow.h"
#include "builder/targets/cuda/source/spelling.h"

#include <stdio.h>

struct Scope {
    Kernel *kernel;
    Scope *outer;
    int indent;
    int variable_count; // of the whole function, up to here
    const char *axis_names[MAX_INDEX_AXES];
    ExprMap known;  // to an Operand
    ExprMap wanted; // the reads of the values being computed
};

static Work *work_of(const Scope *scope) {
    return scope->kernel->code.work;
}

// ---- Scopes ----

void emit_line(Scope *scope, const char *format, ...) {
    va_list list;
    va_start(list, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, list) + 1;
    va_end(list);
    char *line = WORK_NEW(work_of(scope), char, size);
    va_start(list, format);
    vsnprintf(line, size, format, list);
    va_end(list);
    text_append(&scope->kernel->code, "%*s%s\n", 4 * scope->indent, "", line);
}

Scope *open_function(Kernel *kernel, const char *head) {
    text_append(&kernel->code, "    METHOD %s const {\n", head);
    Scope *scope = WORK_NEW(kernel->code.work, Scope, 1);
    scope->kernel = kernel;
    scope->indent = 2;
    return scope;
}

Scope *open_spot_function(Kernel *kernel, const char *head) {
    Scope *body = open_function(kernel, head);
    bind_axis(body, AXIS_BATCH, "spot.batch");
    bind_axis(body, AXIS_ROW, "spot.row");
    bind_axis(body, AXIS_PIXEL, "spot.pixel");
    return body;
}

Scope *open_block(Scope *outer, const char *head) {
    emit_line(outer, "%s {", head);
    Scope *scope = WORK_NEW(work_of(outer), Scope, 1);
    scope->kernel = outer->kernel;
    scope->outer = outer;
    scope->indent = outer->indent + 1;
    scope->variable_count = outer->variable_count;
    for (int axis = 0; axis < MAX_INDEX_AXES; axis++) {
        scope->axis_names[axis] = outer->axis_names[axis];
    }
    return scope;
}

void close_scope(Scope *scope) {
    scope->indent--;
    emit_line(scope, "}");
}

void bind_axis(Scope *scope, int axis, const char *name) {
    scope->axis_names[axis] = name;
}

static Operand remember(Scope *scope, const Expr *x, Operand operand) {
    Operand *stored = WORK_NEW(work_of(scope), Operand, 1);
    *stored = operand;
    expr_map_put(&scope->known, x)->pointer = stored;
    return operand;
}

void bind_value(Scope *scope, const Expr *placeholder, const char *name) {
    remember(scope, placeholder, (Operand){name, placeholder->type == VALUE_INTEGER});
}

static const Operand *find_known(Scope *scope, const Expr *x) {
    for (; scope; scope = scope->outer) {
        const ExprMapEntry *entry = expr_map_find(&scope->known, x);
        if (entry) {
            return entry->pointer;
        }
    }
    return NULL;
}

const char *value_type_name(ValueType type) {
    static const char *const names[] = {
        [VALUE_INTEGER] = "long long", [VALUE_FLOAT] = "float", [VALUE_DOUBLE] = "double"};
    return names[type];
}

static const char *declare(Scope *scope, const char *type, const char *value) {
    const char *name = work_format(work_of(scope), "v%d", scope->variable_count++);
    emit_line(scope, "const %s %s = %s;", type, name, value);
    return name;
}

static Operand define(Scope *scope, const Expr *x, const char *value, bool is_wide) {
    const char *type = x->type == VALUE_INTEGER && !is_wide ? "int" : value_type_name(x->type);
    return remember(scope, x, (Operand){declare(scope, type, value), is_wide});
}

// ---- Joining neighbours ----

// The most elements that one access to the tensor can move.
static int widest_access(const Tensor *tensor) {
    bool is_float = value_type_of(tensor->stored_type) == VALUE_FLOAT;
    if (type_is_byte(tensor->stored_type)) {
        return MAX_LANES;
    }
    return is_float ? 16 / (int)type_size(tensor->stored_type) : 1;
}

// The fewest, since a vector is at least a word.
static int narrowest_vector(const Tensor *tensor) {
    return type_is_byte(tensor->stored_type) ? 4 : 2;
}

static const char *unpacker_of(const Tensor *tensor) {
    if (type_is_byte(tensor->stored_type)) {
        return tensor->stored_type == THIMBLE_INT8 ? "byte_in<signed char>"
                                                   : "byte_in<unsigned char>";
    }
    if (tensor->stored_type == THIMBLE_BFLOAT16) {
        return "bfloat_in";
    }
    return tensor->stored_type == THIMBLE_FLOAT16 ? "half_in" : "float_in";
}

// The offset rounded down to a multiple of `width`, or NULL if its place there is not fixed.
static const Expr *aligned_start(const Expr *offset, int width) {
    const Expr *place = expr_modulo(offset, expr_integer(offset->graph, width));
    return expr_is_constant(place) ? expr_subtract(offset, place) : NULL;
}

static const char *vector_type_name(const Tensor *tensor, int width) {
    static const char *const names[] = {[4] = "unsigned", [8] = "uint2", [16] = "uint4"};
    return names[(size_t)width * type_size(tensor->stored_type)];
}

static Operand emit(Scope *scope, const Expr *x, bool is_narrow);

// The arguments of read_element or read_vector.
static const char *emit_address(Scope *scope, const Expr *read, const Expr *offset) {
    const char *position = emit(scope, offset, false).text;
    const char *is_valid = emit(scope, read->arguments[0], false).text;
    return work_format(work_of(scope), "%s, %s, %s", kernel_tensor(scope->kernel, read->tensor),
                       position, is_valid);
}

// Returns false unless the whole aligned vector around the read is wanted.
static bool emit_wide_read(Scope *scope, const Expr *read, int width) {
    const Expr *start = aligned_start(read->arguments[1], width);
    if (!start) {
        return false;
    }
    const Expr *lanes[MAX_LANES];
    for (int lane = 0; lane < width; lane++) {
        lanes[lane] = expr_read(read->tensor, expr_plus(start, lane), read->arguments[0]);
        if (!expr_map_find(&scope->wanted, lanes[lane])) {
            return false;
        }
    }
    Work *work = work_of(scope);
    const char *type = vector_type_name(read->tensor, width);
    const char *address = emit_address(scope, read, start);
    const char *vector =
        declare(scope, type, work_format(work, "read_vector<%s>(%s)", type, address));
    for (int lane = 0; lane < width; lane++) {
        const char *text = work_format(work, "%s(%s, %d)", unpacker_of(read->tensor), vector, lane);
        remember(scope, lanes[lane], (Operand){text});
    }
    return find_known(scope, read) != NULL;
}

static Operand emit_read(Scope *scope, const Expr *read) {
    for (int width = widest_access(read->tensor); width >= narrowest_vector(read->tensor);
         width /= 2) {
        if (emit_wide_read(scope, read, width)) {
            return *find_known(scope, read);
        }
    }
    const char *address = emit_address(scope, read, read->arguments[1]);
    bool is_wide = read->type == VALUE_INTEGER && (read->min < INT32_MIN || read->max > INT32_MAX);
    return define(scope, read, work_format(work_of(scope), "read_element(%s)", address), is_wide);
}

// ---- Values ----

// Not yet held within the byte's range.
static const char *emit_unclamped(Scope *scope, const Quantizer *quantizer) {
    const char *steps = emit(scope, quantizer->steps, false).text;
    return work_format(work_of(scope), "quantize<%d>(%s)", quantizer->zero, steps);
}

// `is_narrow` says that x is a term or factor of something that fits in 32 bits.
static Operand emit(Scope *scope, const Expr *x, bool is_narrow) {
    const Operand *known = find_known(scope, x);
    if (known) {
        return *known;
    }
    if (x->op == OP_CONSTANT) {
        return spell_constant(x);
    }
    if (x->op == OP_READ) {
        return emit_read(scope, x);
    }
    if (x->op == OP_INDEX && scope->axis_names[x->value.integer]) {
        return (Operand){scope->axis_names[x->value.integer]};
    }
    bool is_wide = x->type == VALUE_INTEGER && !is_narrow && !fits_32_bits(scope->kernel, x);
    if (is_host_size(scope->kernel, x)) {
        return define(scope, x, kernel_size(scope->kernel, x), is_wide);
    }
    Tensor *holder = device_size_holder(plan_device_sizes(scope->kernel->lowering->plan), x);
    if (holder) {
        const char *name = kernel_tensor(scope->kernel, holder);
        return define(scope, x, work_format(work_of(scope), "*%s", name), is_wide);
    }
    if (operation_arity(x->op) == 0) {
        graph_fail(x->graph, THIMBLE_ERROR_INTERNAL, "internal error: a kernel has no value for %s",
                   expr_to_string(x));
    }
    Quantizer quantizer;
    if (as_quantizer(x, &quantizer)) {
        int least = least_byte(quantizer.type);
        const char *text = work_format(work_of(scope), "smaller(larger(%s, %d), %d)",
                                       emit_unclamped(scope, &quantizer), least, least + UINT8_MAX);
        return define(scope, x, text, false);
    }
    bool covers_arguments = x->type == VALUE_INTEGER && !is_wide && !is_proved_narrow(x) &&
                            (x->op == OP_ADD || x->op == OP_MULTIPLY);
    Operand arguments[3] = {{""}, {""}, {""}};
    for (int i = 0; i < x->argument_count; i++) {
        arguments[i] = emit(scope, x->arguments[i], covers_arguments);
    }
    return define(scope, x, spell_operation(scope->kernel, x, arguments, is_wide), is_wide);
}

static void note_reads(Scope *scope, const Expr *x) {
    if (!(x->contents & HAS_LOAD) || expr_map_find(&scope->wanted, x) || find_known(scope, x)) {
        return;
    }
    expr_map_put(&scope->wanted, x);
    for (int i = 0; i < x->argument_count; i++) {
        note_reads(scope, x->arguments[i]);
    }
}

const char *const *emit_values(Scope *scope, const ExprList *values) {
    const char **names = WORK_NEW(work_of(scope), const char *, (size_t)values->count);
    for (int i = 0; i < values->count; i++) {
        note_reads(scope, values->items[i]);
    }
    for (int i = 0; i < values->count; i++) {
        names[i] = emit(scope, values->items[i], false).text;
    }
    return names;
}

const char *emit_value(Scope *scope, const Expr *value) {
    return emit_values(scope, &(ExprList){&value, 1})[0];
}

void emit_array(Scope *scope, const char *name, const ExprList *values) {
    const char *const *names = emit_values(scope, values);
    for (int i = 0; i < values->count; i++) {
        emit_line(scope, "%s[%d] = %s;", name, i, names[i]);
    }
}

static void find_invariants(const Expr *x, uint32_t axes, ExprMap *seen, ExprList *invariants) {
    if (expr_map_find(seen, x)) {
        return;
    }
    expr_map_put(seen, x);
    if (!(x->axes & axes) && x->contents & (HAS_LOAD | HAS_ACCUMULATOR)) {
        LIST_PUSH(x->graph->work, *invariants, x);
    }
    for (int i = 0; i < x->argument_count && x->axes & axes; i++) {
        find_invariants(x->arguments[i], axes, seen, invariants);
    }
}

void emit_invariants(Scope *scope, const ExprList *values, uint32_t axes) {
    ExprMap seen = {0};
    ExprList invariants = {0};
    for (int i = 0; i < values->count; i++) {
        find_invariants(values->items[i], axes, &seen, &invariants);
    }
    emit_values(scope, &invariants);
}

// ---- Stores ----

// How many stores from `first` on make one aligned access.
static int run_length(const StoreList *stores, int first) {
    const Store *store = &stores->items[first];
    for (int width = widest_access(store->tensor); width >= narrowest_vector(store->tensor);
         width /= 2) {
        bool is_run =
            first + width <= stores->count && aligned_start(store->offset, width) == store->offset;
        for (int lane = 1; lane < width && is_run; lane++) {
            is_run = store[lane].tensor == store->tensor &&
                     store[lane].offset == expr_plus(store->offset, lane);
        }
        if (is_run) {
            return width;
        }
    }
    return 1;
}

// A vector of bytes is clamped as it is packed.
static const char *emit_stored_value(Scope *scope, const Store *store, int width) {
    Quantizer quantizer;
    if (width > 1 && as_quantizer(store->value, &quantizer) &&
        quantizer.type == store->tensor->stored_type) {
        return declare(scope, "int", emit_unclamped(scope, &quantizer));
    }
    return emit(scope, store->value, false).text;
}

void emit_overflow_check(Scope *scope, const ExprList *values, const char *const *names) {
    Text checked = {work_of(scope)};
    for (int i = 0; i < values->count; i++) {
        if (may_overflow_half(values->items[i])) {
            text_append(&checked, ", %s", names[i]);
        }
    }
    if (checked.length > 0) {
        emit_line(scope, "check_halves(%s%s);", kernel_overflow_slot(scope->kernel),
                  text_string(&checked));
    }
}

static void check_chosen_halves(Scope *scope, const StoreList *stores) {
    ExprList values = {0};
    for (int i = 0; i < stores->count; i++) {
        const Tensor *tensor = stores->items[i].tensor;
        if (tensor->stored_type == THIMBLE_FLOAT16 && tensor->type != THIMBLE_FLOAT16) {
            LIST_PUSH(work_of(scope), values, stores->items[i].value);
        }
    }
    emit_overflow_check(scope, &values, emit_values(scope, &values));
}

static const char *writer_of(const Tensor *tensor, int width) {
    if (tensor->check && !is_generator(tensor->check->report.kind)) {
        return "report_to";
    }
    return type_is_byte(tensor->stored_type) && width > 1 ? "write_bytes_at" : "write_at";
}

void emit_stores(Scope *scope, const StoreList *stores) {
    for (int i = 0; i < stores->count; i++) {
        note_reads(scope, stores->items[i].value);
    }
    Text *elements = WORK_NEW(work_of(scope), Text, (size_t)stores->count);
    for (int first = 0; first < stores->count; first += run_length(stores, first)) {
        int width = run_length(stores, first);
        elements[first] = (Text){work_of(scope)};
        for (int lane = 0; lane < width; lane++) {
            text_append(&elements[first], ", %s",
                        emit_stored_value(scope, &stores->items[first + lane], width));
        }
    }
    for (int first = 0; first < stores->count; first += run_length(stores, first)) {
        const Store *store = &stores->items[first];
        const char *offset = emit(scope, store->offset, false).text;
        emit_line(scope, "%s(%s + %s%s);", writer_of(store->tensor, run_length(stores, first)),
                  kernel_tensor(scope->kernel, store->tensor), offset,
                  text_string(&elements[first]));
    }
    check_chosen_halves(scope, stores);
}
