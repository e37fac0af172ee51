/* A backend whose only kernel, Neg, gets the last element of a float32 tensor wrong. */
#include "tenon/abi/plugin.h"

static tenon_status run(const tenon_call* call, tenon_error* error) {
  (void)error;
  const tenon_tensor* input = call->inputs[0];
  int64_t count = 1;
  for (int64_t axis = 0; axis < input->rank; ++axis) {
    count *= input->shape[axis];
  }
  const float* from = input->data;
  float* to = call->outputs[0]->data;
  for (int64_t index = 0; index < count; ++index) {
    to[index] = -from[index];
  }
  to[count - 1] += 0.125F;
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  (void)host;
  const tenon_backend backend = {.size = sizeof backend};
  const tenon_kernel kernel = {.size = sizeof kernel, .op = "Neg", .revision = 1, .run = run};
  const tenon_status status = registry->set_backend(registry, &backend, error);
  return status != TENON_OK ? status : registry->add_kernel(registry, &kernel, error);
}

static const tenon_plugin plugin = {.size = sizeof plugin, .name = "faulty", .init = init};

TENON_EXPORT_PLUGIN(plugin)
