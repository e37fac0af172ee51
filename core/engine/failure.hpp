// The fault of a task, on its way to whoever reads what the task wrote.
#pragma once

#include <atomic>
#include <memory>

#include "tenon/error.hpp"

namespace tenon {

/// Copies are the same failure. A task that throws one passes it on, where any other exception starts a new one.
class Failure : public Error {
 public:
  explicit Failure(const Error& fault) : Error(fault) {}

  bool is_reported() const { return is_reported_->load(std::memory_order_relaxed); }
  /// Throws it to the user.
  [[noreturn]] void report() const {
    is_reported_->store(true, std::memory_order_relaxed);
    throw Error(*this);
  }

 private:
  std::shared_ptr<std::atomic<bool>> is_reported_ = std::make_shared<std::atomic<bool>>(false);
};

using FailurePtr = std::shared_ptr<const Failure>;

}  // namespace tenon
