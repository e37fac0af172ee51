// The backend's state for one runtime: its settings, and its passes, which plugin.cpp lists.
#pragma once

#include "tenon/kit/backend.hpp"

namespace tenon::cpu {

class Backend final : public kit::Backend {
 public:
  Backend(kit::Host host, const kit::Settings& settings);

  /// The backend that a kernel's `create` is handed.
  static const Backend& from(void* backend) { return *static_cast<Backend*>(static_cast<kit::Backend*>(backend)); }

  /// Whether 3x3 convolutions may use Winograd's algorithm, which is faster, rounds more and enlarges weights.
  bool allows_winograd() const { return winograd_; }

 private:
  bool winograd_;
};

}  // namespace tenon::cpu
