/* Backend extension for graph passes: a pass proposes, and the host checks. */
#ifndef TENON_ABI_PASSES_H
#define TENON_ABI_PASSES_H

#include "tenon/abi/definition.h"
#include "tenon/abi/kernel.h"

#define TENON_PASSES_EXTENSION "tenon.passes"
#define TENON_PASSES_VERSION 1

/* Hands a convex region to one kernel. The host keeps the members, derives every shape from their
 * rules, and falls back on them if the kernel declines a set of sizes. */
typedef struct tenon_fusion {
  uint64_t size;
  const char* name; /* The fused node's `op`, as plans show it. */
  uint64_t member_count;
  const tenon_node* const* members;
  /* What the kernel reads, in its own order: values from outside the region, or NULL. The kernel can
   * also read the constants of members without listing them. */
  uint64_t input_count;
  const tenon_tensor* const* inputs;
  /* What the kernel writes. It must include every value of the region that is read outside it. */
  uint64_t output_count;
  const tenon_tensor* const* outputs;
  /* Copied. Its domain, op, revision, device_kind and supports are ignored. */
  const tenon_kernel* kernel;
  /* Frees kernel->user when the host is done with it, also after a refusal. [optional] [any thread] */
  void (*release_user)(void* user);
} tenon_fusion;

/* Replaces a convex region with other operators, whose own rules give the inner shapes. */
typedef struct tenon_rewrite {
  uint64_t size;
  uint64_t member_count;
  const tenon_node* const* members;
  /* Called at once. It must replace every value of the region that is read outside it, with one of
   * the same element type and rank. Sizes that are not provably equal are checked once known. */
  tenon_status (*build)(void* user, tenon_builder* builder, tenon_error* error);
  void* user;
} tenon_rewrite;

typedef struct tenon_graph tenon_graph;

/* A pass sees only the nodes that placement allows its backend, whose sizes are all expressions of
 * earlier sizes, and that nothing has claimed. Of standard operators it sees only revision 1, on later
 * hosts too. The members of an accepted proposal vanish from the view at once, and a host that is short
 * of memory may hide any node. Nodes and tensors live until the pass returns.
 * [the thread that called the pass] */
typedef struct tenon_graph_api {
  uint64_t size;
  /* Nodes are numbered in an order in which they can run. `node` is NULL for one that is hidden. */
  uint64_t (*node_count)(const tenon_graph* graph);
  const tenon_node* (*node)(const tenon_graph* graph, uint64_t index);
  /* NULL for an input, a constant, or a hidden producer. */
  const tenon_node* (*producer)(const tenon_graph* graph, const tenon_tensor* value);
  /* Each node that reads the value counts once, hidden ones too, for which `consumer` is NULL. A
   * value that leaves the graph also has the flag TENON_TENSOR_RESULT. */
  uint64_t (*consumer_count)(const tenon_graph* graph, const tenon_tensor* value);
  const tenon_node* (*consumer)(const tenon_graph* graph, const tenon_tensor* value, uint64_t index);
  /* These two copy the proposal. A refused one gives TENON_INVALID with the reason, and leaves the graph as it was. */
  tenon_status (*fuse)(tenon_graph* graph, const tenon_fusion* fusion, tenon_error* error);
  tenon_status (*rewrite)(tenon_graph* graph, const tenon_rewrite* rewrite, tenon_error* error);
} tenon_graph_api;

/* [host-owned; valid during the pass] */
struct tenon_graph {
  uint64_t size;
  const tenon_graph_api* api;
  const tenon_host* host;
};

/* The host copies this table and its text; `user` must live until the backend stops. */
typedef struct tenon_pass {
  uint64_t size;
  const char* name; /* The config switches the pass off as BACKEND.NAME. */
  void* user;
  /* Called for each graph and subgraph, before the backend is offered single nodes. [any thread] */
  tenon_status (*run)(void* user, void* backend, tenon_graph* graph, tenon_error* error);
} tenon_pass;

/* The backend's passes, in the order in which they run. */
typedef struct tenon_passes {
  uint64_t size;
  uint64_t count;
  const tenon_pass* const* passes;
} tenon_passes;

#endif
