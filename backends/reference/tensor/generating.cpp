// Kernels that make a tensor from a few numbers.
#include <cmath>
#include <vector>

#include "elements.hpp"
#include "indices.hpp"
#include "tensor/kernels.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

void constant_of_shape(const kit::Call& call) { Target(call.output()).fill(call.node().tensor("value")); }

void range(const kit::Call& call) {
  with_wrapping_type(call.output().dtype(), [&]<Wide T>(T /*type*/) {
    const T start = read_one<T>(call.input(0));
    const T delta = read_one<T>(call.input(2));
    std::vector<T> values(static_cast<std::size_t>(call.output().count()));
    for (std::size_t step = 0; step < values.size(); ++step) {
      values[step] = start + (static_cast<T>(step) * delta);
    }
    write_all(call.output(), values);
  });
}

void one_hot(const kit::Call& call) {
  constexpr std::int64_t off = 0;
  constexpr std::int64_t on = 1;
  const AxisSplit output(call.output().shape(), call.node().integer("axis"));
  const Target target(call.output());
  target.fill(call.input(2), off);
  // A double holds every index that is in range, and keeps the others out of it.
  const Reals indices = read_reals(call.input(0));
  const auto depth = static_cast<double>(output.size);
  for (std::int64_t lane = 0; lane < output.lane_count(); ++lane) {
    const double index = std::trunc(indices[lane]);
    if (index >= -depth && index < depth) {
      target.copy(output.at(lane, static_cast<std::int64_t>(index < 0 ? index + depth : index)), call.input(2), on);
    }
  }
}

void eye_like(const kit::Call& call) {
  const std::int64_t diagonal = call.node().integer("k");
  Integers values;
  for (const Index& index : Indices(call.output().shape())) {
    values.push_back(index[1] - index[0] == diagonal ? 1 : 0);
  }
  write_all(call.output(), values);
}

}  // namespace

void add_generating_kernels(kit::Registry& registry) {
  registry.kernel("ConstantOfShape", constant_of_shape);
  registry.kernel("Range", range);
  registry.kernel("OneHot", one_hot);
  registry.kernel("EyeLike", eye_like);
}

}  // namespace tenon::reference
