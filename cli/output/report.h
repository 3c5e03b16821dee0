// The parts of their reports that the commands share, as text and as JSON.
#ifndef THIMBLE_CLI_OUTPUT_REPORT_H
#define THIMBLE_CLI_OUTPUT_REPORT_H

#include "base/values.h"
#include "output/json.h"

const char *device_name(const thimble_engine_info *info);
const char *precision_name(const thimble_engine_info *info);

// One line: the file, its device and its precision.
void print_engine_heading(const char *path, const thimble_engine_info *info);
// One line for a CUDA engine: the oldest driver that will do.
void print_drivers(const thimble_engine_info *info);
// One line, if the engine has a budget.
void print_budget(const thimble_engine_info *info);
void print_ports(const thimble_engine_info *info);
// " x=1x3x8x8 y=4", without a line end.
void print_shapes(const thimble_engine_info *info, const thimble_shape *shapes);
void print_profile(const thimble_engine_info *info, int profile);
void print_memory(const thimble_engine_info *info, const thimble_memory *memory);

// Opens the report's object, with `schema` as its first member.
void json_open_report(Json *json);
// `device`, `precision`, `int8_weights`, `architectures` and `oldest_drivers`.
void json_engine_kind(Json *json, const thimble_engine_info *info);
// `budget`, `process_budget` and `fixed_cost`.
void json_budget(Json *json, const thimble_engine_info *info);
// `shapes`, by input name.
void json_input_shapes(Json *json, const thimble_engine_info *info, const thimble_shape *shapes);
// `inputs` and `outputs`, as the engine declares them.
void json_ports(Json *json, const thimble_engine_info *info);
// `ranges`: min, opt and max by input name.
void json_profile_ranges(Json *json, const thimble_engine_info *info, int profile);
void json_memory(Json *json, const char *key, const thimble_memory *memory);
// The members of a step's object.
void json_step(Json *json, const thimble_step_info *step);

#endif
