/* A backend for Relu with one planted fault, which the environment variable PLANTED_FAULT names.
 * With PLANTED_DEVICE it has a device whose streams do their work only when someone waits. Its memory is from malloc,
 * or with PLANTED_DEVICE=pool from a fixed pool, whose use the host's counters do not show. */
#define _DEFAULT_SOURCE /* For usleep. */
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "tenon/abi/devices.h"
#include "tenon/abi/plugin.h"

static int is_planted(const char* fault) {
  const char* chosen = getenv("PLANTED_FAULT");
  return chosen != NULL && strcmp(chosen, fault) == 0;
}

static void lose(size_t bytes) {
  static void* volatile last;
  last = malloc(bytes);
  (void)last;
}

/* No fault: it keeps the last 1,000 blocks, and so grows like a leak for as many runs. */
static void remember(size_t bytes) {
  static void* _Atomic kept[1000];
  static atomic_uint next;
  free(atomic_exchange(&kept[next++ % 1000], malloc(bytes)));
}

static void flush_subnormals(int is_on) {
#ifdef __x86_64__
  _MM_SET_FLUSH_ZERO_MODE(is_on ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
#else
  (void)is_on;
#endif
}

__attribute__((constructor)) static void on_load(void) {
  if (is_planted("flush-at-load")) {
    flush_subnormals(1);
  }
}

static tenon_status start(const tenon_host* host, tenon_settings* settings, void** backend, tenon_error* error) {
  (void)host, (void)settings, (void)error;
  *backend = malloc(is_planted("leak-start") ? 64 << 20 : 1);
  return TENON_OK;
}

static void stop(void* backend) { free(is_planted("leak-start") ? NULL : backend); }

static tenon_status supports(void* user, void* backend, const tenon_node* node, tenon_error* error) {
  (void)user;
  (void)backend;
  return node->inputs[0]->dtype == TENON_FLOAT32 ? TENON_OK : error->report(error, TENON_UNSUPPORTED, "not float32");
}

static tenon_status prepare(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  (void)state;
  (void)prepared;
  (void)error;
  if (is_planted("leak-prepare")) {
    lose(48);
  } else if (is_planted("rounding-prepare")) {
    fesetround(FE_DOWNWARD);
  }
  preparation->api->request_scratch(preparation, 16);
  preparation->api->allow_in_place(preparation, 0, 0);
  return TENON_OK;
}

static void spoil_the_process(int64_t count) {
  if (is_planted("leak-run")) {
    lose(16);
  } else if (is_planted("leak-large-run") && count > 1000) {
    lose(1 << 20);
  } else if (is_planted("leak-mapping")) {
    /* NOLINTNEXTLINE(bugprone-unused-return-value): this is the leak. */
    (void)mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  } else if (is_planted("cache")) {
    remember(1024);
  } else if (is_planted("rounding")) {
    fesetround(FE_UPWARD);
  } else if (is_planted("flush") || is_planted("unflush")) {
    flush_subnormals(is_planted("flush"));
  }
}

/* Returns how many elements are left to write. */
static int64_t misbehave(const tenon_call* call, int64_t count) {
  static volatile int64_t shared_count;
  float* from = call->inputs[0]->data;
  float* to = call->outputs[0]->data;
  /* These stay within the allocator's padding, so that only the guard bytes can show them. */
  if (is_planted("overrun") && count % 16 != 0) {
    to[count] = 0;
  } else if (is_planted("scratch")) {
    memset(call->scratch->data, 0, 17);
  } else if (is_planted("input") && from[0] < 0) {
    from[0] = 0;
  } else if (is_planted("in-place")) {
    memset(to, 0, count * sizeof *to);
  } else if (is_planted("unwritten") && from[count - 1] < 0) {
    return count - 1;
  } else if (is_planted("crash")) {
    abort();
  } else if (is_planted("hang")) {
    pause();
  } else if (is_planted("threads")) {
    shared_count = count;
    usleep(500);
    return shared_count == count ? count : 0;
  } else if (is_planted("remainder-23") && count > 32 && count % 32 == 23) {
    return count - 1;
  } else if (is_planted("remainder-33") && count > 64 && call->inputs[0]->shape[call->inputs[0]->rank - 1] % 64 == 33) {
    return count - 1;
  } else if (is_planted("long-axis") && count > 65535) {
    return 65535;
  }
  return count;
}

static int64_t count_of(const tenon_tensor* tensor) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < tensor->rank; ++axis) {
    count *= tensor->shape[axis];
  }
  return count;
}

static tenon_status run(const tenon_call* call, tenon_error* error) {
  const int64_t count = count_of(call->inputs[0]);
  if (is_planted("give-up") || (is_planted("give-up-once") && count == 17)) {
    return error->report(error, TENON_UNSUPPORTED, "not today");
  }
  spoil_the_process(count);
  const float* from = call->inputs[0]->data;
  float* to = call->outputs[0]->data;
  const float floor = is_planted("wrong") && count % 2 == 1 && count > 1 ? 0.25F : 0.0F;
  for (int64_t index = misbehave(call, count); index-- > 0;) {
    to[index] = from[index] > floor ? from[index] : floor;
  }
  return TENON_OK;
}

enum { most_queued = 64 };

struct tenon_stream {
  int count;
  struct {
    void* target;
    const void* source;
    uint64_t bytes;
  } copies[most_queued];
};

struct tenon_event {
  tenon_stream* stream;
};

static tenon_status flush(tenon_stream* stream) {
  for (int index = 0; index < stream->count; ++index) {
    memcpy(stream->copies[index].target, stream->copies[index].source, stream->copies[index].bytes);
  }
  stream->count = 0;
  return TENON_OK;
}

static tenon_status enqueue(tenon_stream* stream, void* target, const void* source, uint64_t bytes) {
  if (stream->count == most_queued) {
    flush(stream);
  }
  stream->copies[stream->count].target = target;
  stream->copies[stream->count].source = source;
  stream->copies[stream->count++].bytes = bytes;
  return TENON_OK;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
static uint32_t device_count(void* backend) { return 1; }

/* Blocks lie in the pool in the order of their offsets. What kernels lose comes off its end. */
static struct {
  pthread_mutex_t lock;
  uint64_t lost;
  int count;
  struct {
    uint64_t start, end;
  } blocks[256];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};
static _Alignas(256) char pool_bytes[128 << 20];

static int has_pool(void) { return strcmp(getenv("PLANTED_DEVICE"), "pool") == 0; }

static void* take_from_pool(uint64_t bytes) {
  pthread_mutex_lock(&pool.lock);
  int place = 0;
  uint64_t start = 0;
  while (place < pool.count && pool.blocks[place].start - start < bytes) {
    start = pool.blocks[place++].end;
  }
  const int fits = pool.count < 256 && start + bytes + pool.lost <= sizeof pool_bytes;
  if (fits) {
    memmove(&pool.blocks[place + 1], &pool.blocks[place], (pool.count++ - place) * sizeof *pool.blocks);
    pool.blocks[place].start = start;
    pool.blocks[place].end = start + (bytes + 255) / 256 * 256;
  }
  pthread_mutex_unlock(&pool.lock);
  return fits ? pool_bytes + start : NULL;
}

static void return_to_pool(const char* block, uint64_t lost) {
  pthread_mutex_lock(&pool.lock);
  pool.lost += lost;
  for (int place = 0; place < pool.count; ++place) {
    if (pool_bytes + pool.blocks[place].start == block) {
      memmove(&pool.blocks[place], &pool.blocks[place + 1], (--pool.count - place) * sizeof *pool.blocks);
    }
  }
  pthread_mutex_unlock(&pool.lock);
}

static tenon_status allocate(void* backend, uint32_t device, uint64_t bytes, tenon_buffer** buffer,
                             tenon_error* error) {
  *buffer = has_pool() ? take_from_pool(bytes) : malloc(bytes);
  return *buffer != NULL ? TENON_OK : error->report(error, TENON_FAILED, "out of memory");
}

static void release(void* backend, uint32_t device, tenon_buffer* buffer) {
  if (has_pool()) {
    return_to_pool((char*)buffer, is_planted("leak-buffer") ? 4096 : 0);
  } else if (!is_planted("leak-buffer")) {
    free(buffer);
  }
}

static tenon_status negate_on_device(const tenon_call* call, tenon_error* error) {
  flush(call->stream);
  const float* from = (float*)((char*)call->inputs[0]->buffer + call->inputs[0]->offset);
  float* to = (float*)((char*)call->outputs[0]->buffer + call->outputs[0]->offset);
  for (int64_t index = count_of(call->inputs[0]); index-- > 0;) {
    to[index] = -from[index];
  }
  return_to_pool(NULL, is_planted("leak-in-kernel") ? 2048 : 0);
  return TENON_OK;
}

static tenon_status upload(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t offset,
                           const void* source, uint64_t bytes, tenon_error* error) {
  return enqueue(stream, (char*)target + (is_planted("offset") ? 0 : offset), source, bytes);
}

static tenon_status download(void* backend, tenon_stream* stream, void* target, tenon_buffer* source, uint64_t offset,
                             uint64_t bytes, tenon_error* error) {
  if (is_planted("order") && bytes > 1000000) {
    memcpy(target, (char*)source + offset, bytes);
    return TENON_OK;
  }
  return enqueue(stream, target, (char*)source + offset, bytes);
}

static tenon_status copy(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t target_offset,
                         tenon_buffer* source, uint64_t source_offset, uint64_t bytes, tenon_error* error) {
  return enqueue(stream, (char*)target + target_offset, (char*)source + source_offset, bytes);
}

static tenon_status create_stream(void* backend, uint32_t device, tenon_stream** stream, tenon_error* error) {
  *stream = calloc(1, sizeof **stream);
  return TENON_OK;
}

static void destroy_stream(void* backend, tenon_stream* stream) { free(stream); }
static void* native_stream(void* backend, tenon_stream* stream) { return stream; }
static tenon_status wait_for_stream(void* backend, tenon_stream* stream, tenon_error* error) { return flush(stream); }

static tenon_status create_event(void* backend, uint32_t device, tenon_event** event, tenon_error* error) {
  *event = calloc(1, sizeof **event);
  return TENON_OK;
}

static void destroy_event(void* backend, tenon_event* event) { free(is_planted("leak-event") ? NULL : event); }

static tenon_status record_event(void* backend, tenon_event* event, tenon_stream* stream, tenon_error* error) {
  event->stream = stream;
  return TENON_OK;
}

static tenon_status queue_wait(void* backend, tenon_stream* stream, tenon_event* event, tenon_error* error) {
  return is_planted("event") ? TENON_OK : flush(event->stream);
}

static tenon_status wait_for_event(void* backend, tenon_event* event, tenon_error* error) {
  return flush(event->stream);
}

static const void* extension(void* backend, const char* name, uint32_t version) {
  static const tenon_memory_api memory = {sizeof memory, device_count, allocate, release, upload, download, copy};
  static const tenon_streams_api streams = {sizeof streams,  create_stream, destroy_stream, native_stream,
                                            wait_for_stream, create_event,  destroy_event,  record_event,
                                            queue_wait,      wait_for_event};
  if (strcmp(name, TENON_MEMORY_EXTENSION) == 0) {
    return &memory;
  }
  return strcmp(name, TENON_STREAMS_EXTENSION) == 0 ? &streams : NULL;
}

static tenon_status halve_rule(void* user, tenon_rule* rule, tenon_error* error) {
  const tenon_dim* size = rule->api->input_dim(rule, 0, -1);
  const tenon_dim* two = rule->api->number(rule, 2);
  rule->api->require(rule, "the rank", rule->api->number(rule, rule->node->inputs[0]->rank), TENON_EQUAL,
                     rule->api->number(rule, 1));
  size = is_planted("rule") ? size : rule->api->apply(rule, TENON_DIM_FLOOR_DIVIDE, size, two);
  rule->api->set_shape(rule, 0, 1, &size);
  return TENON_OK;
}

/* A private operator: the first half of a list. */
static tenon_status halve(const tenon_call* call, tenon_error* error) {
  if (is_planted("give-up")) {
    return error->report(error, TENON_UNSUPPORTED, "not today");
  }
  memcpy(call->outputs[0]->data, call->inputs[0]->data, call->inputs[0]->shape[0] / 2 * sizeof(float));
  return TENON_OK;
}

/* These overruns too stay within the allocator's padding. */
static tenon_status positives(const tenon_call* call, tenon_error* error) {
  const float* from = call->inputs[0]->data;
  const int64_t length = count_of(call->inputs[0]);
  int64_t count = 0;
  for (int64_t index = 0; index < length; ++index) {
    count += from[index] > 0;
  }
  const tenon_status status = call->api->size_output(call, 0, 1, &count, error);
  if (status != TENON_OK) {
    return status;
  }
  float* to = call->outputs[0]->data;
  for (int64_t index = 0; index < length; ++index) {
    if (from[index] > 0) {
      *to++ = from[index];
    }
  }
  if (is_planted("sized") && count % 16 != 0) {
    *to = 0;
  }
  return TENON_OK;
}

static tenon_status scalar_rule(void* user, tenon_rule* rule, tenon_error* error) {
  rule->api->set_shape(rule, 0, 0, NULL);
  return TENON_OK;
}

/* Counts its runs in its state. */
static tenon_status tally(const tenon_call* call, tenon_error* error) {
  void* memory = NULL;
  const tenon_status status = call->api->context_state(call, sizeof(float), &memory, error);
  if (status == TENON_OK) {
    float* runs = memory;
    *(float*)call->outputs[0]->data = ++runs[0];
    runs[is_planted("state")] = runs[0];
  }
  return status;
}

static tenon_status noise(const tenon_call* call, tenon_error* error) {
  float* to = call->outputs[0]->data;
  uint64_t key = 0;
  const tenon_status status = call->api->random_key(call, &key, error);
  to[0] = (float)(key % 1000);
  to[is_planted("random")] = to[0];
  return status;
}

/* Adds one to the first element of its input, and gives the old one. */
static tenon_status bump(const tenon_call* call, tenon_error* error) {
  int is_empty = 0;
  for (int64_t axis = 0; axis < call->inputs[0]->rank; ++axis) {
    is_empty |= call->inputs[0]->shape[axis] == 0;
  }
  float* to = call->outputs[0]->data;
  to[0] = is_empty ? 0 : (*(float*)call->inputs[0]->data)++;
  to[is_planted("mutating")] = to[0];
  return TENON_OK;
}

static void add_impure_operators(tenon_registry* registry, tenon_error* error) {
  const struct {
    const char* name;
    const char* signature;
    uint64_t flags;
    tenon_status (*run)(const tenon_call*, tenon_error*);
  } operators[] = {{"Positives", "x: float32 -> y: float32", TENON_OP_DATA_DEPENDENT, positives},
                   {"Tally", "x: float32 -> y: float32", TENON_OP_STATEFUL, tally},
                   {"Noise", "x: float32 -> y: float32", TENON_OP_RANDOM, noise},
                   {"Bump", "x&: float32 -> y: float32", 0, bump}};
  for (size_t index = 0; index < sizeof operators / sizeof *operators; ++index) {
    const tenon_definition definition = {.size = sizeof definition,
                                         .domain = "planted",
                                         .name = operators[index].name,
                                         .since_version = 1,
                                         .signature = operators[index].signature,
                                         .flags = operators[index].flags,
                                         .infer = operators[index].run == positives ? NULL : scalar_rule};
    const tenon_kernel kernel = {
        .size = sizeof kernel, .domain = "planted", .op = definition.name, .revision = 1, .run = operators[index].run};
    registry->add_definition(registry, &definition, error);
    registry->add_kernel(registry, &kernel, error);
  }
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  const tenon_backend device = {.size = sizeof device, .device_kind = "planted", .extension = extension};
  if (getenv("PLANTED_DEVICE") != NULL) {
    const tenon_kernel negate = {.size = sizeof negate,
                                 .op = "Neg",
                                 .revision = 1,
                                 .device_kind = "planted",
                                 .supports = supports,
                                 .run = negate_on_device};
    registry->set_backend(registry, &device, error);
    return registry->add_kernel(registry, &negate, error);
  }
  const tenon_backend backend = {.size = sizeof backend, .start = start, .stop = stop};
  const tenon_definition definition = {.size = sizeof definition,
                                       .domain = "planted",
                                       .name = "Halve",
                                       .since_version = 1,
                                       .signature = "x: float32 -> y: float32",
                                       .infer = halve_rule};
  const tenon_kernel relu = {.size = is_planted("table") ? 16 : sizeof relu,
                             .op = "Relu",
                             .revision = 1,
                             .supports = supports,
                             .prepare = prepare,
                             .run = run};
  const tenon_kernel half = {.size = sizeof half, .domain = "planted", .op = "Halve", .revision = 1, .run = halve};
  registry->set_backend(registry, &backend, error);
  registry->add_definition(registry, &definition, error);
  registry->add_kernel(registry, &half, error);
  add_impure_operators(registry, error);
  return registry->add_kernel(registry, &relu, error);
}

#ifdef PLANTED_EXPORT
__attribute__((visibility("default"))) int stray_symbol = 1;
#endif

static const tenon_plugin plugin = {.size = sizeof plugin, .name = "planted", .init = init};

TENON_EXPORT_PLUGIN(plugin)
