// Conv and ConvTranspose by oneDNN, in float32, bfloat16 or int8.
#pragma once

#include "base/scratch.hpp"
#include "onednn/post_ops.hpp"
#include "onednn/primitive.hpp"
#include "ops/convolution/method.hpp"

namespace tenon::cpu::convolution {

/// In int8, it packs a filter of whole numbers that fit that type, and takes their scales at each run.
class OnednnMethod final : public Method {
 public:
  /// Null if oneDNN has no code for the problem, or only its reference code and that is not accepted. The weights get
  /// the format that suits the `likely` sizes, if these sizes can use it.
  static std::unique_ptr<OnednnMethod> create(kit::Host host, const Problem& problem, const Problem& likely,
                                              bool accepts_reference);

  struct Description {
    onednn::PrimitiveDesc primitive;
    onednn::PostOps post_ops;
    DType results;  ///< The type that the primitive writes.
  };
  OnednnMethod(const Problem& problem, const Description& description);

  const onednn::MemoryDesc& format() const { return format_; }
  Packing packing() const override { return Packing::onednn; }
  std::int64_t packed_floats() const override { return divide_up<std::int64_t>(format_.bytes(), sizeof(float)); }
  void pack(kit::Host host, const Filter& filter, float* packed) const override;

  DType input_type() const override;
  bool writes(DType dtype) const override { return dtype != DType::int32; }
  std::size_t scratch_bytes() const override { return scratch_.bytes(); }
  void run(kit::Host host, const Operands& operands) const override;

 private:
  Problem problem_;
  onednn::Primitive primitive_;
  onednn::PostOps post_ops_;
  onednn::MemoryDesc format_;
  DType results_type_;
  ScratchPlan scratch_;
  ScratchArray<float> results_;  ///< For an output of another type than the primitive's.
  ScratchArray<std::byte> primitive_scratch_;
};

}  // namespace tenon::cpu::convolution
