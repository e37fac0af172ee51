// Softmax and LogSoftmax along any axis.
#include <memory>
#include <vector>

#include "base/scratch.hpp"
#include "base/transpose.hpp"
#include "layouts/widened.hpp"
#include "ops/rowwise/kernels.hpp"
#include "simd/row_loops.hpp"

namespace tenon::cpu {
namespace {

/// Sees the tensor as it is stored, as [outer, length, inner].
class Softmax final : public kit::Prepared {
 public:
  explicit Softmax(const kit::Preparation& node) : is_logarithmic_(node.is("LogSoftmax")) {
    std::vector<std::int64_t> stored(node.input(0).shape().begin(), node.input(0).shape().end());
    std::int64_t axis = node.integer("axis");
    if (axis == 1 && keep_channels_last(node)) {
      make_channels_last(node);
      stored = channels_last_shape(stored);
      axis = channels_last_axis(axis, node.input(0).rank());
    }
    outer_ = kit::product(kit::Sizes(stored).first(axis));
    length_ = stored[axis];
    inner_ = kit::product(kit::Sizes(stored).subspan(axis + 1));
    compute_in_float32(node);
    node.allow_in_place(0, 0);
    ScratchPlan scratch;
    rows_ = scratch.add(inner_ > 1 ? std::min(inner_, strip) * length_ : 0, node.host().thread_count());
    scratch.request(node);
  }

  void run(const kit::Call& call) const override {
    const float* const input = call.input(0).data<float>();
    float* const output = call.output().data<float>();
    if (inner_ == 1) {
      call.host().parallel_ranges(outer_, rows_per_thread(length_), [&](std::int64_t begin, std::int64_t end, int) {
        apply(input + begin * length_, output + begin * length_, end - begin);
      });
      return;
    }
    const std::int64_t strips = divide_up(inner_, strip);
    const auto run_strips = [&](std::int64_t begin, std::int64_t end, int worker) {
      float* const rows = rows_.in(call, worker);
      for (std::int64_t index = begin; index < end; ++index) {
        const std::int64_t column = index % strips * strip;
        const std::int64_t start = index / strips * length_ * inner_ + column;
        const std::int64_t width = std::min(strip, inner_ - column);
        transpose_words(input + start, inner_, rows, length_, length_, width);
        apply(rows, rows, width);
        transpose_words(rows, length_, output + start, inner_, width, length_);
      }
    };
    call.host().parallel_ranges(outer_ * strips, rows_per_thread(strip * length_), run_strips);
  }

 private:
  /// Along an axis that is not the last, this many columns at a time are turned into rows.
  static constexpr std::int64_t strip = 32;

  void apply(const float* rows, float* results, std::int64_t count) const {
    for (std::int64_t start = 0; start < count * length_; start += length_) {
      if (is_logarithmic_) {
        loops_.log_softmax(rows + start, results + start, length_);
      } else {
        loops_.softmax(rows + start, results + start, length_);
      }
    }
  }

  const RowLoops& loops_ = row_loops();
  bool is_logarithmic_;
  std::int64_t outer_;
  std::int64_t length_;
  std::int64_t inner_;
  ScratchArray<float> rows_;
};

}  // namespace

void add_softmax_kernels(kit::Registry& registry) {
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    registry.kernel(op, {.supports = refuse_unless_float,
                         .prepare = [](const kit::Preparation& node) { return std::make_unique<Softmax>(node); }});
  }
}

}  // namespace tenon::cpu
