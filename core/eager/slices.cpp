#include "core/eager/slices.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

/// Copying less is as quick as sharing, and does not keep the whole alive.
constexpr std::size_t fewest_shared_bytes = std::size_t{8} << 10U;
/// What kernels are promised of their operands.
constexpr std::size_t operand_alignment = 64;
/// A larger part is copied here only in runs of at least this length.
constexpr std::size_t shortest_efficient_run = 256;

/// A view in bytes: contiguous runs, and the loops over them.
struct Runs {
  Runs(const kit::StridedView& view, std::size_t element_bytes)
      : first(view.offset * element_bytes), length(element_bytes) {
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      loops.push_back({view.shape[axis], {view.strides[axis] * static_cast<std::int64_t>(element_bytes)}});
    }
    loops.resize(kit::collapse_contiguous_dims(std::span(loops)));
    if (!loops.empty() && std::cmp_equal(loops.back().strides[0], element_bytes)) {
      length *= loops.back().size;
      loops.pop_back();
    }
  }

  /// Returns the end of what it wrote.
  std::byte* copy(const std::byte* from, std::byte* to, std::size_t depth = 0) const {
    if (depth == loops.size()) {
      std::memcpy(to, from, length);
      return to + length;
    }
    for (std::int64_t index = 0; index < loops[depth].size; ++index) {
      to = copy(from + (index * loops[depth].strides[0]), to, depth + 1);
    }
    return to;
  }

  std::size_t first;
  std::size_t length;
  std::vector<kit::StridedAxis<1>> loops;
};

bool shares_memory(const Cell& whole, const Runs& runs) {
  return whole.place == nullptr && !whole.is_shared && runs.loops.empty() && runs.length >= fewest_shared_bytes &&
         runs.first % operand_alignment == 0;
}

class SliceTask final : public EagerTask {
 public:
  SliceTask(Session& session, CellPtr whole, CellPtr part, Runs runs)
      : session_(session), whole_(std::move(whole)), part_(std::move(part)), runs_(std::move(runs)) {
    use(whole_, Access::read);
    use(part_, Access::write);
    bytes = part_->type->bytes();
  }

 private:
  void perform() override {
    if (whole_->place == nullptr && whole_->storage->layout == nullptr) {
      take_from(whole_->storage);
      return;
    }
    const LaneTask task{.label = "Slice", .reads = {&whole_, 1}, .writes = {&part_, 1}, .waits = is_synchronous()};
    session_.lane(whole_->place).run(task, [&](Workspace& workspace) {
      const Tensor dense = densified(whole_->value().tensor(), workspace);
      if (whole_->place == nullptr) {
        take_from(TensorAccess::storage(dense));
        return;
      }
      const Tensor part =
          TensorAccess::over(dense.dtype(), part_->shape(), workspace.allocate(whole_->place, runs_.length));
      copy_bytes(abi_view(dense), runs_.first, abi_view(part), 0, runs_.length, whole_->place, workspace);
      part_->store(part, workspace);
    });
  }

  void take_from(const std::shared_ptr<Storage>& dense) {
    auto* const first = static_cast<std::byte*>(dense->data) + runs_.first;
    std::shared_ptr<Storage> storage;
    if (shares_memory(*whole_, runs_)) {
      storage = std::make_shared<Storage>();
      storage->data = first;
      storage->capacity = runs_.length;
      storage->owner = dense;
      storage->is_constant = true;
    } else {
      storage = session_.host().allocate(nullptr, part_->type->bytes());
      runs_.copy(first, static_cast<std::byte*>(storage->data));
    }
    if (whole_->is_shared && part_->type->dtype == DType::boolean) {
      storage = TensorAccess::storage(canonical_bools(TensorAccess::over(DType::boolean, part_->shape(), storage)));
    }
    part_->storage = std::move(storage);
  }

  Session& session_;
  CellPtr whole_;
  CellPtr part_;
  Runs runs_;
};

bool is_observed_here() { return thread_watch() && !thread_watch()->observers.empty(); }

bool has_settled_shape(const ArrayState& state) {
  return !state.is_deferred && state.storage == StorageKind::dense && state.cell->type->shape;
}

/// Slice's starts, ends, axes and steps, with the last two filled in; nothing unless all are plainly right.
std::optional<std::array<Integers, 4>> slice_operands(std::span<const Array> inputs) {
  std::array<Integers, 4> lists;
  for (std::size_t index = 0; index < lists.size(); ++index) {
    if (index + 1 < inputs.size() && inputs[index + 1]) {
      const ConstantPtr elements = known_elements(inputs[index + 1]);
      if (!elements || elements->dtype() != DType::int64 || elements->shape().size() != 1) {
        return std::nullopt;
      }
      lists[index] = elements->integers();
    } else if (index < 2) {
      return std::nullopt;
    } else {
      for (std::int64_t entry = 0; entry < std::ssize(lists[0]); ++entry) {
        lists[index].push_back(index == 2 ? entry : 1);
      }
    }
    if (lists[index].size() != lists[0].size()) {
      return std::nullopt;
    }
  }
  return lists;
}

std::optional<kit::StridedView> slice_view(const Integers& shape, const std::array<Integers, 4>& operands) {
  const auto& [starts, ends, axes, steps] = operands;
  kit::StridedView view = kit::StridedView::contiguous(shape);
  std::vector<bool> is_cut(shape.size());
  for (std::size_t entry = 0; entry < axes.size(); ++entry) {
    const std::int64_t axis = axes[entry] < 0 ? axes[entry] + std::ssize(shape) : axes[entry];
    if (axis < 0 || axis >= std::ssize(shape) || is_cut[axis] || steps[entry] <= 0) {
      return std::nullopt;
    }
    is_cut[axis] = true;
    const auto clamped = [size = shape[axis]](std::int64_t bound) {
      return std::clamp<std::int64_t>(bound < 0 ? bound + size : bound, 0, size);
    };
    const std::int64_t start = clamped(starts[entry]);
    const std::int64_t span = clamped(ends[entry]) - start;
    view = view.sliced(axis, start, span > 0 ? 1 + ((span - 1) / steps[entry]) : 0, steps[entry]);
  }
  return view;
}

}  // namespace

bool may_slice_directly(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  const Modes& modes = thread_modes();
  return has_settled_shape(state) && !modes.is_deferring && (modes.recorder == nullptr || !state.tracking) &&
         !is_observed_here();
}

Array part_of(const Array& whole, const kit::StridedView& view) {
  const ArrayState& state = ArrayAccess::state(whole);
  if (state.dtype == DType::string || bits_of(state.dtype) % 8 != 0 || kit::product(view.shape) == 0) {
    return {};
  }
  Runs runs(view, byte_size(state.dtype, 1));
  auto part = std::make_shared<Cell>(ArrayType::of(state.dtype, view.shape), state.place);
  const bool is_small = part->type->bytes() <= most_light_bytes;
  if (state.place != nullptr ? !runs.loops.empty() : !is_small && runs.length < shortest_efficient_run) {
    return {};
  }
  const bool is_light = is_small || state.place != nullptr || shares_memory(*state.cell, runs);
  state.session->submit(std::make_unique<SliceTask>(*state.session, state.cell, part, std::move(runs)), state.place,
                        is_light);
  return array_around(std::move(part), state.session);
}

bool try_slice(const Call& call) {
  constexpr std::size_t most_inputs = 5;
  const bool is_plain_slice = call.definition.name == "Slice" && call.definition.domain.empty() && call.opset == 0 &&
                              call.attributes.begin() == call.attributes.end() && !call.state && !call.inputs.empty() &&
                              call.inputs.size() <= most_inputs && call.inputs.front() && call.outputs.size() == 1 &&
                              !call.outputs.front().array && call.outputs.front().mode == Write::overwrite;
  if (!is_plain_slice || !has_settled_shape(ArrayAccess::state(call.inputs.front())) || is_observed_here()) {
    return false;
  }
  const std::optional<std::array<Integers, 4>> operands = slice_operands(call.inputs);
  const std::optional<kit::StridedView> view =
      operands ? slice_view(call.inputs.front().shape(), *operands) : std::nullopt;
  call.outputs.front().array = view ? part_of(call.inputs.front(), *view) : Array();
  return static_cast<bool>(call.outputs.front().array);
}

}  // namespace tenon
