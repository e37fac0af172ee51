// Rules of the operators that reorder or repeat elements in a fixed pattern.
#include <algorithm>
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// For an output that repeats the first input along each axis, and along any new ones in front.
void set_repeated(Rule& rule, Shape output) {
  set_moved(rule, 0, std::move(output), [&](Integers index) {
    const Shape& input = rule.shape(0);
    index.erase(index.begin(), index.end() - std::ssize(input));
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] %= input[axis].constant();
    }
    return Origin{0, std::move(index)};
  });
}

Dim block_size(Rule& rule) {
  const Dim block = rule.attributes().integer("blocksize");
  rule.require_at_least("blocksize", block, 1);
  return block;
}

Dim divided(Rule& rule, std::string_view what, const Dim& size, const Dim& divisor) {
  rule.require(equal(modulo(size, divisor), 0), std::string(what) + " must be a multiple of {}, got {}",
               {divisor, size});
  return floor_divide(size, divisor);
}

}  // namespace

void transpose(Rule& rule) {
  Integers order;
  if (rule.attributes().has("perm")) {
    const Integers& given = rule.attributes().integers("perm");
    order = Rule::axes(given, std::ssize(given), "perm");
    if (!rule.has_shape(0)) {
      leave_open(rule, unknown_shape(rule, order.size()));
    }
  } else {
    order = first_axes(rule.shape(0).size());
    std::ranges::reverse(order);
  }
  const Shape& input = rule.shape(0);
  if (order.size() != input.size()) {
    invalid("perm has {} axes, but the input has rank {}", order.size(), input.size());
  }
  rule.resolve("perm", order);

  Shape output;
  for (const std::int64_t axis : order) {
    output.push_back(input[axis]);
  }
  set_moved(rule, 0, std::move(output), [&](const Integers& index) {
    Origin origin{0, index};
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      origin.index[order[axis]] = index[axis];
    }
    return origin;
  });
}

void expand(Rule& rule) {
  const List target(rule, 1, "shape");
  Shape output = rule.shape(0);
  output.insert(output.begin(), std::max(target.size(), output.size()) - output.size(), 1);
  for (std::size_t entry = 0; entry < target.size(); ++entry) {
    Dim& size = output[output.size() - target.size() + entry];
    if (target.is_known()) {
      rule.require_at_least("each size in shape", target[entry], 0);
      size = rule.broadcast(size, target[entry]);
    } else if (equal(size, 1).decide() != Truth::no) {
      size = rule.unknown();
    }
  }
  if (!target.is_known()) {
    leave_open(rule, std::move(output));
  }
  set_repeated(rule, std::move(output));
}

void tile(Rule& rule) {
  Shape output = rule.shape(0);
  const List repeats(rule, 1, "repeats");
  repeats.require_size(output.size(), "one per axis");
  if (!repeats.is_known()) {
    leave_open(rule, unknown_shape(rule, output.size()));
  }
  for (std::size_t axis = 0; axis < output.size(); ++axis) {
    rule.require_at_least("each count in repeats", repeats[axis], 0);
    output[axis] = output[axis] * repeats[axis];
  }
  set_repeated(rule, std::move(output));
}

void depth_to_space(Rule& rule) {
  const Dim block = block_size(rule);
  const Shape& input = rule.require_rank("input", 0, 4);
  rule.set_shape(0, {input[0], divided(rule, "channels", input[1], block * block), input[2] * block, input[3] * block});
}

void space_to_depth(Rule& rule) {
  const Dim block = block_size(rule);
  const Shape& input = rule.require_rank("input", 0, 4);
  rule.set_shape(0, {input[0], input[1] * block * block, divided(rule, "height", input[2], block),
                     divided(rule, "width", input[3], block)});
}

void reverse_sequence(Rule& rule) {
  const std::int64_t batch_axis = rule.attributes().integer("batch_axis");
  const std::int64_t time_axis = rule.attributes().integer("time_axis");
  if (std::min(batch_axis, time_axis) != 0 || std::max(batch_axis, time_axis) != 1) {
    invalid("batch_axis and time_axis must be 0 and 1 in either order, got {} and {}", batch_axis, time_axis);
  }
  Shape output = rule.require_rank_at_least("input", 0, 2);
  const Shape& lengths = rule.require_rank("sequence_lens", 1, 1);
  output[batch_axis] =
      rule.require_equal("the batch size and the count of sequence_lens", output[batch_axis], lengths[0]);
  rule.set_shape(0, std::move(output));
}

void trilu(Rule& rule) {
  rule.set_shape(0, rule.require_rank_at_least("input", 0, 2));
  require_single(rule, 1, "k");
}

}  // namespace tenon::rules
