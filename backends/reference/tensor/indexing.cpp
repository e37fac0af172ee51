// Kernels that read or write at the positions that a tensor of indices gives.
#include <cmath>
#include <map>
#include <string_view>
#include <type_traits>

#include "elements.hpp"
#include "indices.hpp"
#include "tenon/kit/strides.hpp"
#include "tensor/kernels.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

std::int64_t from_front(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    kit::invalid("index ", index, " is out of range for size ", size);
  }
  return index < 0 ? index + size : index;
}

/// The places in the data that the indices pick, in order: a run of elements from each start.
struct Picks {
  Integers starts;
  std::int64_t run = 1;
};

Picks pick_slices(const kit::Call& call) {
  const AxisSplit data(call.input(0).shape(), call.node().integer("axis"));
  const Integers indices = read_integers(call.input(1));
  Picks picks{.run = data.inner};
  for (std::int64_t outer = 0; outer < data.outer; ++outer) {
    for (const std::int64_t index : indices) {
      picks.starts.push_back(((outer * data.size) + from_front(index, data.size)) * data.inner);
    }
  }
  return picks;
}

Picks pick_elements(const kit::Call& call) {
  const std::int64_t axis = call.node().integer("axis");
  const Integers strides = kit::contiguous_strides(call.input(0).shape());
  const Integers indices = read_integers(call.input(1));
  Picks picks;
  for (const Index& place : Indices(call.input(1).shape())) {
    const std::int64_t index = from_front(indices[picks.starts.size()], call.input(0).size(axis));
    picks.starts.push_back(offset_of(place, strides) + ((index - place[axis]) * strides[axis]));
  }
  return picks;
}

Picks pick_by_tuples(const kit::Call& call, std::size_t batch_rank) {
  const kit::Sizes sample = call.input(0).shape().subspan(batch_rank);
  const kit::Sizes layout = call.input(1).shape();
  const Integers indices = read_integers(call.input(1));
  const auto tuple_size = static_cast<std::size_t>(layout.back());
  const std::int64_t tuples = kit::product(layout.subspan(batch_rank, layout.size() - batch_rank - 1));

  Picks picks{.run = kit::product(sample.subspan(tuple_size))};
  auto index = indices.begin();
  for (std::int64_t tuple = 0; tuple < kit::product(layout.first(layout.size() - 1)); ++tuple) {
    std::int64_t slice = tuple / tuples;
    for (const std::int64_t size : sample.first(tuple_size)) {
      slice = (slice * size) + from_front(*index++, size);
    }
    picks.starts.push_back(slice * picks.run);
  }
  return picks;
}

void gather(const kit::Call& call, const Picks& picks) {
  const Target target(call.output());
  for (std::int64_t pick = 0; pick < std::ssize(picks.starts); ++pick) {
    target.copy(pick * picks.run, call.input(0), picks.starts[pick], picks.run);
  }
}

template <Wide T>
T reduce(std::string_view reduction, T held, T update) {
  if (reduction == "add") {
    return held + update;
  }
  if (reduction == "mul") {
    return held * update;
  }
  return std::isnan(update) || (reduction == "max" ? update > held : update < held) ? update : held;
}

/// Averages each updated element with all its updates. An integer mean rounds down, and cannot overflow on the way.
template <Wide T>
void scatter_means(const kit::Call& call, const Picks& picks) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, long double>;
  const Reader<T> data(call.input(0));
  const Reader<T> updates(call.input(2));
  std::map<std::int64_t, Integers> picks_by_start;
  for (std::int64_t pick = 0; pick < std::ssize(picks.starts); ++pick) {
    picks_by_start[picks.starts[pick]].push_back(pick);
  }
  for (const auto& [start, members] : picks_by_start) {
    const Sum count = members.size() + 1;
    for (std::int64_t step = 0; step < picks.run; ++step) {
      Sum sum = data[start + step];
      for (const std::int64_t pick : members) {
        sum += updates[(pick * picks.run) + step];
      }
      const Sum dividend = std::is_integral_v<T> && sum < 0 ? sum - (count - 1) : sum;
      write_one(call.output(), start + step, static_cast<T>(dividend / count));
    }
  }
}

void scatter(const kit::Call& call, const Picks& picks) {
  const kit::Tensor output = call.output();
  const kit::Tensor updates = call.input(2);
  const std::string_view reduction = call.node().text("reduction");
  const Target target(output);
  if (output.data() != call.input(0).data()) {
    target.copy_all(call.input(0));
  }
  const auto reduce_all = [&]<Wide T>(T /*type*/) {
    for (std::int64_t update = 0; update < updates.count(); ++update) {
      const std::int64_t position = picks.starts[update / picks.run] + (update % picks.run);
      write_one(output, position, reduce(reduction, read_one<T>(output, position), read_one<T>(updates, update)));
    }
  };
  if (reduction == "add" || reduction == "mul") {
    with_wrapping_type(output.dtype(), reduce_all);
  } else if (reduction == "mean") {
    with_wide_type(output.dtype(), [&]<Wide T>(T /*type*/) { scatter_means<T>(call, picks); });
  } else if (reduction != "none") {
    with_wide_type(output.dtype(), reduce_all);
  } else {
    for (std::int64_t pick = 0; pick < std::ssize(picks.starts); ++pick) {
      target.copy(picks.starts[pick], updates, pick * picks.run, picks.run);
    }
  }
}

kit::Refusal can_reduce(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  const bool is_complex = dtype == DType::complex64 || dtype == DType::complex128;
  return is_complex && node.text("reduction") != "none" ? "complex numbers are scattered only with no reduction" : "";
}

void tensor_scatter(const kit::Call& call) {
  const std::int64_t axis = call.node().integer("axis");
  const AxisSplit cache(call.output().shape(), axis);
  const std::int64_t length = call.input(1).size(axis);
  const std::int64_t per_batch = cache.outer / call.output().size(0);
  const bool is_circular = call.node().text("mode") == "circular";
  const Target target(call.output());
  target.copy_all(call.input(0));
  for (std::int64_t outer = 0; outer < cache.outer; ++outer) {
    const std::int64_t start = call.input(2) ? read_one<std::int64_t>(call.input(2), outer / per_batch) : 0;
    if (!is_circular && (start < 0 || start > cache.size - length)) {
      kit::invalid("write index ", start, " is out of range for an update of ", length, " in size ", cache.size);
    }
    for (std::int64_t step = 0; step < length; ++step) {
      const std::int64_t slot = ((start % cache.size) + cache.size + step) % cache.size;
      target.copy(((outer * cache.size) + slot) * cache.inner, call.input(1), ((outer * length) + step) * cache.inner,
                  cache.inner);
    }
  }
}

void gather_slices(const kit::Call& call) { gather(call, pick_slices(call)); }
void gather_elements(const kit::Call& call) { gather(call, pick_elements(call)); }
void gather_nd(const kit::Call& call) { gather(call, pick_by_tuples(call, call.node().integer("batch_dims"))); }
void scatter_elements(const kit::Call& call) { scatter(call, pick_elements(call)); }
void scatter_nd(const kit::Call& call) { scatter(call, pick_by_tuples(call, 0)); }

/// In place, a scatter costs no more than its updates.
kit::KernelSteps scattering(void (*run)(const kit::Call&)) {
  const auto prepare = [run](const kit::Preparation& node) {
    // Target clears the last byte of packed elements.
    if (bits_of(node.output().dtype()) >= 8) {
      node.allow_in_place(0, 0);
    }
    return kit::prepared(run);
  };
  return {.supports = can_reduce, .prepare = prepare};
}

}  // namespace

void add_indexing_kernels(kit::Registry& registry) {
  registry.kernel("Gather", gather_slices);
  registry.kernel("GatherElements", gather_elements);
  registry.kernel({"", "GatherND", 2}, gather_nd);
  registry.kernel({"", "ScatterElements", 2}, scattering(scatter_elements));
  registry.kernel({"", "ScatterND", 2}, scattering(scatter_nd));
  registry.kernel("TensorScatter", tensor_scatter);
}

}  // namespace tenon::reference
