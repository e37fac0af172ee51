// Packs the operands of an integer product, has cuBLASLt multiply them, and corrects the sums.
#include "quantized/integer_product.hpp"

#include <algorithm>
#include <vector>

#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

/// cuBLASLt's integer kernels need multiples of 4, and are fastest with multiples of 16.
constexpr std::int64_t integer_padding = 16;
/// No sum of this many products of signed bytes overflows int32.
constexpr std::int64_t most_integer_terms = (1 << 17) - 1;

/// Runs a team's job on the host.
struct SoloTeam {
  static constexpr int lanes = 1;

  void each(const auto& step) const { step(0); }
  auto reduce(const auto& part, const auto& /*combine*/) const { return part(0); }
};

Integers stack_of(Integers batch, std::int64_t rows, std::int64_t depth) {
  batch.insert(batch.end(), {rows, depth});
  return batch;
}

}  // namespace

IntegerInputs::IntegerInputs(kit::Node node) {
  if (node.op().starts_with("QLinear")) {
    left_scale = 1;
    right = 3;
    right_scale = 4;
    right_zero_point = 5;
    scale = 6;
    zero_point = 7;
    bias = 8;
  }
}

IntegerResult integer_result(const kit::Call& call) {
  const IntegerInputs inputs(call.node());
  const auto parameter = [&](std::size_t index) {
    const kit::Tensor given = call.input(index);
    return RowParameter{source_of(given), Divisor(given ? given.count() : 1)};
  };
  const DType dtype = call.output().dtype();
  return {.left_scale = parameter(inputs.left_scale),
          .left_zero_point = parameter(inputs.left_zero_point),
          .right_scale = parameter(inputs.right_scale),
          .right_zero_point = parameter(inputs.right_zero_point),
          .scale = parameter(inputs.scale),
          .zero_point = parameter(inputs.zero_point),
          .bias = address<std::int32_t>(call.input(inputs.bias)),
          .range = dtype == DType::int32 ? CodeRange{} : CodeRange::of(dtype),
          .output = target_of(call.output())};
}

IntegerProduct::IntegerProduct(const kit::Preparation& node, const Problem& problem, PackedConstants& constants)
    : right_input_(IntegerInputs(node).right) {
  if (problem.depth > most_integer_terms) {
    kit::unsupported("a sum of ", problem.depth, " terms might not fit in int32");
  }
  const kit::Tensor right = node.input(right_input_);
  const std::int64_t depth = round_up(std::max<std::int64_t>(problem.depth, 1), integer_padding);
  const std::int64_t columns = round_up(problem.columns, integer_padding);
  const std::int64_t left_rows = kit::product(problem.left_batch) * problem.rows;
  const std::int64_t result_rows = kit::product(problem.batch) * problem.rows;
  pack_right_ = {.count = kit::product(problem.right_batch) * columns,
                 .rows = problem.columns,
                 .padded_rows = Divisor(columns),
                 .start = indexer_of(problem.column_starts),
                 .along = indexer_of(problem.along_column),
                 .packed = {problem.depth, depth}};
  epilogue_ = {.count = result_rows * problem.columns,
               .rows = Divisor(problem.rows),
               .columns = Divisor(problem.columns),
               .padded_columns = columns,
               .depth = problem.depth,
               .left_matrix = indexer_of(view_of(problem.left_batch).broadcast(problem.batch)),
               .right_matrix = indexer_of(view_of(problem.right_batch).broadcast(problem.batch)),
               .matrix_stride = problem.matrix_stride,
               .row_stride = problem.row_stride,
               .left_offset = sign_offset(node.input(0).dtype()),
               .right_offset = sign_offset(right.dtype())};

  ScratchParts scratch;
  left_ = scratch.add<std::uint32_t>(left_rows * depth / 4);
  left_sums_ = scratch.add<std::int32_t>(left_rows);
  sums_ = scratch.add<std::int32_t>(result_rows * columns);
  if (right.is_constant()) {
    node.skip_input(right_input_);
  } else {
    right_ = scratch.add(right_bytes() + pack_right_.count * std::int64_t{sizeof(std::int32_t)});
  }
  if (Backend& backend = Backend::of(node.backend()); !backend.is_ahead_of_time) {
    product_.emplace(node,
                     describe_matmul(stack_of(problem.left_batch, problem.rows, depth),
                                     stack_of(problem.right_batch, columns, depth), false, true),
                     DType::int8, Precision::float32);
    workspace_ = scratch.add(static_cast<std::int64_t>(product_->workspace_bytes()));
    if (right.is_constant()) {
      DeviceMemory& packed = constants[node.device()];
      packed = packed ? std::move(packed) : pack_constant(node, backend.device(node.device()));
      constant_right_ = packed.get();
    }
  }
  scratch.request(node);
}

PackRowsJob IntegerProduct::packing_into(std::byte* memory, Source input) const {
  PackRowsJob job = pack_right_;
  job.input = input;
  job.packed.words = reinterpret_cast<std::uint32_t*>(memory);
  job.packed.sums = reinterpret_cast<std::int32_t*>(memory + right_bytes());
  return job;
}

DeviceMemory IntegerProduct::pack_constant(const kit::Preparation& node, Device& device) const {
  constexpr std::int64_t rows_per_thread = 64;
  const kit::Tensor right = node.input(right_input_);
  std::vector<std::byte> packed(right_bytes() + pack_right_.count * sizeof(std::int32_t));
  const PackRowsJob job = packing_into(packed.data(), {node.constant_unaligned(right), right.dtype()});
  node.host().parallel_ranges(job.count, rows_per_thread, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = begin; row < end; ++row) {
      job(row, SoloTeam());
    }
  });
  node.evict(right);
  return device.copy_of(packed);
}

PackedRows IntegerProduct::left(const kit::Call& call) const {
  return {pack_right_.packed.depth, pack_right_.packed.padded_depth, left_.in(call), left_sums_.in(call)};
}

int IntegerProduct::packing_lanes() const {
  return static_cast<int>(
      std::min<std::int64_t>(round_up(pack_right_.packed.padded_depth / 4, 32), PackRowsJob::most_lanes));
}

void IntegerProduct::run(const kit::Call& call) const {
  std::byte* const right = constant_right_ != nullptr ? constant_right_ : right_.in(call);
  const PackRowsJob packing = packing_into(right, source_of(call.input(right_input_)));
  if (constant_right_ == nullptr) {
    launch_teams(call, packing, {packing_lanes()});
  }
  product_->run(call, {reinterpret_cast<std::byte*>(left_.in(call)), right,
                       reinterpret_cast<std::byte*>(sums_.in(call)), workspace_.in(call)});
  IntegerEpilogueJob epilogue = epilogue_;
  epilogue.sums = sums_.in(call);
  epilogue.left_sums = left_sums_.in(call);
  epilogue.right_sums = packing.packed.sums;
  epilogue.result = integer_result(call);
  launch_each(call, epilogue);
}

}  // namespace tenon::cuda
