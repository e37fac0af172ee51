// Appending in place to a KV cache, and reading one that has spare capacity. See abi/append.h.
// On a host without that extension, every tensor is dense and nothing is in place.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tenon/abi/append.h"
#include "tenon/kit/call.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::kit {
namespace detail {

inline const tenon_append_api* append_api(Host host) {
  return static_cast<const tenon_append_api*>(
      host.raw()->extension(host.raw(), TENON_APPEND_EXTENSION, TENON_APPEND_VERSION));
}

/// `ask` is given the tensor's shape, and turns it into its capacity.
template <typename Ask>
StridedView view_in_capacity(Tensor tensor, const Ask& ask) {
  StridedView view{{tensor.shape().begin(), tensor.shape().end()}};
  ask(view.shape.data());
  view.strides = contiguous_strides(view.shape);
  view.shape.assign(tensor.shape().begin(), tensor.shape().end());
  return view;
}

}  // namespace detail

/// Lets an input arrive with spare capacity along one axis, and gives where its elements lie in each run.
inline StridedView accept_capacity(const Preparation& preparation, std::size_t input) {
  return detail::view_in_capacity(preparation.input(input), [&](std::int64_t* capacity) {
    if (const tenon_append_api* api = detail::append_api(preparation.host())) {
      api->accept_capacity(preparation.raw_preparation(), input, capacity);
    }
  });
}

/// An output, the present, that is an input, the past, with new elements after its end along one axis. Make it in
/// `prepare` and keep it for `run`. The axes after that one are contiguous in the present.
class Append {
 public:
  Append(const Preparation& preparation, std::size_t output, std::size_t input, std::int64_t axis)
      : api_(detail::append_api(preparation.host())),
        output_(output),
        input_(input),
        axis_(static_cast<std::size_t>(axis < 0 ? axis + preparation.input(input).rank() : axis)),
        past_(accept_capacity(preparation, input)),
        present_(detail::view_in_capacity(preparation.output(output), [&](std::int64_t* capacity) {
          if (api_ != nullptr) {
            api_->extend(preparation.raw_preparation(), output, input, static_cast<std::int64_t>(axis_), capacity);
          }
        })) {}

  const StridedView& past() const { return past_; }
  const StridedView& present() const { return present_; }

  /// Whether the present holds the past already. If not, the kernel copies it.
  bool is_in_place(const Call& call) const {
    const tenon_tensor& past = *call.input(input_).raw();
    const tenon_tensor& present = *call.output(output_).raw();
    return past.data == present.data && past.buffer == present.buffer && past.offset == present.offset;
  }

  /// Does that copy on the host's threads, if it is needed. The elements are whole bytes in host memory.
  void copy_past(const Call& call) const {
    const Sizes shape = past_.shape;
    if (is_in_place(call) || product(shape) == 0) {
      return;
    }
    // The past may have its spare capacity on a later axis.
    std::size_t outer = shape.size();
    std::int64_t run = 1;
    for (; outer > 0 && past_.strides[outer - 1] == run && present_.strides[outer - 1] == run; --outer) {
      run *= shape[outer - 1];
    }
    const std::int64_t width = bits_of(call.output(output_).dtype()) / 8;
    const auto copy_runs = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) {
        const std::byte* source = call.input(input_).data();
        std::byte* target = call.output(output_).data();
        std::int64_t rest = index;
        for (std::size_t axis = outer; axis-- > 0; rest /= shape[axis]) {
          source += rest % shape[axis] * past_.strides[axis] * width;
          target += rest % shape[axis] * present_.strides[axis] * width;
        }
        std::memcpy(target, source, static_cast<std::size_t>(run * width));
      }
    };
    constexpr std::int64_t bytes_per_thread = 65536;
    call.host().parallel_ranges(product(shape.first(outer)), bytes_per_thread / (run * width), copy_runs);
  }

  /// Must come before the kernel writes `count` positions from `start` on, in one sample of the batch on axis 0, unless
  /// they all lie beyond the past. Call it from the thread that `run` was called on.
  void preserve(const Call& call, std::int64_t sample, std::int64_t start, std::int64_t count) const {
    if (api_ == nullptr || start >= past_.shape[axis_] || !is_in_place(call)) {
      return;
    }
    constexpr std::size_t usual_rank = 8;
    const std::size_t rank = past_.shape.size();
    std::array<std::int64_t, 2 * usual_rank> on_stack{};
    std::vector<std::int64_t> on_heap(rank > usual_rank ? 2 * rank : 0);
    std::int64_t* starts = rank > usual_rank ? on_heap.data() : on_stack.data();
    std::int64_t* sizes = starts + rank;
    std::copy(past_.shape.begin(), past_.shape.end(), sizes);
    starts[0] = sample;
    sizes[0] = 1;
    starts[axis_] = start;
    sizes[axis_] = count;
    detail::Reason reason;
    check(api_->preserve(call.raw(), output_, starts, sizes, &reason), &reason);
  }

  struct Journal {
    tenon_buffer* records = nullptr;  ///< Null if the kernel has nothing to save.
    std::int64_t record_bytes = 0;
    std::uint64_t stamp = 0;
  };

  /// In place of `preserve`, for a kernel that finds its positions on the device. See abi/append.h for the records.
  Journal journal(const Call& call, std::int64_t count, std::size_t run_bytes) const {
    Journal lent{.record_bytes = static_cast<std::int64_t>(16 + (run_bytes + 7) / 8 * 8)};
    if (api_ != nullptr) {
      detail::Reason reason;
      check(api_->journal(call.raw(), output_, count, run_bytes, &lent.records, &lent.stamp, &reason), &reason);
    }
    return lent;
  }

 private:
  const tenon_append_api* api_;
  std::size_t output_;
  std::size_t input_;
  std::size_t axis_;
  StridedView past_;
  StridedView present_;
};

}  // namespace tenon::kit
