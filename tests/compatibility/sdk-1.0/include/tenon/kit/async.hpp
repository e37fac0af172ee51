// Kernels that finish later, from a thread of their own. See abi/async.h.
#pragma once

#include <utility>

#include "tenon/abi/async.h"
#include "tenon/kit/call.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon::kit {

/// The rest of a run, to be moved to the thread that will do it. The kernel's flags need TENON_KERNEL_ASYNC.
class Completion {
 public:
  explicit Completion(const Call& call)
      : api_(&call.host().extension<tenon_async_api>(TENON_ASYNC_EXTENSION, TENON_ASYNC_VERSION)), call_(call.raw()) {
    detail::Reason reason;
    check(api_->defer(call_, &completion_, &reason), &reason);
  }
  Completion(Completion&& other) noexcept
      : api_(other.api_), call_(other.call_), completion_(std::exchange(other.completion_, nullptr)) {}
  Completion& operator=(Completion&&) = delete;
  /// Fails the run, unless it was finished.
  ~Completion() {
    if (completion_ != nullptr) {
      api_->complete(completion_, TENON_FAILED, "the kernel dropped its completion without finishing");
    }
  }

  /// Gives the Call to `body`, and ends the run with whatever that throws.
  template <typename Body>
  void finish(const Body& body) && {
    detail::Reason reason;  // The host's own tenon_error does not outlive `run`.
    const tenon_status status = guard(&reason, [&] { body(Call(call_, &reason)); });
    api_->complete(std::exchange(completion_, nullptr), status, reason.text.c_str());
  }

 private:
  const tenon_async_api* api_;
  const tenon_call* call_;
  tenon_completion* completion_ = nullptr;
};

}  // namespace tenon::kit
