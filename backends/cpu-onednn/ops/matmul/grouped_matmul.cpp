// Sorts the rows by their group, and runs the GEMMs of all groups in one parallel loop.
#include "ops/matmul/grouped_matmul.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "base/scratch.hpp"
#include "gemm/blocks.hpp"
#include "layouts/widened.hpp"

namespace tenon::cpu {
namespace grouped_matmul {
namespace {

enum Input : std::uint8_t { rows, weights, group_indices, bias };

/// A selection is one of a row's choices, and makes one row of the output.
class Prepared final : public kit::Prepared {
 public:
  Prepared(const kit::Preparation& node, const GroupedWeights& packed)
      : packed_(packed),
        depth_(node.input(rows).size(1)),
        choices_(node.output().size(1)),
        columns_(node.output().size(2)),
        selections_(node.input(group_indices).count()),
        threads_(useful_threads(selections_, 1, columns_, depth_, node.host().thread_count())),
        left_type_(packed.input_blocks ? DType::int8 : DType::float32),
        left_stride_(packed.input_blocks ? packed.input_blocks->row_bytes(depth_) : depth_) {
    ScratchPlan scratch;
    first_rows_ = scratch.add<std::int64_t>(std::ssize(packed.groups) + 1);
    first_tasks_ = scratch.add<std::int64_t>(std::ssize(packed.groups) + 1);
    order_ = scratch.add<std::int64_t>(selections_);
    left_ = scratch.add<std::byte>(static_cast<std::int64_t>(byte_size(left_type_, selections_ * left_stride_)));
    results_ = scratch.add(selections_ * columns_);
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const kit::Tensor indices = call.input(group_indices);
    if (indices.dtype() == DType::int32) {
      sort_selections(call, indices.elements<std::int32_t>());
    } else {
      sort_selections(call, indices.elements<std::int64_t>());
    }
    gather_rows(call);
    const std::span first_tasks(first_tasks_.in(call), packed_.groups.size() + 1);
    first_tasks[0] = 0;
    for (std::size_t group = 0; group < packed_.groups.size(); ++group) {
      first_tasks[group + 1] = first_tasks[group] + (row_count(call, group) > 0 ? blocks_of(call, group).count() : 0);
    }
    const auto run_task = [&](std::int64_t task, int /*worker*/) {
      const std::size_t group = std::ranges::upper_bound(first_tasks, task) - first_tasks.begin() - 1;
      multiply_block(call, group, blocks_of(call, group)[task - first_tasks[group]]);
    };
    if (threads_ > 1) {
      call.host().parallel_for(first_tasks.back(), run_task);
      return;
    }
    for (std::int64_t task = 0; task < first_tasks.back(); ++task) {
      run_task(task, 0);
    }
  }

 private:
  /// A counting sort, which leaves in `first_rows_` where each group starts in `order_`.
  template <typename Index>
  void sort_selections(const kit::Call& call, std::span<Index> indices) const {
    const std::span first_rows(first_rows_.in(call), packed_.groups.size() + 1);
    std::ranges::fill(first_rows, 0);
    for (const Index group : indices) {
      if (group < 0 || group >= std::ssize(packed_.groups)) {
        kit::invalid("index ", group, " is out of range for ", packed_.groups.size(), " groups");
      }
      ++first_rows[group];
    }
    std::inclusive_scan(first_rows.begin(), first_rows.end(), first_rows.begin());
    for (std::int64_t selection = selections_; selection-- > 0;) {
      order_.in(call)[--first_rows[indices[selection]]] = selection;
    }
  }

  void gather_rows(const kit::Call& call) const {
    constexpr std::int64_t inputs_per_thread = 16384;
    const Target left(left_.in(call), left_type_);
    call.host().parallel_ranges(
        selections_, inputs_per_thread / depth_, [&](std::int64_t begin, std::int64_t end, int) {
          for (std::int64_t row = begin; row < end; ++row) {
            const float* const source = call.input(rows).data<float>() + order_.in(call)[row] / choices_ * depth_;
            const Target target = left + row * left_stride_;
            if (packed_.input_blocks) {
              quantize_rows(*packed_.input_blocks, source, 1, depth_, target.data);
            } else {
              std::copy_n(source, depth_, target.floats());
            }
          }
        });
  }

  std::int64_t row_count(const kit::Call& call, std::size_t group) const {
    return first_rows_.in(call)[group + 1] - first_rows_.in(call)[group];
  }

  /// A group is divided among its share of the threads.
  Blocks blocks_of(const kit::Call& call, std::size_t group) const {
    const std::int64_t count = row_count(call, group);
    const auto threads =
        static_cast<int>(std::min<std::int64_t>(divide_up(2 * threads_ * count, selections_), threads_));
    return {count, columns_, threads, packed_.groups[group]->streamed_panels()};
  }

  void multiply_block(const kit::Call& call, std::size_t group, const Block& block) const {
    const std::int64_t first_row = first_rows_.in(call)[group] + block.first_row;
    const auto output_of = [&](std::int64_t row) {
      return call.output().data<float>() + order_.in(call)[first_row + row] * columns_ + block.first_column;
    };
    // Blocks of the same rows lie one after another, so that each is contiguous.
    float* const results = results_.in(call) + first_row * columns_ + block.first_column * block.rows;
    const float* const biases = call.input(bias) ? call.input(bias).data<float>() : nullptr;
    const Gemm gemm{
        .rows = block.rows,
        .columns = block.columns,
        .depth = depth_,
        .left = Source(left_.in(call), left_type_) + first_row * left_stride_,
        .left_stride = left_stride_,
        .result = results,
        .result_stride = block.columns,
        .bias = advanced(biases, static_cast<std::int64_t>(group) * columns_ + block.first_column),
    };
    packed_.groups[group]->multiply(gemm, block.first_column);
    for (std::int64_t row = 0; row < block.rows; ++row) {
      std::copy_n(results + row * block.columns, block.columns, output_of(row));
    }
  }

  const GroupedWeights& packed_;
  std::int64_t depth_;
  std::int64_t choices_;
  std::int64_t columns_;
  std::int64_t selections_;
  int threads_;
  DType left_type_;
  std::int64_t left_stride_;
  ScratchArray<std::int64_t> first_rows_;
  ScratchArray<std::int64_t> first_tasks_;
  ScratchArray<std::int64_t> order_;
  ScratchArray<std::byte> left_;
  ScratchArray<float> results_;
};

class Kernel final : public kit::Kernel {
 public:
  explicit Kernel(GroupedWeights packed) : packed_(std::move(packed)) {}

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    compute_in_float32(node);
    node.skip_input(weights);
    node.skip_inputs_from(bias + 1);
    return std::make_unique<Prepared>(node, packed_);
  }

 private:
  GroupedWeights packed_;
};

kit::Refusal refuse_unless_constant(kit::Node node) {
  const kit::Tensor matrices = node.input(weights);
  return matrices.is_constant() && matrices.count() > 0 ? refuse_unless_float(node) : "takes constant weights";
}

GroupedWeights pack_floats(kit::Node node) {
  const kit::Tensor matrices = node.input(weights);
  const bool is_transposed = node.flag("transB");
  const std::int64_t depth = matrices.size(is_transposed ? 2 : 1);
  const std::int64_t columns = matrices.size(is_transposed ? 1 : 2);
  GroupedWeights packed;
  for (std::int64_t group = 0; group < matrices.size(0); ++group) {
    packed.groups.push_back(
        pack_float_weights({node, matrices, depth, columns, is_transposed, group * depth * columns}));
  }
  return packed;
}

kit::KernelSteps steps(kit::Refusal (*supports)(kit::Node), GroupedWeights (*pack)(kit::Node)) {
  return {.supports = supports,
          .create = [pack](kit::Node node, void* /*backend*/) { return std::make_unique<Kernel>(pack(node)); }};
}

}  // namespace
}  // namespace grouped_matmul

void add_grouped_matmul_kernels(kit::Registry& registry) {
  registry.kernel("GroupedMatMul",
                  grouped_matmul::steps(grouped_matmul::refuse_unless_constant, grouped_matmul::pack_floats));
  registry.kernel({"tenon.contrib", "GroupedMatMulNBits"},
                  grouped_matmul::steps(refuse_unless_packable_experts, pack_quantized_experts));
}

}  // namespace tenon::cpu
