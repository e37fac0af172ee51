/* The services that the host lends to every plugin. */
#ifndef TENON_ABI_HOST_H
#define TENON_ABI_HOST_H

#include "tenon/abi/base.h"

typedef int32_t tenon_log_level;
enum { TENON_LOG_DEBUG = 0, TENON_LOG_INFO = 1, TENON_LOG_WARNING = 2, TENON_LOG_ERROR = 3 };

/* One turn of a parallel loop. No two turns of a loop run at once with the same `worker`, which is
 * below the host's thread_count and so can index scratch memory. It must return normally. */
typedef void (*tenon_task)(void* context, uint64_t index, uint32_t worker);

/* One per runtime. It outlives every backend, kernel state and call of that runtime. */
typedef struct tenon_host {
  uint64_t size;
  /* The threads that parallel_for uses, the caller's included. It never changes. */
  uint32_t thread_count;
  /* Writes a line to the runtime's log, or drops it. [any thread] */
  void (*log)(const struct tenon_host* host, tenon_log_level level, const char* message);
  /* Runs the task for each index below `count` and returns when all have ended. Turns must not
   * wait for each other: a nested loop, or one that finds the pool busy, runs on its caller alone.
   * [any thread] */
  void (*parallel_for)(const struct tenon_host* host, uint64_t count, tenon_task task, void* context);
  /* The table of a host extension, or NULL if the host lacks that name or version.
   * [lives as long as the host] [any thread] */
  const void* (*extension)(const struct tenon_host* host, const char* name, uint32_t version);
} tenon_host;

#endif
