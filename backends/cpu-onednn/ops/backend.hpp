// The backend's state for one runtime: its settings, and its passes, which plugin.cpp lists.
#pragma once

#include "onednn/library.hpp"
#include "ops/kernel_choice.hpp"
#include "tenon/kit/backend.hpp"

namespace tenon::cpu {

class Backend final : public kit::Backend {
 public:
  Backend(kit::Host host, const kit::Settings& settings);

  /// The backend that a kernel's `create` is handed.
  static const Backend& from(void* backend) { return *static_cast<Backend*>(static_cast<kit::Backend*>(backend)); }

  /// Whether 3x3 convolutions may use Winograd's algorithm, which is faster, rounds more and enlarges weights.
  bool allows_winograd() const { return winograd_; }

  /// The library and the arithmetic for a convolution or a matmul. It loads nothing.
  KernelChoice choose(const Workload& workload) const {
    const KernelChoice choice = choose_kernel(policy_, workload);
    return choice.uses_onednn() && !onednn::is_usable() ? without_onednn(workload, "forked while oneDNN was busy")
                                                        : choice;
  }
  /// For a workload that oneDNN was chosen for, and turns out not to serve. The plan shows the reason.
  KernelChoice without_onednn(const Workload& workload, const char* reason) const {
    return choose_highway(policy_, workload, reason);
  }
  /// Whether the user asked for oneDNN by name, so that even its reference code is preferred to Highway.
  bool insists_on_onednn() const { return policy_.library == Library::onednn; }
  bool allows_onednn() const { return policy_.library != Library::highway && onednn::is_usable(); }
  /// Whether values of this type are multiplied in bfloat16, where nothing about a node rules that out.
  bool may_use_bfloat16(DType dtype) const { return wanted_arithmetic(policy_, {dtype}) == Arithmetic::bfloat16; }

 private:
  bool winograd_;
  KernelPolicy policy_;
};

}  // namespace tenon::cpu
