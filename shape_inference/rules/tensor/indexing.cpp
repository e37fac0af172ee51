// Rules of the operators that read or write at positions that a tensor of indices gives.
#include <utility>

#include "shape_inference/rules/tensor/carrying.hpp"
#include "shape_inference/rules/tensor/lists.hpp"
#include "shape_inference/rules/tensor/rules.hpp"

namespace tenon::rules {
namespace {

/// Checks the indices in input 1 where they are known, in the words that a kernel uses for the rest.
void require_in_range(Rule& rule, const Dim& size) {
  const std::optional<std::vector<Dim>>& indices = rule.type(1).contents;
  if (!indices || indices->empty()) {
    return;
  }
  Dim least = indices->front();
  Dim greatest = least;
  for (const Dim& index : *indices) {
    least = min(least, index);
    greatest = max(greatest, index);
  }
  constexpr std::string_view text = "index {} is out of range for size {}";
  if (!proves(at_most(greatest, -1))) {
    rule.require(at_most(greatest, size - 1), text, {greatest, size});
  }
  if (!proves(at_least(least, 0))) {
    rule.require(at_least(least, -size), text, {least, size});
  }
}

/// The indices in input 1, counted from the front, if they and the size are numbers.
std::optional<Integers> known_indices(const Rule& rule, const Dim& size) {
  const std::optional<std::vector<Dim>>& contents = rule.type(1).contents;
  std::optional<Integers> indices = contents && size.is_constant() ? constants_of(*contents) : std::nullopt;
  if (indices) {
    for (std::int64_t& index : *indices) {
      index += index < 0 ? size.constant() : 0;
    }
  }
  return indices;
}

/// GatherElements and ScatterElements: the indices have the data's rank, and fit inside it off the axis.
std::size_t require_element_indices(Rule& rule) {
  const Shape& data = rule.shape(0);
  const std::size_t axis = resolve_axis(rule, rule.rank(0));
  const Shape& indices = rule.require_rank("indices", 1, rule.rank(0));
  for (std::size_t other = 0; other < data.size(); ++other) {
    if (other != axis) {
      rule.require(at_most(indices[other], data[other]), "indices has size {} on axis {}, but data has only {}",
                   {indices[other], static_cast<std::int64_t>(other), data[other]});
    }
  }
  require_in_range(rule, data[axis]);
  return axis;
}

/// GatherND and ScatterND: the shape of all the slices of the data that the index tuples pick.
Shape picked_shape(Rule& rule, std::int64_t batch_rank) {
  const Shape& data = rule.require_rank_at_least("data", 0, batch_rank + 1);
  Shape picked = rule.require_rank_at_least("indices", 1, batch_rank + 1);
  rule.require_at_most("the last size of indices", picked.back(), rule.rank(0) - batch_rank);
  const std::int64_t tuple_size = Rule::number(picked.back());
  picked.pop_back();
  for (std::int64_t axis = 0; axis < batch_rank; ++axis) {
    picked[axis] = rule.require_equal("the batch sizes of data and indices", data[axis], picked[axis]);
  }
  picked.insert(picked.end(), data.begin() + batch_rank + tuple_size, data.end());
  return picked;
}

void require_updates(Rule& rule, const Shape& expected) {
  const std::string& reduction = rule.attributes().text("reduction");
  if (reduction != "none" && rule.dtype(0) == DType::string) {
    invalid("reduction \"{}\" needs numbers, got strings", reduction);
  }
  if (reduction == "mean" && !is_float(rule.dtype(0)) && !is_integer(rule.dtype(0))) {
    invalid("reduction \"mean\" needs integers or floats, got {}", rule.dtype(0));
  }
  const Shape& updates = rule.require_rank("updates", 2, std::ssize(expected));
  for (std::size_t axis = 0; axis < updates.size(); ++axis) {
    rule.require(equal(updates[axis], expected[axis]), "updates must have size {} on axis {}, got {}",
                 {expected[axis], static_cast<std::int64_t>(axis), updates[axis]});
  }
}

}  // namespace

void gather(Rule& rule) {
  Shape output = rule.shape(0);
  const auto axis = static_cast<std::int64_t>(resolve_axis(rule, rule.rank(0)));
  const Dim size = output[axis];
  const Shape& indices = rule.shape(1);
  require_in_range(rule, size);
  output.insert(output.erase(output.begin() + axis), indices.begin(), indices.end());

  const std::optional<Integers> picks = known_indices(rule, size);
  if (!picks) {
    rule.set_shape(0, std::move(output));
    return;
  }
  set_moved(rule, 0, std::move(output), [&](Integers index) {
    const auto first = index.begin() + axis;
    const std::int64_t pick = (*picks)[position_of({first, indices.size()}, indices)];
    index.insert(index.erase(first, first + std::ssize(indices)), pick);
    return Origin{0, std::move(index)};
  });
}

void gather_elements(Rule& rule) {
  const Shape& indices = rule.shape(1);
  rule.set_shape(0, indices);
  const std::size_t axis = require_element_indices(rule);
  if (const std::optional<Integers> picks = known_indices(rule, rule.shape(0)[axis])) {
    set_moved(rule, 0, indices, [&](Integers index) {
      index[axis] = (*picks)[position_of(index, indices)];
      return Origin{0, std::move(index)};
    });
  }
}

void gather_nd(Rule& rule) {
  const std::int64_t batch_rank = rule.attributes().integer("batch_dims");
  rule.require_at_least("batch_dims", batch_rank, 0);
  rule.require_at_most("batch_dims", batch_rank, rule.rank(0));
  rule.set_shape(0, picked_shape(rule, batch_rank));
}

void scatter_elements(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  require_element_indices(rule);
  require_updates(rule, rule.shape(1));
}

void scatter_nd(Rule& rule) {
  rule.set_shape(0, rule.shape(0));
  require_updates(rule, picked_shape(rule, 0));
}

void tensor_scatter(Rule& rule) {
  const Shape& cache = rule.shape(0);
  rule.set_shape(0, cache);
  const std::size_t axis = resolve_axis(rule, rule.rank(0));
  if (axis == 0) {
    invalid("axis cannot be 0, which is the batch");
  }
  const Shape& update = rule.require_rank("update", 1, rule.rank(0));
  for (std::size_t other = 0; other < cache.size(); ++other) {
    if (other == axis) {
      rule.require_at_most("the length of the update", update[axis], cache[axis]);
    } else {
      rule.require_equal(fmt::format("sizes on axis {}", other), cache[other], update[other]);
    }
  }
  if (rule.has_input(2)) {
    rule.require_equal("the batch size and the count of write_indices", cache[0],
                       rule.require_rank("write_indices", 2, 1)[0]);
  }
}

}  // namespace tenon::rules
