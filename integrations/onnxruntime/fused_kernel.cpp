#include "fused_kernel.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <unordered_map>

#include "tenon/lent_threads.hpp"
#include "tenon/support.hpp"
#include "tensors.hpp"

namespace tenon::ort {
namespace {

std::vector<std::size_t> positions_among(const std::vector<Ort::ConstValueInfo>& operands,
                                         const std::vector<ValueInfo>& wanted) {
  std::unordered_map<std::string, std::size_t> by_name;
  for (std::size_t position = 0; position < operands.size(); ++position) {
    by_name.emplace(operands[position].GetName(), position);
  }
  std::vector<std::size_t> positions;
  for (const ValueInfo& value : wanted) {
    if (value.is_optional) {
      continue;  // It only holds the config's dims.
    }
    const auto found = by_name.find(value.name);
    if (found == by_name.end()) {
      throw Error(Status::failed, "ONNX Runtime's fused node lacks the operand " + value.name);
    }
    positions.push_back(found->second);
  }
  return positions;
}

/// The memory that a run reads or writes. With IO binding, an app may give one buffer for an input and an output, as it
/// does for a KV cache.
class TakenMemory {
 public:
  /// False if some of the tensor's memory was taken already.
  bool take(const Tensor& tensor) {
    const auto begin = reinterpret_cast<std::uintptr_t>(tensor.data());
    const std::uintptr_t end = begin + tensor.byte_size();
    const bool is_free = std::ranges::none_of(
        extents_, [&](const Extent& other) { return std::max(begin, other.begin) < std::min(end, other.end); });
    extents_.push_back({begin, end});
    return is_free;
  }

 private:
  struct Extent {
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  std::vector<Extent> extents_;
};

}  // namespace

FusedKernel::FusedKernel(Program program, Ort::ConstNode fused_node, const std::atomic<bool>& shares_session)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      program_(std::move(program)),
      input_positions_(positions_among(fused_node.GetInputs(), program_.inputs())),
      output_positions_(positions_among(fused_node.GetOutputs(), program_.outputs())),
      shares_session_(shares_session) {
  CreateState = [](OrtNodeComputeInfo* /*self*/, OrtNodeComputeContext* /*context*/, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
    return guarded([&] { static_cast<const FusedKernel*>(self)->compute(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo* /*self*/, void* /*state*/) {};
}

Values FusedKernel::read_inputs(Ort::KernelContext context) const {
  Values inputs;
  for (std::size_t index = 0; index < input_positions_.size(); ++index) {
    const ValueInfo& info = program_.inputs()[index];
    const Ort::ConstValue value = context.GetInput(input_positions_[index]);
    if (value == nullptr) {
      throw Error(Status::invalid, "input \"" + info.name + "\" is missing");
    }
    Tensor tensor = tensor_from(value);
    // ONNX Runtime does not check the rank of a scalar, so apps give it as [x] too.
    if (info.shape && info.shape->empty() && !tensor.shape().empty() && tensor.count() == 1) {
      tensor = Tensor::borrow(tensor.dtype(), {}, tensor.data(), std::make_shared<Tensor>(tensor));
    }
    inputs.emplace(info.name, std::move(tensor));
  }
  return inputs;
}

/// Each output that Tenon can write in ONNX Runtime's own buffer. The others are nothing, and get copied afterwards.
Values FusedKernel::bind_outputs(Ort::KernelContext context, const Values& inputs) const {
  TakenMemory taken;
  for (const auto& [name, input] : inputs) {
    taken.take(input.tensor());
  }
  Values outputs;
  const auto shapes = output_shapes(program_, inputs);
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const ValueInfo& info = program_.outputs()[index];
    Value destination;
    if (const auto& shape = shapes[index]; shape && info.dtype != DType::string) {
      const Ort::ConstValue buffer(context.GetOutput(output_positions_[index], *shape));
      Tensor tensor = tensor_from(buffer);
      const bool is_in_place = tensor.data() == buffer.GetTensorRawData();
      if (is_in_place && taken.take(tensor)) {
        destination = std::move(tensor);
      }
    }
    outputs.emplace(info.name, std::move(destination));
  }
  return outputs;
}

void FusedKernel::compute(Ort::KernelContext context) const {
  // ONNX Runtime's threads spin long after each of its own nodes, and would take the processors from Tenon's.
  std::optional<LentThreads> lent;
  if (shares_session_) {
    lent.emplace([kernel_context = context.GetOrtKernelContext()](std::size_t count, auto task, void* argument) {
      const Ort::Status ignored(Ort::GetApi().KernelContext_ParallelFor(kernel_context, task, count, 0, argument));
    });
  }
  const Values inputs = read_inputs(context);
  Values outputs = bind_outputs(context, inputs);
  std::vector<std::size_t> to_copy;
  for (std::size_t index = 0; index < output_positions_.size(); ++index) {
    if (outputs.at(program_.outputs()[index].name).is_nothing()) {
      to_copy.push_back(index);
    }
  }
  program_.run_into(inputs, outputs);
  for (const std::size_t index : to_copy) {
    const Tensor& result = outputs.at(program_.outputs()[index].name).tensor();
    copy_to(context.GetOutput(output_positions_[index], result.shape()), result);
  }
}

}  // namespace tenon::ort
