/* Host extension for backends that compile: the host keeps what they compiled, in a cache that can ship
 * with a model. It guards each entry against damage; the plugin judges whether an entry fits. */
#ifndef TENON_ABI_COMPILER_H
#define TENON_ABI_COMPILER_H

#include "tenon/abi/kernel.h"

#define TENON_COMPILER_EXTENSION "tenon.compiler"
#define TENON_COMPILER_VERSION 1

/* [host-owned; valid during `compile`] */
typedef struct tenon_blob_writer {
  uint64_t size;
  /* Copies these bytes to the end of the blob. [the thread that called compile] */
  tenon_status (*append)(struct tenon_blob_writer* writer, const void* data, uint64_t bytes, tenon_error* error);
} tenon_blob_writer;

/* [called on the thread that called obtain, before it returns] */
typedef struct tenon_compiler {
  uint64_t size;
  /* Whatever decides the blob besides the node, such as a precision. Different text is a different
   * entry. The host already tells apart plugins, operators, attributes, sizes and constants. [optional] */
  const char* variant;
  void* user;
  /* Compiles the node that is being prepared. It must not need a device. NULL in a build that only loads. */
  tenon_status (*compile)(void* user, tenon_blob_writer* writer, tenon_error* error);
  /* Reads a blob, which is aligned to 8 bytes. TENON_UNSUPPORTED, with the reason, says that it does
   * not fit this device or driver, and the host then has it compiled again. [borrows `blob` for the call] */
  tenon_status (*load)(void* user, const void* blob, uint64_t bytes, tenon_error* error);
} tenon_compiler;

typedef struct tenon_compiler_api {
  uint64_t size;
  /* 1 if this runtime only fills the cache. Then nothing is loaded or run and no device is touched, so the
   * backend's `start` should succeed without one, and count the devices that its target would have. */
  uint32_t is_ahead_of_time;
  /* From a kernel's `prepare`: loads the cache's blob for this node, or else compiles, stores and loads one.
   * With no entry and no `compile` the answer is TENON_UNSUPPORTED, which `prepare` can return to decline.
   * A damaged entry is never loaded. [the thread that called prepare] */
  tenon_status (*obtain)(const struct tenon_compiler_api* api, tenon_preparation* preparation,
                         const tenon_compiler* compiler, tenon_error* error);
} tenon_compiler_api;

#endif
