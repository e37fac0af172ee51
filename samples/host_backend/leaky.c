/* A whole backend on host memory, in C11. It runs float32 LeakyRelu and leaves the rest to the next backend. */
#include "tenon/abi/plugin.h"

/* The node is valid already. The reason for a refusal shows in `tenon plan`. */
static tenon_status supports(void* user, void* backend, const tenon_node* node, tenon_error* error) {
  (void)user;
  (void)backend;
  if (node->inputs[0]->dtype != TENON_FLOAT32) {
    return error->report(error, TENON_UNSUPPORTED, "only float32 is supported");
  }
  return TENON_OK;
}

/* Called once for each set of sizes. */
static tenon_status prepare(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  (void)state;
  (void)prepared;
  (void)error;
  preparation->api->allow_in_place(preparation, 0, 0);
  return TENON_OK;
}

enum { PART_LENGTH = 16384 };

typedef struct parts {
  const float* x;
  float* y;
  uint64_t count;
  float alpha;
} parts;

static void run_part(void* context, uint64_t part, uint32_t worker) {
  (void)worker;
  const parts* all = context;
  for (uint64_t index = part * PART_LENGTH; index < (part + 1) * PART_LENGTH && index < all->count; ++index) {
    all->y[index] = all->x[index] < 0 ? all->alpha * all->x[index] : all->x[index];
  }
}

/* The host has sized and allocated the output, and filled in the attribute's default. */
static tenon_status run(const tenon_call* call, tenon_error* error) {
  (void)error;
  const tenon_node* node = call->node;
  const tenon_tensor* y = call->outputs[0];
  parts all = {call->inputs[0]->data, y->data, 1, node->api->attribute(node, "alpha")->floats[0]};
  for (int64_t axis = 0; axis < y->rank; ++axis) {
    all.count *= (uint64_t)y->shape[axis];
  }
  node->host->parallel_for(node->host, (all.count + PART_LENGTH - 1) / PART_LENGTH, run_part, &all);
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  (void)host;
  const tenon_backend backend = {.size = sizeof backend};
  const tenon_kernel kernel = {
      .size = sizeof kernel, .op = "LeakyRelu", .revision = 1, .supports = supports, .prepare = prepare, .run = run};
  const tenon_status status = registry->set_backend(registry, &backend, error);
  return status != TENON_OK ? status : registry->add_kernel(registry, &kernel, error);
}

static const tenon_plugin plugin = {sizeof plugin, "leaky", "1.0", "A backend with one kernel", init};
TENON_EXPORT_PLUGIN(plugin)
