/* Extension for graph compilers. The backend says which nodes it accepts. The host joins them into the largest
 * convex regions, writes each as an ONNX model on request, and caches what the backend compiles from it. */
#ifndef TENON_ABI_REGIONS_H
#define TENON_ABI_REGIONS_H

#include "tenon/abi/compiler.h"

/* Both sides offer a table under this name: the backend a tenon_regions, and the host a tenon_regions_api. */
#define TENON_REGIONS_EXTENSION "tenon.regions"
#define TENON_REGIONS_VERSION 1

/* Regions are claimed after the backend's passes and before its kernels are offered single nodes. The config
 * switches them off as BACKEND.regions. [lives until `stop`, as does kernel->user] */
typedef struct tenon_regions {
  uint64_t size;
  /* The ONNX opset in which the compiler reads regions, from 13 up. A node that cannot be written in it is not
   * offered, though its decomposition may be. With 0 there is no ONNX, and standard operators come in revision 1. */
  int64_t opset;
  /* `supports` is the predicate. It is asked about single nodes that a pass could see, reshapes too, in their
   * catalogue form. The other steps get a region: a fused node whose members are in running order, and whose inputs
   * leave out constants and the values that follow from other inputs' sizes. If `create` or `prepare` answers
   * TENON_UNSUPPORTED, the members run one by one. Its domain, op, revision and device_kind are ignored. */
  const tenon_kernel* kernel;
} tenon_regions;

/* Where a model goes. Each function is called for one piece after another.
 * [borrows `bytes` for the call] [called on the thread that called write_onnx, before it returns] */
typedef struct tenon_onnx_writer {
  uint64_t size;
  void* user;
  tenon_status (*write_model)(void* user, const void* bytes, uint64_t count, tenon_error* error);
  /* The name under which the model refers to its external data. With NULL the weights are in the model, and a region
   * with more than protobuf's 2 GB is TENON_UNSUPPORTED. [optional] */
  const char* data_file;
  /* Gets the contents of that file, if there are any. [required with `data_file`] */
  tenon_status (*write_data)(void* user, const void* bytes, uint64_t count, tenon_error* error);
} tenon_onnx_writer;

/* `region` is the node of `create`, whose sizes may be open, or that of `prepare`, whose sizes are fixed.
 * [any thread] */
typedef struct tenon_regions_api {
  uint64_t size;
  /* Writes the region as a model whose inputs and outputs are the node's, in order, named input0, output0 and so on.
   * A size that is open has a name. Arithmetic on such sizes is written with Shape, Gather, Concat, Reshape, Cast, Add,
   * Sub, Mul, Div, Mod, Min, Max, Equal and Where, about which `supports` is not asked. */
  tenon_status (*write_onnx)(const tenon_node* region, const tenon_onnx_writer* writer, tenon_error* error);
  /* As `obtain` of compiler.h. From `create`, one entry of the cache serves all sizes. */
  tenon_status (*obtain)(const tenon_node* region, const tenon_compiler* compiler, tenon_error* error);
} tenon_regions_api;

#endif
