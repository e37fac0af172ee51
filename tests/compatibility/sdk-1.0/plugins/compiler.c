/* A backend in C that compiles, as written for release 1.0. A blob is the number of elements of its node's output,
 * and running it fills the output with that number. So a result shows which entry of the cache was loaded. */
#include "tenon/abi/compiler.h"

#include <stdlib.h>
#include <string.h>

#include "tables.h"

typedef struct routine {
  const tenon_node* node;
  int64_t count;
} routine;

static tenon_status compile(void* user, tenon_blob_writer* writer, tenon_error* error) {
  const int64_t count = count_of(((const routine*)user)->node->outputs[0]);
  return writer->append(writer, &count, sizeof count, error);
}

static tenon_status load(void* user, const void* blob, uint64_t bytes, tenon_error* error) {
  if (bytes != sizeof(int64_t)) {
    return error->report(error, TENON_UNSUPPORTED, "another compiler made it");
  }
  ((routine*)user)->count = *(const int64_t*)blob;
  return TENON_OK;
}

static tenon_status prepare(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  const tenon_host* host = preparation->node->host;
  const tenon_compiler_api* cache = host->extension(host, TENON_COMPILER_EXTENSION, TENON_COMPILER_VERSION);
  const int has_compiler = preparation->backend != NULL;
  routine loaded = {preparation->node, 0};
  const tenon_compiler compiler = {TABLE(tenon_compiler), .variant = "counts", .user = &loaded,
                                   .compile = has_compiler ? compile : NULL, .load = load};
  RETURN_IF_FAILED(cache->obtain(cache, preparation, &compiler, error));
  *prepared = malloc(sizeof loaded);
  if (*prepared == NULL) {
    return error->report(error, TENON_FAILED, "out of memory");
  }
  *(routine*)*prepared = loaded;
  return TENON_OK;
}

static tenon_status run(const tenon_call* call, tenon_error* error) {
  for (int64_t index = 0; index < count_of(call->outputs[0]); ++index) {
    ((float*)call->outputs[0]->data)[index] = (float)((const routine*)call->prepared)->count;
  }
  return TENON_OK;
}

static tenon_status start(const tenon_host* host, tenon_settings* settings, void** backend, tenon_error* error) {
  static int with_compiler;
  const char* setting = settings->get(settings, "compiler");
  *backend = setting != NULL && strcmp(setting, "false") == 0 ? NULL : &with_compiler;
  return TENON_OK;
}

static tenon_status init(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
  const char* const ops[] = {"Add",     "AveragePool", "Concat",     "Conv",   "Gather", "Gemm",    "LeakyRelu",
                             "MaxPool", "Pad",         "ReduceMean", "Resize", "Slice",  "Softmax", "Transpose"};
  for (size_t index = 0; index < sizeof ops / sizeof *ops; ++index) {
    const tenon_kernel kernel = {TABLE(tenon_kernel), .op = ops[index], .revision = 1,
                                 .prepare = prepare,  .release = free,  .run = run};
    RETURN_IF_FAILED(registry->add_kernel(registry, &kernel, error));
  }
  const tenon_backend backend = {TABLE(tenon_backend), .start = start};
  return registry->set_backend(registry, &backend, error);
}

static const tenon_plugin plugin = {TABLE(tenon_plugin), .name = "compiler", .version = "1.0", .init = init};
TENON_EXPORT_PLUGIN(plugin)
