// A product of stacks of 8-bit matrices with zero points, on cuBLASLt's integer kernels.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "device/device.hpp"
#include "kernels/scratch_parts.hpp"
#include "kernels/strides.hpp"
#include "matmul/product.hpp"
#include "quantized/integer_jobs.hpp"

namespace tenon::cuda {

/// Where an operator has its operands. QLinearConv and QLinearMatMul agree, as do ConvInteger and MatMulInteger.
struct IntegerInputs {
  explicit IntegerInputs(kit::Node node);

  static constexpr std::size_t absent = 64;
  std::size_t left_scale = absent;
  std::size_t left_zero_point = 2;
  std::size_t right = 1;
  std::size_t right_scale = absent;
  std::size_t right_zero_point = 3;
  std::size_t scale = absent;
  std::size_t zero_point = absent;
  std::size_t bias = absent;
};

/// With the call's parameters and its output.
IntegerResult integer_result(const kit::Call& call);

/// The packed form of a node's constant right operand, by device. All its sizes share it.
using PackedConstants = std::map<std::uint32_t, DeviceMemory>;

class IntegerProduct {
 public:
  struct Problem {
    Integers left_batch;
    Integers right_batch;
    Integers batch;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t depth;
    /// Where the right operand starts each column, matrix after matrix, and where it holds a column's elements.
    kit::StridedView column_starts;
    kit::StridedView along_column;
    /// Of the output.
    std::int64_t matrix_stride;
    std::int64_t row_stride;
  };

  /// Requests the node's scratch memory. Ahead of time it touches no device, and cannot run.
  IntegerProduct(const kit::Preparation& node, const Problem& problem, PackedConstants& constants);

  /// Where the caller packs the left operand before `run`, and with what team for each row.
  PackedRows left(const kit::Call& call) const;
  int packing_lanes() const;
  void run(const kit::Call& call) const;

 private:
  std::int64_t right_bytes() const { return round_up(pack_right_.count * pack_right_.packed.padded_depth, 256); }
  /// The packing of the right operand into memory that holds its rows and then their sums.
  PackRowsJob packing_into(std::byte* memory, Source input) const;
  DeviceMemory pack_constant(const kit::Preparation& node, Device& device) const;

  std::size_t right_input_;
  PackRowsJob pack_right_;
  IntegerEpilogueJob epilogue_;
  std::optional<Product> product_;
  std::byte* constant_right_ = nullptr;
  ScratchPart<std::uint32_t> left_;
  ScratchPart<std::int32_t> left_sums_;
  ScratchPart<> right_;
  ScratchPart<std::int32_t> sums_;
  ScratchPart<> workspace_;
};

}  // namespace tenon::cuda
