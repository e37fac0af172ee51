// Checks the integers that a region is fed, for a compiler that would take a bad one in silence.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "tenon/kit/registry.hpp"

namespace tenon::kit {

/// For a region on the host. Values that it computes itself are beyond its reach.
class FedIntegers {
 public:
  /// `region` is the node of `create`. Every int64 input must fit in `bits`, in which the compiler computes it.
  FedIntegers(Node region, int bits) : largest_(std::numeric_limits<std::int64_t>::max() >> (64 - bits)) {
    for (std::size_t member = 0; member < region.member_count(); ++member) {
      if (const Node node = region.member(member); node.is("Gather") || node.is("GatherElements")) {
        const Tensor source = source_of(region, node.input(1));
        for (std::size_t input = 0; input < region.input_count(); ++input) {
          if (region.input(input).raw() == source.raw()) {
            lookups_.push_back({member, input});
          }
        }
      }
    }
  }

  /// Gives the check of a call at these sizes, which throws for an index out of range or a value that is too large.
  auto at(const Preparation& sized) const {
    std::vector<std::int64_t> sizes(sized.input_count(), largest_);
    for (const auto [member, input] : lookups_) {
      const Node node = sized.member(member);
      sizes[input] = std::min(sizes[input], node.input(0).size(node.integer("axis")));
    }
    return [sizes, largest = largest_](const Call& call) {
      for (std::size_t input = 0; input < sizes.size(); ++input) {
        const Tensor fed = call.input(input);
        for (std::int64_t index = 0; fed && fed.dtype() == DType::int64 && index < fed.count(); ++index) {
          const std::int64_t value = fed.data<std::int64_t>()[index];
          if (value >= -sizes[input] && value < sizes[input]) {
            continue;
          }
          if (sizes[input] == largest) {
            failed("the integer ", value, " is too large for this backend");
          }
          invalid("index ", value, " is out of range for a size of ", sizes[input]);
        }
      }
    };
  }

 private:
  struct Lookup {
    std::size_t member;
    std::size_t input;
  };

  /// The value that has the same elements, before any member changed their shape.
  static Tensor source_of(Node region, Tensor value) {
    for (std::size_t member = 0; member < region.member_count(); ++member) {
      const Node node = region.member(member);
      const bool is_view = node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze") ||
                           node.is("Identity") || node.is("Transpose");
      if (is_view && node.output().raw() == value.raw()) {
        return source_of(region, node.input(0));
      }
    }
    return value;
  }

  std::int64_t largest_;
  std::vector<Lookup> lookups_;
};

}  // namespace tenon::kit
