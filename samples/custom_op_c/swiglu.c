/* SwiGLU as a custom operator in C11: swish(gate) * value, where the last axis holds gate, then value. */
#include <math.h>
#include <stdlib.h>

#include "tenon/abi/plugin.h"

/* The host keeps the first fault of any call on `api`, so the rule checks none of them. */
static tenon_status infer(void* user, tenon_rule* rule, tenon_error* error) {
  (void)user;
  const tenon_rule_api* api = rule->api;
  const tenon_dim* features = api->input_dim(rule, 0, -1);
  const tenon_dim* half = api->apply(rule, TENON_DIM_FLOOR_DIVIDE, features, api->number(rule, 2));
  const tenon_dim* rest = api->apply(rule, TENON_DIM_SUBTRACT, features, half);
  api->require(rule, "the lengths of gate and value", half, TENON_EQUAL, rest);

  const int64_t rank = rule->node->inputs[0]->rank;
  const tenon_dim** shape = (const tenon_dim**)calloc((size_t)rank + 1, sizeof *shape);
  if (shape == NULL) {
    return error->report(error, TENON_FAILED, "out of memory");
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    shape[axis] = axis == rank - 1 ? half : api->input_dim(rule, 0, axis);
  }
  api->set_shape(rule, 0, rank, shape);
  free((void*)shape);
  return TENON_OK;
}

typedef struct rows {
  const float* x;
  float* y;
  uint64_t half;
  float beta;
} rows;

static void run_row(void* context, uint64_t row, uint32_t worker) {
  (void)worker;
  const rows* all = context;
  const float* gate = all->x + (2 * row * all->half);
  float* y = all->y + (row * all->half);
  for (uint64_t index = 0; index < all->half; ++index) {
    y[index] = gate[index] / (1 + expf(-all->beta * gate[index])) * gate[all->half + index];
  }
}

static tenon_status run(const tenon_call* call, tenon_error* error) {
  (void)error;
  const tenon_node* node = call->node;
  const tenon_tensor* y = call->outputs[0];
  uint64_t row_count = 1;
  for (int64_t axis = 0; axis < y->rank - 1; ++axis) {
    row_count *= (uint64_t)y->shape[axis];
  }
  const float beta = node->api->attribute(node, "beta")->floats[0];
  rows all = {call->inputs[0]->data, y->data, (uint64_t)y->shape[y->rank - 1], beta};
  node->host->parallel_for(node->host, row_count, run_row, &all);
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  (void)host;
  const float one = 1;
  const tenon_attribute beta = {
      .size = sizeof beta, .name = "beta", .kind = TENON_ATTRIBUTE_FLOAT, .count = 1, .floats = &one};
  const tenon_attribute* const attributes[] = {&beta};
  const tenon_definition definition = {
      .size = sizeof definition,
      .domain = "example.swiglu",
      .name = "SwiGLU",
      .since_version = 1,
      .signature = "x: float32 -> y: float32",
      .attribute_count = 1,
      .attributes = attributes,
      .infer = infer,
  };
  const tenon_kernel kernel = {
      .size = sizeof kernel, .domain = "example.swiglu", .op = "SwiGLU", .revision = 1, .run = run};
  const tenon_status status = registry->add_definition(registry, &definition, error);
  return status != TENON_OK ? status : registry->add_kernel(registry, &kernel, error);
}

static const tenon_plugin plugin = {sizeof plugin, "swiglu_c", "1.0", "A gated activation", init};
TENON_EXPORT_PLUGIN(plugin)
