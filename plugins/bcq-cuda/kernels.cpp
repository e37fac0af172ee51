// Fills the BCQ jobs from a call. The definitions have checked every size.
#include "kernels.hpp"

#include <vector>

#include "jobs.hpp"
#include "tenon/kit/cuda.hpp"

namespace tenon::bcq_cuda {
namespace {

using kit::cuda::address;

constexpr std::size_t gather_indices = 2;
constexpr std::size_t gather_clusters = 3;

/// In both operators `binary` follows `scales`, and `clusters` comes two places after it.
Matrix matrix_of(const kit::Call& call, std::size_t scales) {
  return {address<std::int32_t>(call.input(scales + 3)), address<float>(call.input(scales)),
          address<std::uint32_t>(call.input(scales + 1)), call.node().integer("hidden_size")};
}

void fully_connected(const kit::Call& call) {
  const std::int64_t batch = call.output().size(1);
  // Neighbouring threads should read neighbouring elements of x: down its rows if those are short, else along them.
  launch(call, MatmulJob{.count = call.output().count(),
                         .batch = batch,
                         .lanes = batch < 16 ? 32 : 1,
                         .has_relu = call.node().text("activation") == "relu",
                         .matrix = matrix_of(call, 1),
                         .x = address<float>(call.input(0)),
                         .bias = address<float>(call.input(3)),
                         .y = address<float>(call.output())});
}

std::vector<std::int64_t> checked_indices(kit::Tensor given, std::int64_t size) {
  std::vector<std::int64_t> indices;
  indices.reserve(given.count());
  for (std::int64_t position = 0; position < given.count(); ++position) {
    const std::int64_t index =
        given.dtype() == DType::int32 ? given.data<std::int32_t>()[position] : given.data<std::int64_t>()[position];
    if (index < -size || index >= size) {
      kit::invalid("index ", index, " is out of range for an axis of size ", size);
    }
    indices.push_back(index < 0 ? index + size : index);
  }
  return indices;
}

/// The indices are checked on the host: another plugin's stream has no place for a kernel to leave an error.
std::unique_ptr<kit::Prepared> prepare_gather(const kit::Preparation& node) {
  const bool takes_rows = node.integer("axis") == 0;
  const std::span<const std::int32_t> clusters = node.constant<std::int32_t>(node.input(gather_clusters));
  std::int64_t rows = 0;
  for (std::size_t entry = 1; entry < clusters.size(); entry += 2) {
    rows += clusters[entry];
  }
  node.request_scratch(node.input(gather_indices).count() * sizeof(std::int64_t));
  return kit::prepared([takes_rows, rows](const kit::Call& call) {
    const Matrix matrix = matrix_of(call, 0);
    const auto indices = checked_indices(call.input(gather_indices), takes_rows ? rows : matrix.columns);
    const GatherJob job{.count = call.output().count(),
                        .index_count = std::ssize(indices),
                        .takes_rows = takes_rows,
                        .matrix = matrix,
                        .indices = kit::cuda::scratch_of<std::int64_t>(call),
                        .y = address<float>(call.output())};
    launch(call, job, indices);
  });
}

}  // namespace

void add_kernels(kit::Registry& registry) {
  registry.kernel({"example.bcq", "BCQFullyConnected", 1, kit::cuda::device_kind}, fully_connected);
  registry.kernel({"example.bcq", "BCQGather", 1, kit::cuda::device_kind},
                  {.prepare = prepare_gather, .flags = TENON_KERNEL_NO_CAPTURE, .host_inputs = 1U << gather_indices});
}

}  // namespace tenon::bcq_cuda
