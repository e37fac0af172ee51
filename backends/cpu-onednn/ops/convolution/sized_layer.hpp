// A layer at one set of sizes: its method, and the conversions of operands whose types the method does not take.
#pragma once

#include <memory>

#include "base/scratch.hpp"
#include "ops/convolution/layer.hpp"

namespace tenon::cpu::convolution {

class SizedLayer {
 public:
  SizedLayer(const Layer& layer, Problem problem);

  /// With the choice that the method was made for.
  const Problem& problem() const { return problem_; }
  const Method& method() const { return *method_; }
  /// Null pointers, for a layer whose weights are fed.
  const LayerWeights& weights() const { return weights_; }

  std::size_t scratch_bytes() const { return scratch_.bytes(); }
  /// The operands have the problem's types.
  void run(kit::Host host, Operands operands) const;

 private:
  Problem problem_;
  std::unique_ptr<Method> method_;
  LayerWeights weights_;
  ScratchPlan scratch_;
  ScratchArray<std::byte> input_;
  ScratchArray<float> addend_;
  ScratchArray<float> output_;
  ScratchArray<std::byte> method_scratch_;
};

}  // namespace tenon::cpu::convolution
