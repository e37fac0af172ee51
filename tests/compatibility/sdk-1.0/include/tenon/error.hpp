// The one exception type of the C++ API and of the plugin kit.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "tenon/abi/base.h"

namespace tenon {

enum class Status : std::int32_t {
  unsupported = TENON_UNSUPPORTED,  ///< The request is valid, but this build or backend cannot serve it.
  invalid = TENON_INVALID,          ///< The model, feed or config is at fault.
  failed = TENON_FAILED,            ///< The request is valid, and serving it went wrong.
};

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  Status status() const { return status_; }

 private:
  Status status_;
};

}  // namespace tenon
