/* Versions, statuses, errors and element types: what every other ABI header builds on.
 *
 * Conventions of the whole ABI:
 * - A struct that starts with `size` may grow at its end. Whoever fills one sets `size` to its
 *   sizeof, and the slots that it does not use to zero. Whoever reads one takes the slots past `size`
 *   as zero, and ignores flags that it does not know. A new slot starts at the old sizeof or later.
 * - Pointers are borrowed for the length of the call, unless the slot says otherwise.
 * - Text is UTF-8 and ends with a zero byte, unless it comes with a length.
 * - A call that can fail returns a status and reports its message through `error`. No exception or
 *   longjmp may cross the boundary, in either direction. Results are set only on TENON_OK, and a
 *   status that the caller does not know counts as TENON_FAILED.
 * - Whoever allocates frees. What the host hands over is read-only, unless the slot says otherwise.
 * - [optional] slots may be NULL. [any thread] slots may be called from several threads at once. */
#ifndef TENON_ABI_BASE_H
#define TENON_ABI_BASE_H

#include <stddef.h>
#include <stdint.h>

/* A minor version only adds: slots at the ends of structs, constants and extensions. */
#define TENON_ABI_MAJOR 1
#define TENON_ABI_MINOR 1

typedef int32_t tenon_status;
enum {
  TENON_OK = 0,
  TENON_UNSUPPORTED = 1, /* The request is valid, and someone else may be able to serve it. */
  TENON_INVALID = 2,     /* The model, feed or config is at fault. */
  TENON_FAILED = 3       /* The request is valid, and serving it went wrong. */
};

/* Carries the message of a failed call to the host. Its layout is the same in every version.
 * [owned by the caller, for the length of the call] */
typedef struct tenon_error {
  /* Copies the message and returns `status`. The last report wins. [the thread that was called] */
  tenon_status (*report)(struct tenon_error* error, tenon_status status, const char* message);
  /* The last message reported, or "". [valid until the next report] [the thread that was called] */
  const char* (*message)(const struct tenon_error* error);
} tenon_error;

/* The numbers are ONNX's. Elements narrower than a byte are packed, lowest bits first.
 * A kernel is offered a type past TENON_INT2 only if its revision or signature asks for it. */
typedef int32_t tenon_dtype;
enum {
  TENON_DTYPE_NONE = 0,
  TENON_FLOAT32 = 1,
  TENON_UINT8 = 2,
  TENON_INT8 = 3,
  TENON_UINT16 = 4,
  TENON_INT16 = 5,
  TENON_INT32 = 6,
  TENON_INT64 = 7,
  TENON_STRING = 8, /* Elements are tenon_string; see strings.h. */
  TENON_BOOL = 9,   /* One byte, 0 or 1. */
  TENON_FLOAT16 = 10,
  TENON_FLOAT64 = 11,
  TENON_UINT32 = 12,
  TENON_UINT64 = 13,
  TENON_COMPLEX64 = 14,
  TENON_COMPLEX128 = 15,
  TENON_BFLOAT16 = 16,
  TENON_FLOAT8_E4M3FN = 17,
  TENON_FLOAT8_E4M3FNUZ = 18,
  TENON_FLOAT8_E5M2 = 19,
  TENON_FLOAT8_E5M2FNUZ = 20,
  TENON_UINT4 = 21,
  TENON_INT4 = 22,
  TENON_FLOAT4_E2M1 = 23,
  TENON_FLOAT8_E8M0 = 24,
  TENON_UINT2 = 25,
  TENON_INT2 = 26,
  TENON_FLOAT6_E2M3 = 27, /* Since 1.1. Four elements take three bytes. */
  TENON_FLOAT6_E3M2 = 28
};

/* Text with a length, which need not end with a zero byte. Its layout is the same in every version. */
typedef struct tenon_string {
  const char* data;
  uint64_t length;
} tenon_string;

#endif
