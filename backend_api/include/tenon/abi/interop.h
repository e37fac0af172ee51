/* Backend extension through which an app and the host use each other's device memory, in the order of the app's own
 * streams. It is what DLPack needs of a device. */
#ifndef TENON_ABI_INTEROP_H
#define TENON_ABI_INTEROP_H

#include "tenon/abi/devices.h"

#define TENON_INTEROP_EXTENSION "tenon.interop"
#define TENON_INTEROP_VERSION 1

/* An address is what DLPack's `data` is for this kind of device, and the host only adds to it. An app's stream is a
 * native one, as call->stream is, and is never NULL. It needs the streams extension. [any thread] */
typedef struct tenon_interop_api {
  uint64_t size;
  /* A DLDeviceType, whose device ids are the backend's own numbers. 12 is for a device that DLPack does not list. */
  int64_t dlpack_device_type;
  /* The stream that an app uses unless it names one, which must never be destroyed. NULL if there is none: then the
   * host blocks instead. */
  void* default_stream;
  /* A buffer over the app's memory, or TENON_INVALID if that is not on this device. If the address is no multiple of
   * 256, the buffer is only ever the source of a copy. A recording may be replayed for a later import that has the same
   * address and gives the same buffer. [the app keeps the memory, and the buffer lives, until `release_memory`] */
  tenon_status (*import_memory)(void* backend, uint32_t device, void* address, uint64_t bytes, tenon_buffer** buffer,
                                tenon_error* error);
  /* Called only when no work that the host has queued uses the buffer. [optional] */
  void (*release_memory)(void* backend, uint32_t device, tenon_buffer* buffer);
  /* Of an allocated or imported buffer. [valid as long as the buffer] */
  void* (*address_of)(void* backend, uint32_t device, tenon_buffer* buffer);
  /* As `record_event`, on an app's stream of the event's device. [borrows the stream for the call] */
  tenon_status (*record_event)(void* backend, tenon_event* event, void* app_stream, tenon_error* error);
  /* As `queue_wait`, on an app's stream of the event's device. [borrows the stream for the call] */
  tenon_status (*queue_wait)(void* backend, void* app_stream, tenon_event* event, tenon_error* error);
  /* 1 if what the event stands for has ended, else 0. It does not block. */
  int32_t (*is_reached)(void* backend, tenon_event* event);
  /* Blocks until all that the device's streams hold now has ended, whoever owns them. */
  tenon_status (*wait_for_device)(void* backend, uint32_t device, tenon_error* error);
} tenon_interop_api;

#endif
