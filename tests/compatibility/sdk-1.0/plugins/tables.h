/* What the C plugins of release 1.0 share. */
#ifndef TABLES_H
#define TABLES_H

#include "tenon/abi/plugin.h"

/* Headers that stand for a later version define these, to fill the slots and flags that they add. */
#ifndef LATER_SLOTS
#define LATER_SLOTS
#define LATER_FLAGS 0
#endif

/* Starts the initializer of a table that the plugin fills. */
#define TABLE(type) LATER_SLOTS.size = sizeof(type)

#define RETURN_IF_FAILED(call)             \
  do {                                     \
    const tenon_status call_status = call; \
    if (call_status != TENON_OK) {         \
      return call_status;                  \
    }                                      \
  } while (0)

static inline int64_t count_of(const tenon_tensor* tensor) {
  int64_t count = 1;
  for (int64_t axis = 0; axis < tensor->rank; ++axis) {
    count *= tensor->shape[axis];
  }
  return count;
}

/* Adds a standard operator with one output. `second` may be NULL. */
static inline tenon_status add_node(tenon_builder* builder, const char* op, const tenon_tensor* first,
                                    const tenon_tensor* second, const tenon_tensor** result, tenon_error* error) {
  const tenon_tensor* const inputs[] = {first, second};
  return builder->api->node(builder, "", op, second != NULL ? 2 : 1, inputs, 0, NULL, 1, result, error);
}

#endif
