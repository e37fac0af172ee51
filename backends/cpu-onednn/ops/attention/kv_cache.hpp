// The keys or the values that a node appends to: in place if the host carries them, and else into a copy.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "layouts/widened.hpp"
#include "ops/attention/problem.hpp"
#include "tenon/kit/append.hpp"

namespace tenon::cpu {

/// Asks for an operand as float32, if the node has it and it is a 16-bit float.
inline void want_floats(const kit::Preparation& node, std::size_t input) {
  if (node.input(input) && is_half(node.input(input).dtype())) {
    node.want_layout(input, &widened);
  }
}

/// A cache of 16-bit floats stays so, and is widened a block at a time as it is read.
class CacheAppend {
 public:
  CacheAppend(const kit::Preparation& node, kit::KvCache places)
      : places_(places),
        append_(node, places.present_output, places.past_input, -2),
        past_(Heads::of(append_.past())),
        present_(Heads::of(append_.present())) {}

  const Heads& past() const { return past_; }
  const Heads& present() const { return present_; }

  /// Attention is left to copy the past, if it needs copying.
  KeysOrValues in(const kit::Call& call) const {
    const bool needs_copy = past_.shape[position_axis] > 0 && !append_.is_in_place(call);
    return {{present_, call.output(places_.present_output)},
            needs_copy ? HeadArray(past_, call.input(places_.past_input)) : HeadArray()};
  }

  /// Must come before writing positions of a sample that may lie within the past.
  void preserve(const kit::Call& call, std::int64_t sample, std::int64_t start, std::int64_t count) const {
    append_.preserve(call, sample, start, count);
  }

 private:
  kit::KvCache places_;
  kit::Append append_;
  Heads past_;
  Heads present_;
};

/// Writes the features of one position.
inline void store_position(const float* features, const HeadArray& cache, std::int64_t sample, std::int64_t head,
                           std::int64_t position) {
  if (is_half(cache.dtype)) {
    narrow(cache.dtype, features, cache.row(sample, head, position), cache.shape[feature_axis]);
  } else {
    std::memcpy(cache.row(sample, head, position), features, cache.shape[feature_axis] * sizeof(float));
  }
}

}  // namespace tenon::cpu
