// A graph of cuDNN's operations, with what it takes to bind its tensors. It needs no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "cudnn/descriptor.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::cuda {

cudnnDataType_t cudnn_type(DType dtype);

class OperationGraph {
 public:
  /// The operand that the graph writes.
  static constexpr std::size_t result = 0;

  /// A tensor in device memory. Its number is its place among the addresses of a launch.
  Descriptor operand(std::size_t number, DType dtype, const kit::StridedView& view, std::int64_t alignment = 16);
  /// A value between operations, which never reaches memory. cuDNN calls it virtual.
  Descriptor intermediate(const kit::StridedView& view, cudnnDataType_t type = CUDNN_DATA_FLOAT);
  /// A number that is passed by value, to operations on tensors of this rank.
  Descriptor scalar(float value, std::size_t rank);

  void add(const Descriptor& operation) { operations_.push_back(operation); }

  struct Function {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t precision = CUDNN_DATA_FLOAT;
    std::int64_t axis = -1;  ///< That along which GEN_INDEX counts.
  };
  /// These add an operation, and give its output.
  Descriptor pointwise(Function function, const std::vector<Descriptor>& inputs, const Descriptor& output);
  Descriptor reduction(cudnnReduceTensorOp_t kind, const Descriptor& input, const Descriptor& output);
  Descriptor matmul(const Descriptor& left, const Descriptor& right, const Descriptor& output);

  const std::vector<Descriptor>& operations() const { return operations_; }
  /// By number.
  const std::map<std::size_t, std::size_t>& operand_bytes() const { return operand_bytes_; }

  /// Ignores the addresses of operands that the graph lacks. The pack points into the graph.
  Descriptor variant_pack(std::span<void* const> addresses, void* workspace) const;

 private:
  static constexpr std::int64_t first_other_id = 100;

  std::vector<Descriptor> operations_;
  std::map<std::size_t, std::size_t> operand_bytes_;
  std::map<std::int64_t, float> scalars_;
  std::int64_t next_id_ = first_other_id;
};

}  // namespace tenon::cuda
