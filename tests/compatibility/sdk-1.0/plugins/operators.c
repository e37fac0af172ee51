/* Custom operators in C, as written for release 1.0, with strings, gradients, sparse forms and a kernel that defers. */
#include <stdio.h>
#include <stdlib.h>

#include "tables.h"
#include "tenon/abi/async.h"
#include "tenon/abi/gradients.h"
#include "tenon/abi/sparse.h"
#include "tenon/abi/strings.h"

static int64_t times_of(const tenon_node* node) { return node->api->attribute(node, "times")->ints[0]; }

/* Repeat: a list, `times` times over. */
static tenon_status validate_repeat(void* user, const tenon_node* node, tenon_error* error) {
  return times_of(node) > 0 ? TENON_OK : error->report(error, TENON_INVALID, "times must be positive");
}

static tenon_status infer_repeat(void* user, tenon_rule* rule, tenon_error* error) {
  const tenon_rule_api* api = rule->api;
  const tenon_dim* length = api->input_dim(rule, 0, 0);
  api->require(rule, "the rank", api->number(rule, rule->node->inputs[0]->rank), TENON_EQUAL, api->number(rule, 1));
  api->require(rule, "the length", length, TENON_AT_MOST, api->number(rule, 4));
  length = api->apply(rule, TENON_DIM_MULTIPLY, length, api->number(rule, times_of(rule->node)));
  api->set_shape(rule, 0, 1, &length);
  return TENON_OK;
}

static tenon_status keep_number(int64_t number, void** kept, tenon_error* error) {
  int64_t* memory = malloc(sizeof number);
  if (memory == NULL) {
    return error->report(error, TENON_FAILED, "out of memory");
  }
  *memory = number;
  *kept = memory;
  return TENON_OK;
}

static tenon_status create_repeat(void* user, void* backend, const tenon_node* node, void** state, tenon_error* error) {
  return keep_number(times_of(node), state, error);
}

static tenon_status prepare_repeat(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  const int64_t length = count_of(preparation->node->inputs[0]);
  preparation->api->request_scratch(preparation, length * sizeof(float));
  return keep_number(length, prepared, error);
}

static void copy_once(void* context, uint64_t turn, uint32_t worker) {
  const tenon_call* call = context;
  const int64_t length = *(const int64_t*)call->prepared;
  for (int64_t index = 0; index < length; ++index) {
    ((float*)call->outputs[0]->data)[(turn * length) + index] = ((const float*)call->scratch->data)[index];
  }
}

static tenon_status run_repeat(const tenon_call* call, tenon_error* error) {
  for (int64_t index = 0; index < *(const int64_t*)call->prepared; ++index) {
    ((float*)call->scratch->data)[index] = ((const float*)call->inputs[0]->data)[index];
  }
  call->node->host->parallel_for(call->node->host, *(const int64_t*)call->state, copy_once, (void*)call);
  return TENON_OK;
}

static tenon_status differentiate_repeat(void* user, const tenon_backward* backward, tenon_error* error) {
  tenon_builder* builder = backward->builder;
  const int64_t sizes[] = {times_of(backward->node), -1};
  const int64_t zero = 0;
  const int64_t one = 1;
  const int64_t two = 2;
  const tenon_tensor* shape = NULL;
  const tenon_tensor* operands[2];
  RETURN_IF_FAILED(builder->api->constant(builder, TENON_INT64, 1, &two, sizes, &shape, error));
  RETURN_IF_FAILED(add_node(builder, "Reshape", backward->seeds[0], shape, &operands[0], error));
  RETURN_IF_FAILED(builder->api->constant(builder, TENON_INT64, 1, &one, &zero, &operands[1], error));
  const tenon_attribute keepdims = {TABLE(tenon_attribute), .name = "keepdims", .kind = TENON_ATTRIBUTE_INT, .count = 1,
                                    .ints = &zero};
  const tenon_attribute* const attributes[] = {&keepdims};
  return builder->api->node(builder, "", "ReduceSum", 2, operands, 1, attributes, 1, &backward->gradients[0], error);
}

/* Scale: times the tensor attribute `factor`. It has no kernel. */
static tenon_status scale(const tenon_node* node, tenon_builder* builder, const tenon_tensor* values,
                          const tenon_tensor** result, tenon_error* error) {
  const tenon_tensor* given = node->api->attribute(node, "factor")->tensors[0];
  const tenon_tensor* factor = NULL;
  RETURN_IF_FAILED(
      builder->api->constant(builder, given->dtype, given->rank, given->shape, given->data, &factor, error));
  return add_node(builder, "Mul", values, factor, result, error);
}

static tenon_status decompose_scale(void* user, const tenon_node* node, tenon_builder* builder, tenon_error* error) {
  const tenon_tensor* result = NULL;
  RETURN_IF_FAILED(scale(node, builder, node->inputs[0], &result, error));
  return builder->api->replace(builder, node->outputs[0], result, error);
}

static tenon_status lower_scale(void* user, tenon_sparse_call* call, tenon_error* error) {
  const tenon_components* x = call->inputs[0];
  tenon_components y = {TABLE(tenon_components), .storage = x->storage, .indices = x->indices, .offsets = x->offsets};
  RETURN_IF_FAILED(scale(call->node, call->builder, x->values, &y.values, error));
  return call->set_output(call, 0, &y, error);
}

/* Above: the elements that exceed a constant. */
static tenon_status infer_above(void* user, tenon_rule* rule, tenon_error* error) {
  const tenon_dim* length = rule->api->unknown(rule, rule->api->input_dim(rule, 0, 0));
  rule->api->set_shape(rule, 0, 1, &length);
  return TENON_OK;
}

static tenon_status supports_above(void* user, void* backend, const tenon_node* node, tenon_error* error) {
  return (node->inputs[1]->flags & TENON_TENSOR_CONSTANT) != 0
             ? TENON_OK
             : error->report(error, TENON_UNSUPPORTED, "the floor must be a constant");
}

static tenon_status create_above(void* user, void* backend, const tenon_node* node, void** state, tenon_error* error) {
  const void* floor = NULL;
  RETURN_IF_FAILED(node->api->constant(node, node->inputs[1], &floor, error));
  *state = (void*)floor;
  return TENON_OK;
}

static tenon_status run_above(const tenon_call* call, tenon_error* error) {
  const float floor = *(const float*)call->state;
  const float* x = call->inputs[0]->data;
  int64_t length = 0;
  for (int64_t index = 0; index < count_of(call->inputs[0]); ++index) {
    length += x[index] > floor;
  }
  RETURN_IF_FAILED(call->api->size_output(call, 0, 1, &length, error));
  for (float* y = call->outputs[0]->data; length > 0; ++x) {
    if (*x > floor) {
      *y++ = *x;
      --length;
    }
  }
  return TENON_OK;
}

/* These give one element: as many as their input has, or a count of calls, or a random key, or text. */
static tenon_status infer_scalar(void* user, tenon_rule* rule, tenon_error* error) {
  rule->api->set_shape(rule, 0, 0, NULL);
  return TENON_OK;
}

static tenon_status run_length(const tenon_call* call, tenon_error* error) {
  const tenon_host* host = call->node->host;
  const tenon_async_api* async = host->extension(host, TENON_ASYNC_EXTENSION, TENON_ASYNC_VERSION);
  tenon_completion* completion = NULL;
  RETURN_IF_FAILED(async->defer(call, &completion, error));
  *(int64_t*)call->outputs[0]->data = count_of(call->inputs[0]);
  async->complete(completion, TENON_OK, NULL);
  return TENON_OK;
}

static tenon_status run_count(const tenon_call* call, tenon_error* error) {
  void* count = NULL;
  RETURN_IF_FAILED(call->api->context_state(call, sizeof(int64_t), &count, error));
  *(int64_t*)call->outputs[0]->data = ++*(int64_t*)count;
  return TENON_OK;
}

static tenon_status run_draw(const tenon_call* call, tenon_error* error) {
  return call->api->random_key(call, call->outputs[0]->data, error);
}

static tenon_status run_describe(const tenon_call* call, tenon_error* error) {
  const tenon_host* host = call->node->host;
  const tenon_strings_api* strings = host->extension(host, TENON_STRINGS_EXTENSION, TENON_STRINGS_VERSION);
  char text[64];
  const int length = snprintf(text, sizeof text, "%d elements", (int)count_of(call->inputs[0]));
  host->log(host, TENON_LOG_DEBUG, text);
  return strings->store(call, (tenon_string){text, length}, call->outputs[0]->data, error);
}

#define DEFINITION(op, operands, properties)                                                     \
  TABLE(tenon_definition), .domain = "c", .name = op, .since_version = 1, .signature = operands, \
      .flags = (properties) | LATER_FLAGS
#define KERNEL(name, properties) \
  TABLE(tenon_kernel), .domain = "c", .op = name, .revision = 1, .flags = (properties) | LATER_FLAGS

static tenon_status add_definitions(tenon_registry* registry, tenon_error* error) {
  const int64_t twice = 2;
  float three = 3;
  const tenon_tensor fallback = {TABLE(tenon_tensor), .dtype = TENON_FLOAT32, .data = &three};
  const tenon_tensor* const fallbacks[] = {&fallback};
  const tenon_attribute times = {TABLE(tenon_attribute), .name = "times", .kind = TENON_ATTRIBUTE_INT, .count = 1,
                                 .ints = &twice};
  const tenon_attribute factor = {TABLE(tenon_attribute), .name = "factor", .kind = TENON_ATTRIBUTE_TENSOR, .count = 1,
                                  .tensors = fallbacks};
  const tenon_attribute* const attributes[] = {&times, &factor};
  const tenon_definition definitions[] = {
      {DEFINITION("Repeat", "x: float32 -> y: float32", 0), .attribute_count = 1, .attributes = &attributes[0],
       .validate = validate_repeat, .infer = infer_repeat},
      {DEFINITION("Scale", "x: T -> y: T where T: float", 0), .attribute_count = 1, .attributes = &attributes[1],
       .decompose = decompose_scale},
      {DEFINITION("Above", "x: float32, floor: float32 -> y: float32", TENON_OP_DATA_DEPENDENT), .infer = infer_above},
      {DEFINITION("Length", "x: any -> y: int64", 0), .infer = infer_scalar},
      {DEFINITION("Count", "x: any -> y: int64", TENON_OP_STATEFUL), .infer = infer_scalar},
      {DEFINITION("Draw", "x: any -> y: uint64", TENON_OP_RANDOM), .infer = infer_scalar},
      {DEFINITION("Describe", "x: any -> y: string", 0), .infer = infer_scalar},
  };
  for (size_t index = 0; index < sizeof definitions / sizeof *definitions; ++index) {
    RETURN_IF_FAILED(registry->add_definition(registry, &definitions[index], error));
  }
  return TENON_OK;
}

static tenon_status add_kernels(tenon_registry* registry, tenon_error* error) {
  const tenon_kernel kernels[] = {
      {KERNEL("Repeat", 0), .create = create_repeat, .destroy = free, .prepare = prepare_repeat, .release = free,
       .run = run_repeat},
      {KERNEL("Above", 0), .supports = supports_above, .create = create_above, .run = run_above},
      {KERNEL("Length", TENON_KERNEL_ASYNC), .run = run_length},
      {KERNEL("Count", 0), .run = run_count},
      {KERNEL("Draw", 0), .run = run_draw},
      {KERNEL("Describe", 0), .run = run_describe},
  };
  for (size_t index = 0; index < sizeof kernels / sizeof *kernels; ++index) {
    RETURN_IF_FAILED(registry->add_kernel(registry, &kernels[index], error));
  }
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  if (host->extension(host, "nobody.has-this", 1) != NULL ||
      host->extension(host, TENON_SPARSE_EXTENSION, 9999) != NULL) {
    return error->report(error, TENON_FAILED, "the host offers an extension that it cannot have");
  }
  RETURN_IF_FAILED(add_definitions(registry, error));
  RETURN_IF_FAILED(add_kernels(registry, error));

  const tenon_gradients_api* gradients = host->extension(host, TENON_GRADIENTS_EXTENSION, TENON_GRADIENTS_VERSION);
  const tenon_gradient gradient = {TABLE(tenon_gradient), .domain = "c", .name = "Repeat", .since_version = 1,
                                   .differentiate = differentiate_repeat};
  RETURN_IF_FAILED(gradients->add(registry, &gradient, error));

  const tenon_sparse_api* sparse = host->extension(host, TENON_SPARSE_EXTENSION, TENON_SPARSE_VERSION);
  const tenon_sparse_form form = {TABLE(tenon_sparse_form), .domain = "c", .op = "Scale", .revision = 1,
                                  .lower = lower_scale};
  return sparse->add_form(registry, &form, error);
}

static const tenon_plugin plugin = {TABLE(tenon_plugin), .name = "operators", .version = "1.0", .init = init};
TENON_EXPORT_PLUGIN(plugin)
