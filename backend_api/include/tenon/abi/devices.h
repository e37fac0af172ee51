/* Backend extensions for devices: memory, streams and events, and capture and replay.
 * The setting `device` of the backend's config table chooses among its devices. */
#ifndef TENON_ABI_DEVICES_H
#define TENON_ABI_DEVICES_H

#include "tenon/abi/node.h"

/* Backend-owned, like tenon_buffer. Whoever defines a kind of device says what its buffers and
 * native streams are, so that other plugins can write kernels for it. */
typedef struct tenon_stream tenon_stream;
typedef struct tenon_event tenon_event;
typedef struct tenon_recording tenon_recording;

#define TENON_MEMORY_EXTENSION "tenon.memory"
#define TENON_MEMORY_VERSION 1

/* The host never addresses this memory. Without the streams extension, `stream` is NULL and each
 * copy has ended when it returns. [any thread, but one at a time per stream] */
typedef struct tenon_memory_api {
  uint64_t size;
  /* Devices are numbered from 0. It never changes once the backend has started. */
  uint32_t (*device_count)(void* backend);
  /* At least one byte, aligned to 256. The host places tensors at multiples of 256. [lives until `free`] */
  tenon_status (*allocate)(void* backend, uint32_t device, uint64_t bytes, tenon_buffer** buffer, tenon_error* error);
  /* Called only when no queued work uses the buffer. */
  void (*free)(void* backend, uint32_t device, tenon_buffer* buffer);
  /* Queues a copy. [borrows `source` until the stream passes the copy] */
  tenon_status (*upload)(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t target_offset,
                         const void* source, uint64_t bytes, tenon_error* error);
  /* Queues a copy. [borrows `target` until the stream passes the copy] */
  tenon_status (*download)(void* backend, tenon_stream* stream, void* target, tenon_buffer* source,
                           uint64_t source_offset, uint64_t bytes, tenon_error* error);
  /* Queues a copy on a stream of the target's device. The source is on any device of this backend. */
  tenon_status (*copy)(void* backend, tenon_stream* stream, tenon_buffer* target, uint64_t target_offset,
                       tenon_buffer* source, uint64_t source_offset, uint64_t bytes, tenon_error* error);
  /* The most bytes that one `allocate` can give, which never changes. The host then spreads an arena over several
   * buffers, and hands a node with a larger tensor to the next backend. Since 1.1. [optional] */
  uint64_t (*largest_allocation)(void* backend, uint32_t device);
} tenon_memory_api;

#define TENON_STREAMS_EXTENSION "tenon.streams"
#define TENON_STREAMS_VERSION 1

/* A stream does its work in order, while the host goes on. [any thread, but one at a time per stream] */
typedef struct tenon_streams_api {
  uint64_t size;
  /* [lives until `destroy_stream`] */
  tenon_status (*create_stream)(void* backend, uint32_t device, tenon_stream** stream, tenon_error* error);
  /* Called only when the stream is idle. */
  void (*destroy_stream)(void* backend, tenon_stream* stream);
  /* What kernels are given as call->stream. [lives as long as the stream] */
  void* (*native_stream)(void* backend, tenon_stream* stream);
  /* Blocks until the stream is idle, and reports the first failure of its work since the last wait.
   * Even when it fails, it returns only once that work has stopped using borrowed memory. */
  tenon_status (*wait_for_stream)(void* backend, tenon_stream* stream, tenon_error* error);
  /* [lives until `destroy_event`] */
  tenon_status (*create_event)(void* backend, uint32_t device, tenon_event** event, tenon_error* error);
  /* Waits that are already queued stay valid. */
  void (*destroy_event)(void* backend, tenon_event* event);
  /* Makes the event stand for all that the stream holds now. */
  tenon_status (*record_event)(void* backend, tenon_event* event, tenon_stream* stream, tenon_error* error);
  /* Makes the stream's later work wait for what the event stands for now. It does not block. */
  tenon_status (*queue_wait)(void* backend, tenon_stream* stream, tenon_event* event, tenon_error* error);
  /* Blocks until what the event stands for has ended. Even when it fails, that work has stopped using
   * borrowed memory. */
  tenon_status (*wait_for_event)(void* backend, tenon_event* event, tenon_error* error);
} tenon_streams_api;

#define TENON_CAPTURE_EXTENSION "tenon.capture"
#define TENON_CAPTURE_VERSION 1

/* Records a run of kernels once and queues them as one. The host captures only kernels and
 * conversions whose operands are all on the device, and captures again when a buffer moves.
 * [any thread, but one at a time per stream] */
typedef struct tenon_capture_api {
  uint64_t size;
  /* From here on the stream records work and does not do it. */
  tenon_status (*begin)(void* backend, tenon_stream* stream, tenon_error* error);
  /* Ends the capture, whether or not it succeeds. [the recording lives until `destroy`] */
  tenon_status (*end)(void* backend, tenon_stream* stream, tenon_recording** recording, tenon_error* error);
  /* Queues the recorded work. */
  tenon_status (*replay)(void* backend, tenon_stream* stream, tenon_recording* recording, tenon_error* error);
  /* Called only when no replay is queued. */
  void (*destroy)(void* backend, tenon_recording* recording);
} tenon_capture_api;

#endif
