// Kernels that make a tensor from a few numbers.
#include <cmath>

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
    for (std::int64_t step = 0, count = call.output().count(); step < count; ++step) {
      write_one<T>(call.output(), step, start + (static_cast<T>(step) * delta));
    }
  });
}

void one_hot(const kit::Call& call) {
  constexpr std::int64_t off = 0;
  constexpr std::int64_t on = 1;
  const AxisSplit output(call.output().shape(), call.node().integer("axis"));
  const Target target(call.output());
  target.fill(call.input(2), off);
  // A double holds every index that is in range, and keeps the others out of it.
  const Reader<double> indices(call.input(0));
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
  for (std::int64_t position = 0; const Index& index : Indices(call.output().shape())) {
    write_one<std::int64_t>(call.output(), position++, index[1] - index[0] == diagonal ? 1 : 0);
  }
}

}  // namespace

void add_generating_kernels(kit::Registry& registry) {
  registry.kernel("ConstantOfShape", constant_of_shape);
  registry.kernel("Range", range);
  registry.kernel("OneHot", one_hot);
  registry.kernel("EyeLike", eye_like);
}

}  // namespace tenon::reference
