/* A backend named NAME that takes Relu and Neg on float32, and sleeps in the one that SLOW_OP names. */
#define _POSIX_C_SOURCE 200809L
#include <string.h>
#include <time.h>

#include "tenon/abi/plugin.h"

static tenon_status run(const tenon_call* call, tenon_error* error) {
  (void)error;
  const int is_relu = strcmp(call->node->op, "Relu") == 0;
  const float* from = call->inputs[0]->data;
  float* to = call->outputs[0]->data;
  for (int64_t index = 0; index < call->inputs[0]->shape[0]; ++index) {
    to[index] = !is_relu ? -from[index] : from[index] < 0 ? 0 : from[index];
  }
  if (strcmp(call->node->op, SLOW_OP) == 0) {
    const struct timespec pause = {.tv_nsec = 5000000};
    nanosleep(&pause, NULL);
  }
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  (void)host;
  const tenon_backend backend = {.size = sizeof backend};
  const tenon_kernel relu = {.size = sizeof relu, .op = "Relu", .revision = 1, .run = run};
  const tenon_kernel neg = {.size = sizeof neg, .op = "Neg", .revision = 1, .run = run};
  tenon_status status = registry->set_backend(registry, &backend, error);
  status = status != TENON_OK ? status : registry->add_kernel(registry, &relu, error);
  return status != TENON_OK ? status : registry->add_kernel(registry, &neg, error);
}

static const tenon_plugin plugin = {.size = sizeof plugin, .name = NAME, .init = init};

TENON_EXPORT_PLUGIN(plugin)
