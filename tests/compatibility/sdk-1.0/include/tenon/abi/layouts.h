/* Host extension that lets a backend keep tensors in its own layout between its kernels.
 * Kernels are prepared in graph order. Each sees what arrives, and names what it wants and makes;
 * the host plans one conversion per value and layout, and converts to dense for everyone else. */
#ifndef TENON_ABI_LAYOUTS_H
#define TENON_ABI_LAYOUTS_H

#include "tenon/abi/kernel.h"

#define TENON_LAYOUTS_EXTENSION "tenon.layouts"
#define TENON_LAYOUTS_VERSION 1

/* Equal pointers are the same layout. [backend-owned; lives until the backend stops] */
struct tenon_layout {
  uint64_t size;
  const char* name; /* Shown in plans. */
  void* user;
  /* The bytes that a tensor of this type and shape takes in the layout. [any thread] */
  uint64_t (*byte_size)(const tenon_layout* layout, const tenon_tensor* tensor);
  /* Copies call->inputs[0] to call->outputs[0], on the backend's device. One of the two has this
   * layout and the other is dense. The call's node gives nothing but the host. [any thread] */
  tenon_status (*convert)(const tenon_layout* layout, const tenon_call* call, tenon_error* error);
};

/* NULL stands for dense, which is what a kernel gets and makes unless it says otherwise.
 * [the thread that called prepare] */
typedef struct tenon_layouts_api {
  uint64_t size;
  /* The layout in which the input was made, if it is this backend's. */
  const tenon_layout* (*arriving)(tenon_preparation* preparation, uint64_t input);
  /* Has the input reach `run` in this layout. */
  void (*want)(tenon_preparation* preparation, uint64_t input, const tenon_layout* layout);
  /* Says that `run` writes the output in this layout. */
  void (*make)(tenon_preparation* preparation, uint64_t output, const tenon_layout* layout);
} tenon_layouts_api;

#endif
