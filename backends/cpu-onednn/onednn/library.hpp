// Loads oneDNN on first use, and keeps a forked child away from the locks that it may have inherited.
#pragma once

#include <memory>

#include "onednn/api.hpp"

namespace tenon::cpu::onednn {

/// Both load the library if need be, and last as long as the process. [any thread]
const Api& api();
dnnl_engine_t engine();

/// Throws unless the status is a success. `action` completes "oneDNN could not".
void check(dnnl_status_t status, const char* action);

/// False in a child that was forked while another thread held one of oneDNN's locks. It loads nothing.
bool is_usable();

/// Loading oneDNN and making a primitive take locks that no fork handler can reach, so this must outlive each such
/// call. It declines the node unless `is_usable`.
class LockingCall {
 public:
  LockingCall();
  LockingCall(const LockingCall&) = delete;
  LockingCall& operator=(const LockingCall&) = delete;
  ~LockingCall();
};

/// The deleter for a handle that this member of the table destroys.
template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { (api().*Destroy)(handle); }
};

}  // namespace tenon::cpu::onednn
