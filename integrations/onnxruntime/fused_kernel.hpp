// Runs the node into which ONNX Runtime has fused one group.
#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "region.hpp"
#include "tenon/program.hpp"

namespace tenon::ort {

/// Any number of threads may run it at once.
class FusedKernel : public OrtNodeComputeInfo {
 public:
  /// `shares_session` tells whether other providers run some of the session's nodes, and outlives this.
  FusedKernel(Program program, Ort::ConstNode fused_node, const std::atomic<bool>& shares_session);

 private:
  Values read_inputs(Ort::KernelContext context) const;
  Values bind_outputs(Ort::KernelContext context, const Values& inputs) const;
  void compute(Ort::KernelContext context) const;

  Program program_;
  /// Where each of the Program's inputs and outputs is among the fused node's.
  std::vector<std::size_t> input_positions_;
  std::vector<std::size_t> output_positions_;
  const std::atomic<bool>& shares_session_;
};

}  // namespace tenon::ort
