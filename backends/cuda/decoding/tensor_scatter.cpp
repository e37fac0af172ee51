// TensorScatter, which writes new tokens into a static KV cache.
//
// To write into a carried cache in place, the host must save what is overwritten, and so must know the write indices.
// Those that are fed are on the host anyway. Those that the device computes stay there, and the cache is then copied
// within the device, which costs less than a wait in every layer.
#include <algorithm>
#include <optional>

#include "decoding/decoding_jobs.hpp"
#include "families.hpp"
#include "kernels/copies.hpp"
#include "kernels/launch.hpp"
#include "tenon/kit/append.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cuda {
namespace {

class PreparedTensorScatter final : public kit::Prepared {
 public:
  enum Input : std::uint8_t { past, update, write_indices };

  PreparedTensorScatter(const kit::Preparation& node, bool has_host_indices) {
    const kit::Node scatter = kit::member_of(node, 0);
    const std::int64_t axis = scatter.integer("axis");
    const kit::Sizes shape = node.output().shape();
    const DType dtype = node.output().dtype();
    if (has_host_indices) {
      append_.emplace(node, 0, past, axis);
    }
    const kit::StridedView present = append_ ? append_->present() : view_of(shape);
    past_.add(dtype, past, append_ ? append_->past() : present, 0, present);
    node.allow_in_place(0, past);

    const std::int64_t position_bytes = present.strides[axis] * width_of(dtype);
    const int unit = widest_unit({position_bytes});
    const std::int64_t rows = kit::product(shape.subspan(1, axis - 1));
    const Integers units{rows, node.input(update).size(axis), position_bytes / unit};
    job_ = {.count = kit::product(units),
            .unit = unit,
            .is_circular = scatter.text("mode") == "circular",
            .update_rows = AxisRows(units, 1),
            .rows_per_sample = Divisor(rows),
            .size = shape[axis],
            .row_pitch = present.strides[axis - 1] * width_of(dtype)};
    length_ = units[1];
  }

  void run(const kit::Call& call) const override {
    if (!append_ || !append_->is_in_place(call)) {
      past_.run(call);
    }
    if (!append_) {
      return write(call, 0, call.output().size(0), kit::cuda::address<std::int64_t>(call.input(write_indices)), 0);
    }
    // Neighbours that write at the same index share a launch.
    for (std::int64_t sample = 0, first = 0, batch = call.output().size(0); sample < batch; ++sample) {
      const std::int64_t start = host_start(call, sample);
      append_->preserve(call, sample, start, std::min(length_, job_.size - start));
      if (start + length_ > job_.size) {
        append_->preserve(call, sample, 0, start + length_ - job_.size);
      }
      if (sample + 1 == batch || host_start(call, sample + 1) != start) {
        write(call, first, sample + 1 - first, nullptr, start);
        first = sample + 1;
      }
    }
  }

 private:
  std::int64_t host_start(const kit::Call& call, std::int64_t sample) const {
    const std::int64_t start = call.input(write_indices) ? call.input(write_indices).data<std::int64_t>()[sample] : 0;
    if (!job_.is_circular && (start < 0 || start > job_.size - length_)) {
      kit::invalid("write index ", start, " is out of range for an update of ", length_, " in size ", job_.size);
    }
    return (start % job_.size + job_.size) % job_.size;
  }

  void write(const kit::Call& call, std::int64_t first_sample, std::int64_t samples, const std::int64_t* starts,
             std::int64_t start) const {
    CacheWriteJob bound = job_;
    bound.count *= samples;
    bound.update = kit::cuda::address(call.input(update)) + first_sample * job_.count * job_.unit;
    bound.starts = starts;
    bound.start = start;
    bound.cache = kit::cuda::address(call.output()) + first_sample * job_.rows_per_sample.size() * job_.row_pitch;
    bound.fault = fault_of(call);
    launch_each(call, bound);
  }

  std::optional<kit::Append> append_;
  Copies past_;
  /// For one sample.
  CacheWriteJob job_{};
  std::int64_t length_ = 0;
};

kit::KernelSteps tensor_scatter_steps(bool has_host_indices) {
  const auto prepare = [has_host_indices](const kit::Preparation& node) {
    return std::make_unique<PreparedTensorScatter>(node, has_host_indices);
  };
  return {.supports = refuse_unmovable,
          .prepare = prepare,
          .host_inputs = has_host_indices ? 1U << PreparedTensorScatter::write_indices : 0};
}

}  // namespace

void add_tensor_scatter_kernel(kit::Registry& registry) {
  registry.kernel(on_cuda("TensorScatter"), tensor_scatter_steps(false));
}

void fuse_cache_writes(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    const kit::Tensor indices = node.input(PreparedTensorScatter::write_indices);
    // Only a result can be carried to the next call.
    if (node.is("TensorScatter") && node.output().is_result() && refuse_unmovable(node).empty() &&
        (!indices || !graph.producer(indices))) {
      graph.fuse({"TensorScatter",
                  {node},
                  {node.input(0), node.input(1), indices},
                  {node.output()},
                  tensor_scatter_steps(true)});
    }
  });
}

}  // namespace tenon::cuda
