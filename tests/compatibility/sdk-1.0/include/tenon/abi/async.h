/* Host extension for kernels that finish later, from a thread of their own: one that waits for a file, a network
 * or a driver's callback. Other work goes on meanwhile, and nothing that depends on the kernel starts early. */
#ifndef TENON_ABI_ASYNC_H
#define TENON_ABI_ASYNC_H

#include "tenon/abi/kernel.h"

#define TENON_ASYNC_EXTENSION "tenon.async"
#define TENON_ASYNC_VERSION 1

enum {
  /* In tenon_kernel.flags: `run` may call `defer`. The kernel ends a segment, and is never captured. */
  TENON_KERNEL_ASYNC = 4
};

typedef struct tenon_completion tenon_completion;

typedef struct tenon_async_api {
  uint64_t size;
  /* Says that the kernel will not have finished when `run` returns. The call, its operands and its services stay
   * valid until `complete`, for one thread at a time; the `error` of `run` does not.
   * [the thread that called run] [once per run] */
  tenon_status (*defer)(const tenon_call* call, tenon_completion** completion, tenon_error* error);
  /* Must follow each `defer`, even if `run` fails, and may come before `run` returns. `reason` is copied, and is
   * read only if the status is not TENON_OK. [any thread] [once] */
  void (*complete)(tenon_completion* completion, tenon_status status, const char* reason);
} tenon_async_api;

#endif
