/* A plugin file that stands for whatever a test points it at. See relay.hpp. */
#include "tenon/abi/plugin.h"

__attribute__((visibility("default"))) tenon_status (*relay_entry)(void* context, tenon_handshake*, tenon_error*);
__attribute__((visibility("default"))) void* relay_context;

tenon_status tenon_plugin_entry(tenon_handshake* handshake, tenon_error* error) {
  return relay_entry(relay_context, handshake, error);
}
