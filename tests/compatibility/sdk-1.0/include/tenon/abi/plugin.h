/* The one symbol that a plugin exports, and what it can register. */
#ifndef TENON_ABI_PLUGIN_H
#define TENON_ABI_PLUGIN_H

#include "tenon/abi/definition.h"
#include "tenon/abi/kernel.h"

/* The backend's table of the config file. A key that `start` never asks for is reported as unknown. */
typedef struct tenon_settings {
  uint64_t size;
  /* The value as text ("true", "3", "float16"), or NULL if it is not set. If the host runs out of memory
   * here, it fails the start itself. [valid during `start`] [the thread that called start] */
  const char* (*get)(struct tenon_settings* settings, const char* key);
} tenon_settings;

/* The host copies this table and its text. */
typedef struct tenon_backend {
  uint64_t size;
  const char* device_kind; /* NULL is "cpu", host memory. Any other kind needs the memory extension. */
  /* Called once per runtime that lists the backend. A failure gives the reason, and is followed by
   * no `stop`. [optional] [`backend` is the plugin's until `stop`] [any thread] */
  tenon_status (*start)(const tenon_host* host, tenon_settings* settings, void** backend, tenon_error* error);
  /* Called after all of the backend's kernel states, memory and streams are gone. [optional] [any thread] */
  void (*stop)(void* backend);
  /* The table of a backend extension, or NULL. [optional] [lives until `stop`] [any thread] */
  const void* (*extension)(void* backend, const char* name, uint32_t version);
} tenon_backend;

/* Nothing takes effect unless `init` succeeds and every table is accepted.
 * [valid during `init`] [the thread that called init] */
typedef struct tenon_registry {
  uint64_t size;
  /* At most once per domain, name and since-version, over all plugins of a runtime. */
  tenon_status (*add_definition)(struct tenon_registry* registry, const tenon_definition* definition,
                                 tenon_error* error);
  /* Several kernels for one operator are offered a node in the order of registration. */
  tenon_status (*add_kernel)(struct tenon_registry* registry, const tenon_kernel* kernel, tenon_error* error);
  /* Makes the plugin a backend, under the plugin's name. At most once. */
  tenon_status (*set_backend)(struct tenon_registry* registry, const tenon_backend* backend, tenon_error* error);
} tenon_registry;

/* [plugin-owned, for the life of the process: the host never unloads a plugin] */
typedef struct tenon_plugin {
  uint64_t size;
  const char* name;        /* Of letters, digits, - and _. */
  const char* version;     /* [optional] */
  const char* description; /* [optional] */
  /* Called once per runtime. It should not touch a device: that is the job of `start`. [any thread] */
  tenon_status (*init)(const tenon_host* host, tenon_registry* registry, tenon_error* error);
} tenon_plugin;

/* Both sides state their version. Its layout is the same in every version. */
typedef struct tenon_handshake {
  uint32_t host_major;
  uint32_t host_minor;
  uint32_t plugin_major; /* The plugin fills this slot and those below. */
  uint32_t plugin_minor;
  uint32_t oldest_host_minor; /* The oldest host that has everything the plugin cannot do without. */
  const tenon_plugin* plugin;
} tenon_handshake;

#ifdef __cplusplus
extern "C" {
#endif

/* The only symbol that a plugin exports. It imports none from the host. [any thread] */
__attribute__((visibility("default"))) tenon_status tenon_plugin_entry(tenon_handshake* handshake, tenon_error* error);

#ifdef __cplusplus
}
#endif

/* Defines the entry point for a tenon_plugin that works with any host of this major version. */
#define TENON_EXPORT_PLUGIN(table)                                                  \
  tenon_status tenon_plugin_entry(tenon_handshake* handshake, tenon_error* error) { \
    (void)error;                                                                    \
    handshake->plugin_major = TENON_ABI_MAJOR;                                      \
    handshake->plugin_minor = TENON_ABI_MINOR;                                      \
    handshake->oldest_host_minor = 0;                                               \
    handshake->plugin = &(table);                                                   \
    return TENON_OK;                                                                \
  }

#endif
