/* With FACTOR, a vendor's library. With OP, a backend whose kernel for that operator multiplies by the factor. */
int vendor_factor(void);

#ifdef FACTOR

int vendor_factor(void) { return FACTOR; }

#else

#include "tenon/abi/plugin.h"

static tenon_status run(const tenon_call* call, tenon_error* error) {
  (void)error;
  *(float*)call->outputs[0]->data = (float)vendor_factor() * *(const float*)call->inputs[0]->data;
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  (void)host;
  const tenon_backend backend = {.size = sizeof backend};
  const tenon_kernel kernel = {.size = sizeof kernel, .op = OP, .revision = 1, .run = run};
  const tenon_status status = registry->set_backend(registry, &backend, error);
  return status != TENON_OK ? status : registry->add_kernel(registry, &kernel, error);
}

static const tenon_plugin plugin = {.size = sizeof plugin, .name = "vendor-of-" OP, .init = init};
TENON_EXPORT_PLUGIN(plugin)

#endif
