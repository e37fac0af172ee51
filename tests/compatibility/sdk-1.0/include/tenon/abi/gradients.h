/* Host extension by which a plugin gives one of its own operators a gradient, written as operators. An operator
 * that has a decomposition needs none. */
#ifndef TENON_ABI_GRADIENTS_H
#define TENON_ABI_GRADIENTS_H

#include "tenon/abi/plugin.h"

#define TENON_GRADIENTS_EXTENSION "tenon.gradients"
#define TENON_GRADIENTS_VERSION 1

/* One node on the way back. Sizes may be unknown, as in a decomposition. [valid during `differentiate`] */
typedef struct tenon_backward {
  uint64_t size;
  /* The new nodes may read its inputs and its outputs. */
  const tenon_node* node;
  /* There is nothing to `replace`. */
  tenon_builder* builder;
  /* Per output, its gradient: zeros if no result follows from it, NULL if it is omitted or holds no floats. */
  const tenon_tensor* const* seeds;
  /* Per input, 1 if its gradient is needed. Nodes that no needed gradient follows from never run. */
  const uint8_t* wanted;
  /* Per input, for the plugin to fill with a value of the input's type and shape. One left NULL is zero. */
  const tenon_tensor** gradients;
} tenon_backward;

/* The host copies this table and its text; `user` must outlive the runtime. */
typedef struct tenon_gradient {
  uint64_t size;
  /* These three name a definition that the same `init` has added already. */
  const char* domain;
  const char* name;
  int64_t since_version;
  void* user;
  /* A pure function of the node's attributes and types, whose result the host may keep. [any thread] */
  tenon_status (*differentiate)(void* user, const tenon_backward* backward, tenon_error* error);
} tenon_gradient;

typedef struct tenon_gradients_api {
  uint64_t size;
  /* At most once per definition. A refused table spoils the whole plugin. [the thread that called init] */
  tenon_status (*add)(tenon_registry* registry, const tenon_gradient* gradient, tenon_error* error);
} tenon_gradients_api;

#endif
