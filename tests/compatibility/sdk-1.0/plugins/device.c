/* A device backend in C, as written for release 1.0, with memory, streams, capture, a layout and passes.
 * Its buffers are host memory, and its streams do their work at once unless they are recording. */
#include <stdlib.h>
#include <string.h>

#include "tables.h"
#include "tenon/abi/devices.h"
#include "tenon/abi/layouts.h"
#include "tenon/abi/passes.h"

typedef enum operation { REVERSE, NEGATE, RECTIFY, NEGATE_AND_RECTIFY, ADD } operation;
static const operation operations[] = {REVERSE, NEGATE, RECTIFY, NEGATE_AND_RECTIFY, ADD};

typedef struct command {
  operation what;
  const float* first;
  const float* second;
  float* result;
  int64_t count;
} command;

enum { MOST_COMMANDS = 16 };

struct tenon_recording {
  int count;
  command commands[MOST_COMMANDS];
};

struct tenon_stream {
  int is_recording;
  tenon_recording recording;
};

/* The extension "device.replays" is the address of its one member. */
typedef struct device {
  int64_t replays;
} device;

static void perform(const command* work) {
  for (int64_t index = 0; index < work->count; ++index) {
    const float x = work->first[index];
    switch (work->what) {
      case REVERSE: work->result[work->count - 1 - index] = x; break;
      case NEGATE: work->result[index] = -x; break;
      case RECTIFY: work->result[index] = x > 0 ? x : 0; break;
      case NEGATE_AND_RECTIFY: work->result[index] = x < 0 ? -x : 0; break;
      case ADD: work->result[index] = x + work->second[index]; break;
    }
  }
}

static float* address(const tenon_tensor* tensor) { return (float*)((char*)tensor->buffer + tensor->offset); }

static tenon_status submit(operation what, const tenon_call* call, tenon_error* error) {
  const command work = {what, address(call->inputs[0]), what == ADD ? address(call->inputs[1]) : NULL,
                        address(call->outputs[0]), count_of(call->outputs[0])};
  tenon_stream* stream = call->stream;
  if (!stream->is_recording) {
    perform(&work);
  } else if (stream->recording.count < MOST_COMMANDS) {
    stream->recording.commands[stream->recording.count++] = work;
  } else {
    return error->report(error, TENON_FAILED, "the recording is full");
  }
  return TENON_OK;
}

static tenon_status was_made(const void* memory, tenon_error* error) {
  return memory != NULL ? TENON_OK : error->report(error, TENON_FAILED, "out of memory");
}

static uint32_t device_count(void* backend) { return 2; }

static tenon_status allocate(void* backend, uint32_t number, uint64_t bytes, tenon_buffer** buffer,
                             tenon_error* error) {
  *buffer = aligned_alloc(256, (bytes + 255) / 256 * 256);
  return was_made(*buffer, error);
}

static void free_buffer(void* backend, uint32_t number, tenon_buffer* buffer) { free(buffer); }

static tenon_status upload(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t offset,
                           const void* source, uint64_t bytes, tenon_error* error) {
  memcpy((char*)target + offset, source, bytes);
  return TENON_OK;
}

static tenon_status download(void* backend, tenon_stream* stream, void* target, tenon_buffer* source, uint64_t offset,
                             uint64_t bytes, tenon_error* error) {
  memcpy(target, (char*)source + offset, bytes);
  return TENON_OK;
}

static tenon_status copy(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t target_offset,
                         tenon_buffer* source, uint64_t source_offset, uint64_t bytes, tenon_error* error) {
  return upload(backend, stream, target, target_offset, (char*)source + source_offset, bytes, error);
}

static tenon_status create_stream(void* backend, uint32_t number, tenon_stream** stream, tenon_error* error) {
  *stream = calloc(1, sizeof **stream);
  return was_made(*stream, error);
}

static void destroy_stream(void* backend, tenon_stream* stream) { free(stream); }
static void* native_stream(void* backend, tenon_stream* stream) { return stream; }
static tenon_status wait_for_stream(void* backend, tenon_stream* stream, tenon_error* error) { return TENON_OK; }

static tenon_status create_event(void* backend, uint32_t number, tenon_event** event, tenon_error* error) {
  *event = malloc(1);
  return was_made(*event, error);
}

static void destroy_event(void* backend, tenon_event* event) { free(event); }
static tenon_status wait_for_event(void* backend, tenon_event* event, tenon_error* error) { return TENON_OK; }

static tenon_status record_event(void* backend, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  return TENON_OK;
}

static tenon_status queue_wait(void* backend, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return TENON_OK;
}

static tenon_status begin_capture(void* backend, tenon_stream* stream, tenon_error* error) {
  stream->is_recording = 1;
  stream->recording.count = 0;
  return TENON_OK;
}

static tenon_status end_capture(void* backend, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
  stream->is_recording = 0;
  *recording = malloc(sizeof **recording);
  RETURN_IF_FAILED(was_made(*recording, error));
  **recording = stream->recording;
  return TENON_OK;
}

static tenon_status replay(void* backend, tenon_stream* stream, tenon_recording* recording, tenon_error* error) {
  ++((device*)backend)->replays;
  for (int index = 0; index < recording->count; ++index) {
    perform(&recording->commands[index]);
  }
  return TENON_OK;
}

static void destroy_recording(void* backend, tenon_recording* recording) { free(recording); }

/* Kernels keep their elements in reverse order. */
static uint64_t byte_size(const tenon_layout* layout, const tenon_tensor* tensor) {
  return count_of(tensor) * sizeof(float);
}

static tenon_status convert(const tenon_layout* layout, const tenon_call* call, tenon_error* error) {
  return submit(REVERSE, call, error);
}

static const tenon_layout reversed = {TABLE(tenon_layout), .name = "reversed", .byte_size = byte_size,
                                      .convert = convert};

static tenon_status supports(void* user, void* backend, const tenon_node* node, tenon_error* error) {
  const tenon_tensor* y = node->outputs[0];
  for (uint64_t input = 0; input < node->input_count; ++input) {
    const tenon_tensor* x = node->inputs[input];
    if (x->dtype != TENON_FLOAT32 || x->rank != 1 || y->rank != 1 ||
        !node->api->same_dim(node->api->dim(node, x, 0), node->api->dim(node, y, 0))) {
      return error->report(error, TENON_UNSUPPORTED, "only float32 lists of one length are supported");
    }
  }
  return TENON_OK;
}

static tenon_status prepare(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  const tenon_host* host = preparation->node->host;
  const tenon_layouts_api* layouts = host->extension(host, TENON_LAYOUTS_EXTENSION, TENON_LAYOUTS_VERSION);
  for (uint64_t input = 0; input < preparation->node->input_count; ++input) {
    layouts->want(preparation, input, &reversed);
  }
  layouts->make(preparation, 0, &reversed);
  preparation->api->allow_in_place(preparation, 0, 0);
  return TENON_OK;
}

static tenon_status run(const tenon_call* call, tenon_error* error) {
  return submit(*(const operation*)call->state, call, error);
}

static tenon_kernel kernel_for(const char* op, operation what) {
  return (tenon_kernel){TABLE(tenon_kernel),
                        .op = op,
                        .revision = 1,
                        .device_kind = "device",
                        .flags = LATER_FLAGS,
                        .user = (void*)&operations[what],
                        .supports = supports,
                        .prepare = prepare,
                        .run = run};
}

static int is(const tenon_node* node, const char* op) {
  return node != NULL && node->domain[0] == '\0' && strcmp(node->op, op) == 0;
}

/* Abs(x) is Relu(x) + Relu(-x). */
static tenon_status build_abs(void* user, tenon_builder* builder, tenon_error* error) {
  const tenon_node* node = user;
  const tenon_tensor* values[4];
  RETURN_IF_FAILED(add_node(builder, "Neg", node->inputs[0], NULL, &values[0], error));
  RETURN_IF_FAILED(add_node(builder, "Relu", values[0], NULL, &values[1], error));
  RETURN_IF_FAILED(add_node(builder, "Relu", node->inputs[0], NULL, &values[2], error));
  RETURN_IF_FAILED(add_node(builder, "Add", values[1], values[2], &values[3], error));
  return builder->api->replace(builder, node->outputs[0], values[3], error);
}

static tenon_status rewrite_abs(void* user, void* backend, tenon_graph* graph, tenon_error* error) {
  for (uint64_t index = 0; index < graph->api->node_count(graph); ++index) {
    const tenon_node* node = graph->api->node(graph, index);
    if (is(node, "Abs")) {
      const tenon_rewrite rewrite = {TABLE(tenon_rewrite), .member_count = 1, .members = &node, .build = build_abs,
                                     .user = (void*)node};
      RETURN_IF_FAILED(graph->api->rewrite(graph, &rewrite, error));
    }
  }
  return TENON_OK;
}

static tenon_status fuse_neg_relu(void* user, void* backend, tenon_graph* graph, tenon_error* error) {
  for (uint64_t index = 0; index < graph->api->node_count(graph); ++index) {
    const tenon_node* relu = graph->api->node(graph, index);
    const tenon_node* neg = is(relu, "Relu") ? graph->api->producer(graph, relu->inputs[0]) : NULL;
    if (is(neg, "Neg") && graph->api->consumer_count(graph, neg->outputs[0]) == 1 &&
        graph->api->consumer(graph, neg->outputs[0], 0) == relu) {
      const tenon_node* const members[] = {neg, relu};
      const tenon_kernel kernel = kernel_for(NULL, NEGATE_AND_RECTIFY);
      const tenon_fusion fusion = {TABLE(tenon_fusion), .name = "NegRelu",        .member_count = 2,
                                   .members = members,  .input_count = 1,         .inputs = neg->inputs,
                                   .output_count = 1,   .outputs = relu->outputs, .kernel = &kernel};
      RETURN_IF_FAILED(graph->api->fuse(graph, &fusion, error));
    }
  }
  return TENON_OK;
}

static const void* extension(void* backend, const char* name, uint32_t version) {
  static const tenon_memory_api memory = {
      TABLE(tenon_memory_api), .device_count = device_count, .allocate = allocate, .free = free_buffer,
      .upload = upload,        .download = download,         .copy = copy};
  static const tenon_streams_api streams = {TABLE(tenon_streams_api),           .create_stream = create_stream,
                                            .destroy_stream = destroy_stream,   .native_stream = native_stream,
                                            .wait_for_stream = wait_for_stream, .create_event = create_event,
                                            .destroy_event = destroy_event,     .record_event = record_event,
                                            .queue_wait = queue_wait,           .wait_for_event = wait_for_event};
  static const tenon_capture_api capture = {TABLE(tenon_capture_api), .begin = begin_capture, .end = end_capture,
                                            .replay = replay, .destroy = destroy_recording};
  static const tenon_pass first = {TABLE(tenon_pass), .name = "abs", .run = rewrite_abs};
  static const tenon_pass second = {TABLE(tenon_pass), .name = "neg-relu", .run = fuse_neg_relu};
  static const tenon_pass* const both[] = {&first, &second};
  static const tenon_passes passes = {TABLE(tenon_passes), .count = 2, .passes = both};
  const struct {
    const char* name;
    uint32_t version;
    const void* table;
  } offered[] = {
      {TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION, &memory},
      {TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION, &streams},
      {TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION, &capture},
      {TENON_PASSES_EXTENSION, TENON_PASSES_VERSION, &passes},
      {"device.replays", 1, backend},
  };
  for (size_t index = 0; index < sizeof offered / sizeof *offered; ++index) {
    if (strcmp(name, offered[index].name) == 0 && version == offered[index].version) {
      return offered[index].table;
    }
  }
  return NULL;
}

static tenon_status start(const tenon_host* host, tenon_settings* settings, void** backend, tenon_error* error) {
  const char* attached = settings->get(settings, "attached");
  if (attached != NULL && strcmp(attached, "false") == 0) {
    return error->report(error, TENON_UNSUPPORTED, "no device is attached");
  }
  *backend = calloc(1, sizeof(device));
  return was_made(*backend, error);
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  const tenon_backend backend = {TABLE(tenon_backend), .device_kind = "device", .start = start, .stop = free,
                                 .extension = extension};
  const tenon_kernel kernels[] = {kernel_for("Neg", NEGATE), kernel_for("Relu", RECTIFY), kernel_for("Add", ADD)};
  for (size_t index = 0; index < sizeof kernels / sizeof *kernels; ++index) {
    RETURN_IF_FAILED(registry->add_kernel(registry, &kernels[index], error));
  }
  return registry->set_backend(registry, &backend, error);
}

static const tenon_plugin plugin = {TABLE(tenon_plugin), .name = "device", .version = "1.0", .init = init};
TENON_EXPORT_PLUGIN(plugin)
