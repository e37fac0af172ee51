// The execution provider of one session.
#pragma once

#include <atomic>
#include <exception>

#include "partition.hpp"
#include "placeholders.hpp"

namespace tenon::ort {

class Provider : public OrtEp {
 public:
  /// `placeholders` is null if the session has none, and outlives this.
  Provider(const Config& config, Ort::Logger logger, const Placeholders* placeholders);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims);
  void report(const LeftNode& left) const;
  OrtNodeComputeInfo* compile(Ort::ConstGraph group, Ort::ConstNode fused_node) const;
  void note_model_inputs(Ort::ConstGraph model);
  InputSizes input_sizes_in(Ort::ConstGraph graph) const;

  Ort::Logger logger_;
  const Placeholders* placeholders_;
  Runtime runtime_;
  Partitioner partitioner_;
  InputSizes sizes_;
  /// ONNX Runtime may only log a fault of GetCapability, and go on without the provider. Each run then gives it again.
  std::exception_ptr claim_fault_;
  std::atomic<bool> shares_session_ = false;
};

}  // namespace tenon::ort
