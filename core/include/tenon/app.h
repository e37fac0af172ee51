/* The C API for apps: loading models and running them. Link with libtenon-app.so.1.
 *
 * A minor release only adds functions and constants, so a binary that was built for one runs on every later one.
 *
 * Conventions:
 * - A function that can fail returns an error, or NULL for success. It sets `*made` only on success.
 * - Whatever comes back through `made`, and every error, is the caller's to free. Handles may be freed in any order,
 *   on any thread, once nothing is using them. Freeing NULL does nothing.
 * - A pointer argument is borrowed for the length of the call, and text ends with a zero byte, unless the function
 *   says otherwise.
 * - A NULL that is not allowed is an error. A function that returns no error then gives NULL, 0, or for a rank or a
 *   size -1, as it does for an index past the end.
 * - Running out of memory is an error like any other, and every handle stays usable after an error.
 * - [any thread] functions may be called on one handle from several threads at once. A [one thread] function must
 *   not overlap with another call on its first argument. No callback may throw, longjmp or call this API. */
#ifndef TENON_APP_H
#define TENON_APP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_app_error tenon_app_error;
typedef struct tenon_app_config tenon_app_config;
/* Started backends, loaded plugins and a thread pool. */
typedef struct tenon_app_runtime tenon_app_runtime;
typedef struct tenon_app_load_options tenon_app_load_options;
/* A compiled model, which never changes. */
typedef struct tenon_app_program tenon_app_program;
/* The description of a program's input or output. */
typedef struct tenon_app_info tenon_app_info;
/* The memory and the state of a series of runs. */
typedef struct tenon_app_context tenon_app_context;
/* A tensor, a map, or a sequence of either. NULL stands for an optional with no value. */
typedef struct tenon_app_value tenon_app_value;
typedef struct tenon_app_cancellation tenon_app_cancellation;

/* Is called once, on any thread, when nothing needs what `user` stands for any longer. */
typedef void (*tenon_app_release)(void* user);

/* The library's release, as in "1.1.0". [static] [any thread] */
const char* tenon_app_version(void);

/* Errors */

enum {
  TENON_APP_UNSUPPORTED = 1, /* The request is valid, but this build or backend cannot serve it. */
  TENON_APP_INVALID = 2,     /* The model, the config, a value or an argument is at fault. */
  TENON_APP_FAILED = 3,      /* The request is valid, and serving it went wrong. */
  TENON_APP_CANCELLED = 4
};

/* One of the above, or of a later release. [any thread] */
int32_t tenon_app_error_status(const tenon_app_error* error);
/* It may have several lines. [lives as long as the error] [any thread] */
const char* tenon_app_error_message(const tenon_app_error* error);
void tenon_app_error_free(tenon_app_error* error);

/* Configs and runtimes */

enum { TENON_APP_LOG_DEBUG = 0, TENON_APP_LOG_INFO = 1, TENON_APP_LOG_WARNING = 2, TENON_APP_LOG_ERROR = 3 };

/* Takes one line, with no newline. Any thread may call it, several at once. [borrows the message] */
typedef void (*tenon_app_log)(void* user, int32_t level, const char* message);

/* From the text of a config file, where "" gives the defaults. Paths in it are relative to `folder`, or to the current
 * folder if that is NULL. [any thread] */
tenon_app_error* tenon_app_config_new(const char* toml, const char* folder, tenon_app_config** made);
/* Overrides settings from TENON_BACKENDS and the other variables. [one thread] */
tenon_app_error* tenon_app_config_apply_environment(tenon_app_config* config);
/* Sends messages to `log`, or to standard error if it is NULL. `release` may be NULL, and is not called after an error.
 * [keeps `user` until the config, and all that was made from it, are freed] [one thread] */
tenon_app_error* tenon_app_config_set_log(tenon_app_config* config, tenon_app_log log, void* user,
                                          tenon_app_release release);
void tenon_app_config_free(tenon_app_config* config);

/* A NULL config gives the defaults. [copies the config] [any thread] */
tenon_app_error* tenon_app_runtime_new(const tenon_app_config* config, tenon_app_runtime** made);
void tenon_app_runtime_free(tenon_app_runtime* runtime);

/* Values */

/* The numbers are ONNX's. Elements narrower than a byte are packed, lowest bits first. */
enum {
  TENON_APP_FLOAT32 = 1,
  TENON_APP_UINT8 = 2,
  TENON_APP_INT8 = 3,
  TENON_APP_UINT16 = 4,
  TENON_APP_INT16 = 5,
  TENON_APP_INT32 = 6,
  TENON_APP_INT64 = 7,
  TENON_APP_STRING = 8,
  TENON_APP_BOOL = 9,
  TENON_APP_FLOAT16 = 10,
  TENON_APP_FLOAT64 = 11,
  TENON_APP_UINT32 = 12,
  TENON_APP_UINT64 = 13,
  TENON_APP_COMPLEX64 = 14,
  TENON_APP_COMPLEX128 = 15,
  TENON_APP_BFLOAT16 = 16,
  TENON_APP_FLOAT8_E4M3FN = 17,
  TENON_APP_FLOAT8_E4M3FNUZ = 18,
  TENON_APP_FLOAT8_E5M2 = 19,
  TENON_APP_FLOAT8_E5M2FNUZ = 20,
  TENON_APP_UINT4 = 21,
  TENON_APP_INT4 = 22,
  TENON_APP_FLOAT4_E2M1 = 23,
  TENON_APP_FLOAT8_E8M0 = 24,
  TENON_APP_UINT2 = 25,
  TENON_APP_INT2 = 26,
  TENON_APP_FLOAT6_E2M3 = 27,
  TENON_APP_FLOAT6_E3M2 = 28
};

/* The kinds of value. */
enum {
  TENON_APP_NOTHING = 0,
  TENON_APP_TENSOR = 1,
  TENON_APP_SEQUENCE = 2,
  TENON_APP_MAP = 3,
  TENON_APP_MAP_SEQUENCE = 4
};

/* A dense row-major tensor with a copy of the data, or of zeros if `data` is NULL. `bytes` must be the size of the
 * elements, or 0 with NULL. [any thread] */
tenon_app_error* tenon_app_tensor_new(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                                      tenon_app_value** made);
/* The same in the caller's memory, which must be aligned to the element. `release` may be NULL, and is not called after
 * an error. [keeps `data` until this value, and each sequence or map that holds it, is freed] [any thread] */
tenon_app_error* tenon_app_tensor_borrow(int32_t dtype, const int64_t* shape, size_t rank, void* data, size_t bytes,
                                         void* user, tenon_app_release release, tenon_app_value** made);
/* A tensor of `count` strings. With `lengths` they may hold any bytes, and with NULL each ends with a zero byte.
 * [copies the strings] [any thread] */
tenon_app_error* tenon_app_strings_new(const int64_t* shape, size_t rank, const char* const* strings,
                                       const size_t* lengths, size_t count, tenon_app_value** made);
/* `kind` is TENON_APP_SEQUENCE for tensors, or TENON_APP_MAP_SEQUENCE for maps. [shares their memory] [any thread] */
tenon_app_error* tenon_app_sequence_new(int32_t kind, const tenon_app_value* const* items, size_t count,
                                        tenon_app_value** made);
/* From two tensors of rank 1: distinct int64 or string keys, and float32, float64, int64 or string values.
 * [shares their memory] [any thread] */
tenon_app_error* tenon_app_map_new(const tenon_app_value* keys, const tenon_app_value* values, tenon_app_value** made);
void tenon_app_value_free(tenon_app_value* value);

/* [any thread] */
int32_t tenon_app_value_kind(const tenon_app_value* value);
/* The elements of a tensor, the entries of a map, or the items of a sequence. [any thread] */
size_t tenon_app_value_count(const tenon_app_value* value);

/* These describe a tensor, and take any other value as NULL. [what they point to lives as long as the value, or for
 * strings until a run writes to it] [any thread] */
int32_t tenon_app_tensor_dtype(const tenon_app_value* tensor);
int64_t tenon_app_tensor_rank(const tenon_app_value* tensor);
const int64_t* tenon_app_tensor_shape(const tenon_app_value* tensor);
/* The elements, which may be written to between runs, and their size. Strings, and a tensor on a device, have none. */
void* tenon_app_tensor_data(const tenon_app_value* tensor);
size_t tenon_app_tensor_bytes(const tenon_app_value* tensor);
/* One string, which need not end with a zero byte. */
const char* tenon_app_tensor_string(const tenon_app_value* tensor, size_t index, size_t* length);

/* A tensor that shares the memory if that is on the host, and otherwise a copy there. [any thread] */
tenon_app_error* tenon_app_tensor_to_host(const tenon_app_value* tensor, tenon_app_value** made);
/* A tensor or a map of a sequence. [shares its memory] [any thread] */
tenon_app_error* tenon_app_sequence_item(const tenon_app_value* sequence, size_t index, tenon_app_value** made);
/* The two tensors of a map. [share its memory] [any thread] */
tenon_app_error* tenon_app_map_keys(const tenon_app_value* map, tenon_app_value** made);
tenon_app_error* tenon_app_map_values(const tenon_app_value* map, tenon_app_value** made);

/* Loading */

/* Options name where a model's weights come from. A model in memory can read no other external data. [any thread] */
tenon_app_error* tenon_app_load_options_new(tenon_app_load_options** made);
/* In place of the model's own folder. No path or link may lead out of it. [one thread] */
tenon_app_error* tenon_app_load_options_set_folder(tenon_app_load_options* options, const char* folder);
/* The contents of a file of external data. Each load copies them. [keeps `data` until the options are freed]
 * [one thread] */
tenon_app_error* tenon_app_load_options_add_buffer(tenon_app_load_options* options, const char* location,
                                                   const void* data, size_t bytes);
/* Replaces an initializer of the same type and shape. Each load copies it. [shares the tensor's memory until the
 * options are freed] [one thread] */
tenon_app_error* tenon_app_load_options_add_initializer(tenon_app_load_options* options, const char* name,
                                                        const tenon_app_value* tensor);
void tenon_app_load_options_free(tenon_app_load_options* options);

/* These compile an ONNX model. `options` may be NULL. [the program has its own copy of the model, unless the config
 * sets map_model_files] [any thread] */
tenon_app_error* tenon_app_program_load(const tenon_app_runtime* runtime, const char* path,
                                        const tenon_app_load_options* options, tenon_app_program** made);
tenon_app_error* tenon_app_program_load_bytes(const tenon_app_runtime* runtime, const void* model, size_t bytes,
                                              const tenon_app_load_options* options, tenon_app_program** made);
void tenon_app_program_free(tenon_app_program* program);

/* Describing a program. [all pointers live as long as the program] [any thread] */

size_t tenon_app_program_input_count(const tenon_app_program* program);
size_t tenon_app_program_output_count(const tenon_app_program* program);
const tenon_app_info* tenon_app_program_input(const tenon_app_program* program, size_t index);
const tenon_app_info* tenon_app_program_output(const tenon_app_program* program, size_t index);

const char* tenon_app_info_name(const tenon_app_info* info);
/* The kind of value that it takes or gives. */
int32_t tenon_app_info_kind(const tenon_app_info* info);
/* Of the elements, or of a map's values; 0 if it is unknown. */
int32_t tenon_app_info_dtype(const tenon_app_info* info);
/* 0 unless it is a map or a sequence of maps. */
int32_t tenon_app_info_key_dtype(const tenon_app_info* info);
/* These give 1 or 0. An input of either sort need not be fed. */
int32_t tenon_app_info_is_optional(const tenon_app_info* info);
int32_t tenon_app_info_has_default(const tenon_app_info* info);
/* These give -1 unless it is the same number in every run. */
int64_t tenon_app_info_rank(const tenon_app_info* info);
int64_t tenon_app_info_size(const tenon_app_info* info, size_t axis);
/* The size over the names of the inputs' dimensions, as in "batch" or "2*n"; "" if it is unknown. */
const char* tenon_app_info_size_expression(const tenon_app_info* info, size_t axis);

enum {
  TENON_APP_PRODUCER_NAME = 1,
  TENON_APP_PRODUCER_VERSION = 2,
  TENON_APP_DOMAIN = 3,
  TENON_APP_DOC_STRING = 4,
  TENON_APP_GRAPH_NAME = 5,
  TENON_APP_GRAPH_DOC_STRING = 6
};

/* One of the fields above. This text, and that of properties, ends with a zero byte but may also hold some, so these
 * functions set `*length` unless `length` is NULL. */
const char* tenon_app_program_metadata(const tenon_app_program* program, int32_t field, size_t* length);
int64_t tenon_app_program_model_version(const tenon_app_program* program);
/* ONNX's metadata_props, sorted by key. */
size_t tenon_app_program_property_count(const tenon_app_program* program);
const char* tenon_app_program_property_key(const tenon_app_program* program, size_t index, size_t* length);
const char* tenon_app_program_property_value(const tenon_app_program* program, size_t index, size_t* length);
/* A copy of an input's default, which is the caller's. */
tenon_app_error* tenon_app_program_default_value(const tenon_app_program* program, const char* input,
                                                 tenon_app_value** made);

/* Running */

/* Once cancelled, it stops every run that it is given to, between two kernels. A run looks as it starts, and then at
 * most every 20 ms. [any thread] */
tenon_app_error* tenon_app_cancellation_new(tenon_app_cancellation** made);
/* Cancels once this long has passed, or with 0 at once. The earliest time counts. [any thread, or a signal handler] */
void tenon_app_cancellation_cancel(tenon_app_cancellation* cancellation, uint64_t after_milliseconds);
void tenon_app_cancellation_free(tenon_app_cancellation* cancellation);

/* Runs with no state from earlier runs. Only what the outputs need is computed, or has to be fed.
 *
 * With NULL for a list of names, those values go by position from the first. A NULL input is not fed. A NULL output is
 * set to a new value, which is the caller's, or stays NULL for an optional with no value. Any other output must be a
 * tensor of the result's type and shape that overlaps no other value, and is written to. After an error, NULL outputs
 * are still NULL, and the elements of the others are undefined. `cancellation` may be NULL. [any thread] */
tenon_app_error* tenon_app_program_run(const tenon_app_program* program, const char* const* input_names,
                                       const tenon_app_value* const* inputs, size_t input_count,
                                       const char* const* output_names, tenon_app_value** outputs, size_t output_count,
                                       const tenon_app_cancellation* cancellation);

/* The context carries each of `count` outputs to the input at the same index, as a decoder does its KV cache. Such an
 * input is fed once, to start from, and a run does not give its output: by position, that stays NULL. [any thread] */
tenon_app_error* tenon_app_context_new(const tenon_app_program* program, const char* const* carried_outputs,
                                       const char* const* carried_inputs, size_t count, tenon_app_context** made);
/* As tenon_app_program_run, with the state that earlier runs have left. [one thread] */
tenon_app_error* tenon_app_context_run(tenon_app_context* context, const char* const* input_names,
                                       const tenon_app_value* const* inputs, size_t input_count,
                                       const char* const* output_names, tenon_app_value** outputs, size_t output_count,
                                       const tenon_app_cancellation* cancellation);
/* A copy in host memory of what is carried to an input, or NULL if nothing is yet. [one thread] */
tenon_app_error* tenon_app_context_carried(tenon_app_context* context, const char* input, tenon_app_value** made);
/* Leaves an output on the device that computes it, ready to be fed to a later run. [one thread] */
tenon_app_error* tenon_app_context_keep_on_device(tenon_app_context* context, const char* output);
/* Forgets carried values and operator state, and starts random operators again from the seed. [one thread] */
tenon_app_error* tenon_app_context_reset(tenon_app_context* context);
void tenon_app_context_free(tenon_app_context* context);

#ifdef __cplusplus
}
#endif

#endif
