/* A backend that misbehaves on order. It takes Relu and Neg on float32.
 *
 * As `unruly` it is on the host, and also defines the operators of release 1.0's tests, and c.Bump, which adds 1 to its
 * input in place. With AS_DEVICE it is `cramped`, a device that refuses any allocation above its `capacity`.
 *
 * The settings `crash_in` and `hang_in` name a step: start, supports, create or stop. It declines a tensor with more
 * elements than `longest`. */
#define _DEFAULT_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "orders.h"
#include "tenon/abi/devices.h"
#include "tenon/abi/plugin.h"

/* These bring a `plugin` and an `init` of their own, and the names here keep clear of theirs. */
#pragma push_macro("TENON_EXPORT_PLUGIN")
#undef TENON_EXPORT_PLUGIN
#define TENON_EXPORT_PLUGIN(table)
#include "../compatibility/sdk-1.0/plugins/operators.c"  // NOLINT(bugprone-suspicious-include)
#pragma pop_macro("TENON_EXPORT_PLUGIN")

#ifdef AS_DEVICE
static const bool is_device = true;
#define NAME "cramped"
#else
static const bool is_device = false;
#define NAME "unruly"
#endif

typedef struct {
  char crash_in[16];
  char hang_in[16];
  int64_t longest;
  uint64_t capacity;
} Settings;

static void reach(const Settings* settings, const char* step) {
  if (strcmp(settings->crash_in, step) == 0) {
    (void)raise(SIGSEGV);
  }
  while (strcmp(settings->hang_in, step) == 0) {
    pause();
  }
}

static const char* setting(tenon_settings* settings, const char* key, const char* fallback) {
  const char* value = settings->get(settings, key);
  return value != NULL ? value : fallback;
}

static tenon_status start(const tenon_host* host, tenon_settings* given, void** started, tenon_error* error) {
  Settings* settings = calloc(1, sizeof *settings);
  (void)snprintf(settings->crash_in, sizeof settings->crash_in, "%s", setting(given, "crash_in", ""));
  (void)snprintf(settings->hang_in, sizeof settings->hang_in, "%s", setting(given, "hang_in", ""));
  settings->longest = strtoll(setting(given, "longest", "1000000000"), NULL, 10);
  settings->capacity = strtoull(setting(given, "capacity", "1000000000"), NULL, 10);
  reach(settings, "start");
  *started = settings;
  return TENON_OK;
}

static void stop(void* settings) {
  reach(settings, "stop");
  free(settings);
}

static tenon_status supports(void* user, void* backend, const tenon_node* node, tenon_error* error) {
  reach(backend, "supports");
  return node->inputs[0]->dtype == TENON_FLOAT32 ? TENON_OK : error->report(error, TENON_UNSUPPORTED, "not float32");
}

static tenon_status create(void* user, void* backend, const tenon_node* node, void** state, tenon_error* error) {
  reach(backend, "create");
  return is_device && ((const Settings*)backend)->capacity == 0
             ? error->report(error, TENON_FAILED, "ERROR_OUT_OF_MEMORY")
             : TENON_OK;
}

static tenon_status prepare(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  const bool fits = count_of(preparation->node->inputs[0]) <= ((const Settings*)preparation->backend)->longest;
  return fits ? TENON_OK : error->report(error, TENON_UNSUPPORTED, "it is too long");
}

static float* elements(const tenon_tensor* tensor) {
  return is_device ? (float*)((char*)tensor->buffer + tensor->offset) : tensor->data;
}

static int descend(int depth) {
  volatile char frame[1024] = {1};
  return depth < 0 ? 0 : descend(depth + frame[0]) + frame[1];
}

static tenon_status obey(int order, const tenon_host* host, tenon_error* error) {
  switch (order) {
    case ORDER_SEGFAULT: return raise(SIGSEGV);
    case ORDER_ABORT: abort();
    case ORDER_EXIT: _exit(7);
    case ORDER_OVERFLOW_STACK: return descend(0);
    case ORDER_HANG:
      for (;;) {
        pause();
      }
    case ORDER_SCRIBBLE:
      for (int descriptor = 3; descriptor < 64; ++descriptor) {
        send(descriptor, "a line that was meant for a log file\n", 37, MSG_NOSIGNAL);
      }
      return TENON_OK;
    case ORDER_FAIL: return error->report(error, TENON_FAILED, "it was told to fail");
    case ORDER_OUT_OF_MEMORY: return error->report(error, TENON_FAILED, "Out of memory");
    case ORDER_DAWDLE: host->log(host, TENON_LOG_WARNING, "dawdling"); return usleep(100000);
    default: return TENON_OK;
  }
}

static tenon_status run(const tenon_call* call, tenon_error* error) {
  const bool is_relu = strcmp(call->node->op, "Relu") == 0;
  const float* x = elements(call->inputs[0]);
  float* y = elements(call->outputs[0]);
  for (int64_t index = 0; index < count_of(call->outputs[0]); ++index) {
    y[index] = !is_relu ? -x[index] : x[index] < 0 ? 0 : x[index];
  }
  return is_relu && y[0] < 1e6F ? obey((int)y[0], call->node->host, error) : TENON_OK;
}

static tenon_status run_bump(const tenon_call* call, tenon_error* error) {
  *elements(call->outputs[0]) = ++*elements(call->inputs[0]);
  return TENON_OK;
}

static uint32_t count_devices(void* backend) { return 1; }

static tenon_status allocate(void* backend, uint32_t device, uint64_t bytes, tenon_buffer** buffer,
                             tenon_error* error) {
  *buffer = bytes <= ((const Settings*)backend)->capacity ? malloc(bytes) : NULL;
  return *buffer != NULL ? TENON_OK : error->report(error, TENON_FAILED, "there is no room");
}

static void free_buffer(void* backend, uint32_t device, tenon_buffer* buffer) { free(buffer); }

static tenon_status upload(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t offset,
                           const void* source, uint64_t bytes, tenon_error* error) {
  memcpy((char*)target + offset, source, bytes);
  return TENON_OK;
}

static tenon_status download(void* backend, tenon_stream* stream, void* target, tenon_buffer* source, uint64_t offset,
                             uint64_t bytes, tenon_error* error) {
  return upload(backend, stream, target, 0, (char*)source + offset, bytes, error);
}

static tenon_status copy(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t target_offset,
                         tenon_buffer* source, uint64_t source_offset, uint64_t bytes, tenon_error* error) {
  return upload(backend, stream, target, target_offset, (char*)source + source_offset, bytes, error);
}

static const void* extension(void* backend, const char* name, uint32_t version) {
  static const tenon_memory_api memory = {sizeof memory, count_devices, allocate, free_buffer, upload, download, copy};
  return is_device && strcmp(name, TENON_MEMORY_EXTENSION) == 0 ? &memory : NULL;
}

static tenon_status init_backend(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  const char* kind = is_device ? NAME : NULL;
  const tenon_backend backend = {sizeof backend, kind, start, stop, extension};
  RETURN_IF_FAILED(registry->set_backend(registry, &backend, error));
  for (int index = 0; index < 2; ++index) {
    const tenon_kernel kernel = {TABLE(tenon_kernel),  .op = index == 0 ? "Relu" : "Neg",
                                 .revision = 1,        .device_kind = kind,
                                 .supports = supports, .create = create,
                                 .prepare = prepare,   .run = run};
    RETURN_IF_FAILED(registry->add_kernel(registry, &kernel, error));
  }
  if (is_device) {
    return TENON_OK;
  }
  const tenon_definition bump = {DEFINITION("Bump", "x&: float32 -> y: float32", 0), .infer = infer_scalar};
  const tenon_kernel bump_kernel = {KERNEL("Bump", 0), .run = run_bump};
  RETURN_IF_FAILED(registry->add_definition(registry, &bump, error));
  RETURN_IF_FAILED(registry->add_kernel(registry, &bump_kernel, error));
  return plugin.init(host, registry, error);
}

static const tenon_plugin unruly = {TABLE(tenon_plugin), .name = NAME, .version = "1.0", .init = init_backend};
TENON_EXPORT_PLUGIN(unruly)
