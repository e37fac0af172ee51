/* Host extension for kernels that make new text. A string tensor's elements are tenon_string views
 * that stay valid for the whole call of the model, so moving them needs no extension. */
#ifndef TENON_ABI_STRINGS_H
#define TENON_ABI_STRINGS_H

#include "tenon/abi/kernel.h"

#define TENON_STRINGS_EXTENSION "tenon.strings"
#define TENON_STRINGS_VERSION 1

typedef struct tenon_strings_api {
  uint64_t size;
  /* Copies the text to the host and gives a view to store in an output.
   * [host-owned; lives as long as that output] [the thread that called run] */
  tenon_status (*store)(const tenon_call* call, tenon_string text, tenon_string* stored, tenon_error* error);
} tenon_strings_api;

#endif
