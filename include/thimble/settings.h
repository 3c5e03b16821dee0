// The options of a build, set by name and text, as a command line or a configuration file has them.
//
//   device              auto, cpu, cuda or cuda:N
//   arch *              GPUs to build for, as in "sm_87,orin-nano"; implies cuda
//   cuda_version        of their driver, as in "11.4"; implies cuda
//   portable            a switch: true, false, 1 or 0
//   precision           model, fp32, fp16, bf16 or int8
//   weights_int8        a switch
//   weights_int4        a switch
//   keep_fp32 *         one node's name, or a pattern
//   calibration_method  percentile, minmax or entropy
//   calibration_cache   a path
//   io_types *          one input's or output's type, as in "x=float16"
//   shapes *            as in "x=1x3x224x224,y=1x8"; see thimble_named_shape_from_text
//   profiles *          one profile, as in "x=1x16:1x128:8x512,y=1:1:8"
//   outputs *           one output to keep; without any, all are kept
//   state *             auto, or an input and the output that follows it, as in "h=h_next"
//   context             a whole number, the capacity of a state that grows; implies state=auto
//   generate            a switch; implies state=auto
//   piece               a whole number, the most tokens in a run; implies generate
//   bounds *            the most that one size from data may be, as in "frames=2000"
//   budget              a size above 0, or min; see thimble_size_from_text
//   scratch_limit       a size; 0 means none, and so does a number too large to be one
//   no_streaming        a switch
//   threads             a whole number
//   tune                a switch
//   timing_cache        a path
//   cache               a switch, which is on at first
//   cache_directory     a path; at first that of thimble_default_cache_directory
//
// Setting one that has a star adds to it. Setting any other replaces it. thimble_build_options says
// what each means. The libraries' messages name an option in this way: `precision=fp16`.
#ifndef THIMBLE_SETTINGS_H
#define THIMBLE_SETTINGS_H

#include <thimble/builder.h>
#include <thimble/text.h>

#ifdef __cplusplus
extern "C" {
#endif

// Owns copies of all that it is given. Belongs to one thread at a time.
typedef struct thimble_settings thimble_settings;

THIMBLE_API thimble_status thimble_settings_create(thimble_settings **settings,
                                                   thimble_error *error);
THIMBLE_API void thimble_settings_destroy(thimble_settings *settings);

// A failure changes nothing. Its message starts with "`name=text`: ", if the name is an option's.
THIMBLE_API thimble_status thimble_settings_set(thimble_settings *settings, const char *name,
                                                const char *text, thimble_error *error);
// Gives back what was set, in order, and false after the last. That is how to copy the settings,
// or to send them to another process.
THIMBLE_API bool thimble_settings_get(const thimble_settings *settings, int index,
                                      const char **name, const char **text);

// Gives a builder the types, shapes, profiles, bounds and states. Input formats come before this.
THIMBLE_API thimble_status thimble_settings_apply(const thimble_settings *settings,
                                                  thimble_builder *builder, thimble_error *error);
// All the rest, to which the caller may add samples and progress. It points into the settings.
THIMBLE_API thimble_build_options thimble_settings_build_options(const thimble_settings *settings);
// The entries of one of the profiles, or NULL after the last.
THIMBLE_API const thimble_profile_entry *thimble_settings_profile(const thimble_settings *settings,
                                                                  int index, int *entry_count);
// The name of the size that one of the bounds is for, or NULL after the last.
THIMBLE_API const char *thimble_settings_bound(const thimble_settings *settings, int index,
                                               int64_t *max);

#ifdef __cplusplus
}
#endif

#endif
