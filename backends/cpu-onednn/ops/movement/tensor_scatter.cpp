// TensorScatter, which writes new tokens into a static KV cache.
#include <algorithm>
#include <cstring>

#include "ops/movement/kernels.hpp"
#include "ops/movement/rearrangement.hpp"
#include "tenon/kit/append.hpp"

namespace tenon::cpu {
namespace {

class PreparedTensorScatter final : public kit::Prepared {
 public:
  explicit PreparedTensorScatter(const kit::Preparation& node)
      : axis_(node.integer("axis")),
        cache_(node, 0, 0, axis_),
        is_circular_(node.text("mode") == "circular"),
        size_(node.output().size(axis_)),
        length_(node.input(1).size(axis_)),
        rows_per_sample_(kit::product(node.output().shape().subspan(1, axis_ - 1))),
        position_bytes_(bytes_of(node, cache_.present().strides[axis_])),
        row_pitch_(bytes_of(node, cache_.present().strides[axis_ - 1])) {
    node.allow_in_place(0, 0);
  }

  void run(const kit::Call& call) const override {
    const std::int64_t batch = call.output().size(0);
    // The output may be the input, so nothing is written before every index has passed.
    for (std::int64_t sample = 0; sample < batch && !is_circular_; ++sample) {
      if (const std::int64_t start = write_index(call, sample); start < 0 || start > size_ - length_) {
        kit::invalid("write index ", start, " is out of range for an update of ", length_, " in size ", size_);
      }
    }
    cache_.copy_past(call);
    for (std::int64_t sample = 0; sample < batch; ++sample) {
      std::int64_t start = (write_index(call, sample) % size_ + size_) % size_;
      for (std::int64_t done = 0; done < length_; start = 0) {
        const std::int64_t count = std::min(length_ - done, size_ - start);
        cache_.preserve(call, sample, start, count);
        for (std::int64_t row = sample * rows_per_sample_; row < (sample + 1) * rows_per_sample_; ++row) {
          std::memcpy(call.output().data() + row * row_pitch_ + start * position_bytes_,
                      call.input(1).data() + (row * length_ + done) * position_bytes_, count * position_bytes_);
        }
        done += count;
      }
    }
  }

 private:
  static std::int64_t bytes_of(kit::Node node, std::int64_t elements) {
    return elements * (bits_of(node.output().dtype()) / 8);
  }

  static std::int64_t write_index(const kit::Call& call, std::int64_t sample) {
    return call.input(2) ? call.input(2).data<std::int64_t>()[sample] : 0;
  }

  std::int64_t axis_;
  kit::Append cache_;
  bool is_circular_;
  std::int64_t size_;
  std::int64_t length_;
  /// A row is all positions of one head.
  std::int64_t rows_per_sample_;
  std::int64_t position_bytes_;
  std::int64_t row_pitch_;
};

}  // namespace

void add_tensor_scatter_kernel(kit::Registry& registry) {
  registry.kernel("TensorScatter", {.supports = refuse_unless_movable,
                                    .prepare = [](const kit::Preparation& node) -> std::unique_ptr<kit::Prepared> {
                                      return std::make_unique<PreparedTensorScatter>(node);
                                    }});
}

}  // namespace tenon::cpu
