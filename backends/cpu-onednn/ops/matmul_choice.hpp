// Chooses the library and the arithmetic of a matmul.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "onednn/descriptors.hpp"
#include "ops/backend.hpp"

namespace tenon::cpu {

/// Shorter sums gain nothing from bfloat16. They are the outer products of positions and frequencies, or transforms of
/// coordinates, which 8 bits of mantissa would ruin.
inline constexpr std::int64_t least_bfloat16_depth = 8;

/// The Backend's choice, with the reason if the workload itself rules out the lower precision that was asked for.
inline KernelChoice choose_for_matmul(const Backend& backend, Workload workload) {
  const bool decides_index = workload.is_exact;
  workload.is_exact = false;
  const KernelChoice usual = backend.choose(workload);
  if (!usual.uses_bfloat16() || workload.dtype == DType::bfloat16 ||
      (!decides_index && workload.depth >= least_bfloat16_depth)) {
    return usual;
  }
  workload.is_exact = true;
  KernelChoice exact = backend.choose(workload);
  exact.reason = decides_index ? "decides a shape or an index" : "short sums";
  return exact;
}

/// oneDNN's reference code is hundreds of times slower than ours.
inline bool is_fast(const onednn::PrimitiveDesc& description) { return description && !description.is_reference(); }

/// Highway in place of a choice that oneDNN turns out not to serve.
inline KernelChoice without_onednn(const Backend& backend, const KernelChoice& choice) {
  const DType dtype = choice.arithmetic == Arithmetic::int8 ? DType::uint8
                      : choice.uses_bfloat16()              ? DType::bfloat16
                                                            : DType::float32;
  return backend.without_onednn({.dtype = dtype, .is_exact = true}, "oneDNN has no fast code for it");
}

/// For kernels of ours that have no form in bfloat16.
inline KernelChoice in_float32(KernelChoice choice, const char* reason) {
  return choice.uses_bfloat16() ? KernelChoice{choice.library, Arithmetic::float32, reason} : choice;
}

/// The steps of a kernel that keeps nothing for its node, and calls `prepare(preparation, backend)`.
template <typename Prepare>
kit::KernelSteps steps_with_backend(Prepare prepare) {
  class Kernel final : public kit::Kernel {
   public:
    Kernel(Prepare prepare, const Backend& backend) : prepare_(std::move(prepare)), backend_(backend) {}
    std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override { return prepare_(node, backend_); }

   private:
    Prepare prepare_;
    const Backend& backend_;
  };
  return {.create = [prepare = std::move(prepare)](kit::Node /*node*/, void* backend) {
    return std::make_unique<Kernel>(prepare, Backend::from(backend));
  }};
}

}  // namespace tenon::cpu
