// Concat and TensorScatter, which append in place to a KV cache that a Context keeps on the device.
#include <algorithm>

#include "backend.hpp"
#include "tenon/kit/append.hpp"

namespace foo {
namespace {

/// The first instruction copies the past, so a run that is in place starts at the second.
std::unique_ptr<kit::Prepared> prepare_concat(const kit::Preparation& preparation) {
  const kit::Append append(preparation, 0, 0, preparation.integer("axis"));
  Assembler assembler(preparation, false);
  assembler.set_strides(preparation.input(0), append.past().strides);
  assembler.set_strides(preparation.output(), append.present().strides);
  assembler.add(preparation);
  const auto whole = std::make_shared<const Routine>(assembler.finish());
  const auto rest =
      std::make_shared<const Routine>(Routine{{whole->instructions.begin() + 1, whole->instructions.end()}});
  return kit::prepared([=](const kit::Call& call) { launch(call, append.is_in_place(call) ? rest : whole); });
}

/// Some positions of one sample.
View window_in(View view, std::int64_t sample, std::int64_t axis, std::int64_t start, std::int64_t count) {
  view.shape[0] = 1;
  view.shape[axis] = count;
  view.byte_offset += (sample * view.strides[0] + start * view.strides[axis]) * std::int64_t{sizeof(float)};
  return view;
}

/// The write indices arrive in host memory, so the routine is put together for each run.
void scatter(const kit::Call& call, const kit::Append& cache) {
  const std::int64_t axis = call.node().integer("axis");
  const std::int64_t size = call.output().size(axis);
  const std::int64_t length = call.input(1).size(axis);
  const View update = view_of(call.input(1), 1);
  View past = view_of(call.input(0), 0);
  View present = view_of(call.output(), static_cast<std::int32_t>(call.input_count()));
  std::ranges::copy(cache.past().strides, past.strides.begin());
  std::ranges::copy(cache.present().strides, present.strides.begin());

  Routine routine;
  if (!cache.is_in_place(call)) {
    routine.instructions.push_back({.output = present, .inputs = {past}});
  }
  for (std::int64_t sample = 0; sample < call.output().size(0); ++sample) {
    const std::int64_t start = call.input(2) ? call.input(2).data<std::int64_t>()[sample] : 0;
    if (start < 0 || start > size - length) {
      kit::invalid("write index ", start, " is out of range for an update of ", length, " in size ", size);
    }
    cache.preserve(call, sample, start, length);
    routine.instructions.push_back({.output = window_in(present, sample, axis, start, length),
                                    .inputs = {window_in(update, sample, axis, 0, length)}});
  }
  launch(call, std::make_shared<const Routine>(std::move(routine)));
}

kit::Refusal refuse_scatter(kit::Node node) {
  const kit::Tensor cache = node.input(0);
  if (cache.dtype() != tenon::DType::float32 || cache.rank() == TENON_UNKNOWN || cache.rank() > highest_rank) {
    return kit::message("FOO needs float32, and a rank that is known at load and at most ", highest_rank);
  }
  return node.text("mode") == "linear" ? "" : "FOO does not wrap around";
}

std::unique_ptr<kit::Prepared> prepare_scatter(const kit::Preparation& preparation) {
  return kit::prepared([cache = kit::Append(preparation, 0, 0, preparation.integer("axis"))](const kit::Call& call) {
    scatter(call, cache);
  });
}

}  // namespace

void add_cache_kernels(kit::Registry& registry) {
  constexpr std::uint64_t write_indices = 1U << 2U;
  registry.kernel({"", "Concat", 1, "foo"}, {.supports = refusal_of, .prepare = prepare_concat});
  registry.kernel({"", "TensorScatter", 1, "foo"},
                  {.supports = refuse_scatter, .prepare = prepare_scatter, .host_inputs = write_indices});
}

}  // namespace foo
