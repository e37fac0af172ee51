/* What FOO tells other plugins, so that they can write kernels for the device kind "foo".
 * FOO is a simulation of an accelerator: its device is a thread, and its programs are host functions. */
#ifndef FOO_DRIVER_H
#define FOO_DRIVER_H

#include <stdint.h>

#include "tenon/abi/node.h"

/* A tenon_buffer of FOO is an address that faults if the host touches it. Only a program can reach the memory. */
typedef struct foo_core {
  void* (*memory)(const tenon_buffer* buffer, uint64_t offset);
  uint32_t device;
} foo_core;

typedef void (*foo_program)(const foo_core* core, const void* arguments);

/* What a kernel finds in tenon_call.stream. */
typedef struct foo_stream {
  /* Copies the arguments, queues the program and returns at once. 0 means that it was queued. */
  int (*launch)(struct foo_stream* stream, foo_program program, const void* arguments, uint64_t bytes);
} foo_stream;

/* A backend extension that counts what the driver has done. Read it while the backend is idle. */
#define FOO_COUNTERS_EXTENSION "foo.counters"
#define FOO_COUNTERS_VERSION 1

typedef struct foo_counters {
  uint64_t host_waits;
  uint64_t uploads;
  uint64_t downloads;
  uint64_t captures;
  uint64_t replays;
  uint64_t compilations;
} foo_counters;

#endif
