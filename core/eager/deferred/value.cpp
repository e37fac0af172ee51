#include "core/eager/deferred/value.hpp"

#include "core/eager/copies.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "tenon/trace.hpp"

namespace tenon {
namespace {

std::optional<Integers> numbers_of(const ValueType& type) {
  return type.is_tensor() && type.shape ? constants_of(*type.shape) : std::nullopt;
}

/// Another handle on the elements that a deferred array had before, which counts as not deferred.
Array earlier_self(const ArrayState& state) {
  auto twin = std::make_shared<ArrayState>();
  twin->session = state.session;
  twin->place = state.place;
  twin->dtype = state.dtype;
  twin->storage = state.storage;
  twin->cell = state.cell;
  twin->sparse = state.sparse;
  return ArrayAccess::wrap(std::move(twin));
}

/// Queues the writes that were deferred for an array that already had elements, whose memory a tensor may share.
void write_back(const ArrayState& state, const Array& result) {
  if (const CellPtr& cell = ArrayAccess::state(result).cell; cell && state.cell) {
    if (cell->place != nullptr) {
      // Only a wait tells which of the writes were good.
      const CallStampScope unstoppable(CallStamp{});
      state.session->visit(*cell, Access::read, [&] { DeviceLane::await(*cell); });
    }
    queue_last_good_copy(*state.session, cell, state.cell);
  }
  assign(earlier_self(state), result);
}

struct HeldTensor final : ConstantSource {
  explicit HeldTensor(Tensor held) : tensor(std::move(held)) {}
  Tensor tensor;
};

}  // namespace

Deferred::Deferred(bool is_on) : previous_(std::exchange(thread_modes().is_deferring, is_on)) {}

Deferred::~Deferred() { thread_modes().is_deferring = previous_; }

bool is_deferred(const Array& array) {
  const std::optional<Provenance> provenance = provenance_of(array);
  return provenance && (provenance->is_traced() || !provenance->source.work->is_queued());
}

Array deferred_array(Provenance provenance, StorageKind storage, const Device& device) {
  refuse_maps(provenance.type);
  auto state = std::make_shared<ArrayState>();
  state->session = ArrayAccess::session(device);
  state->place = ArrayAccess::place(device);
  state->dtype = provenance.type.dtype;
  state->storage = storage;
  state->deferred = std::make_shared<DeferredValue>();
  state->deferred->provenance = std::move(provenance);
  state->is_deferred = true;
  return ArrayAccess::wrap(std::move(state));
}

void overwrite(const Array& target, const Array& source) {
  Provenance provenance = provenance_of(source).value();
  ArrayState& state = ArrayAccess::state(target);
  if (!state.deferred) {
    state.deferred = std::make_shared<DeferredValue>();
  }
  const std::scoped_lock changing(state.deferred->changing);
  const BriefLock lock(state.deferred.get());
  std::swap(state.deferred->provenance, provenance);
  state.is_deferred = true;
}

std::optional<Provenance> provenance_of(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  if (!state.is_deferred) {
    return std::nullopt;
  }
  const BriefLock lock(state.deferred.get());
  return state.is_deferred ? std::optional(state.deferred->provenance) : std::nullopt;
}

ValueType known_type(const Array& array) {
  if (std::optional<Provenance> provenance = provenance_of(array)) {
    return std::move(provenance->type);
  }
  if (const CellPtr& cell = ArrayAccess::state(array).cell; cell && !cell->type->is_tensor()) {
    return {.dtype = array.dtype(), .is_sequence = cell->type->is_sequence, .is_optional = cell->type->is_optional};
  }
  if (ConstantPtr elements = known_elements(array)) {
    return ValueType::of(std::move(elements));
  }
  return ValueType::tensor(array.dtype(), Shape(array.shape().begin(), array.shape().end()));
}

DeferredSource capture(const Array& array) {
  if (!array) {
    return {};
  }
  if (std::optional<Provenance> provenance = provenance_of(array)) {
    if (provenance->is_traced()) {
      refuse_traced(provenance->type);
    }
    return std::move(provenance->source);
  }
  const PlainCalls plain;
  return {.copy = snapshot_over(array, array)};
}

void refuse_traced(const ValueType& type) {
  invalid("this {} belongs to a trace, so it has no elements and no use outside it; run the trace's Program instead",
          type.to_string());
}

void materialise(const Array& array) {
  ArrayState& state = ArrayAccess::state(array);
  if (!state.is_deferred) {
    return;
  }
  const std::scoped_lock changing(state.deferred->changing);
  if (!state.is_deferred) {
    return;
  }
  Provenance& provenance = state.deferred->provenance;
  if (provenance.is_traced()) {
    refuse_traced(provenance.type);
  }
  const PlainCalls plain;
  const auto finish = [&](const Array& own) {
    DeferredSource spent;
    const BriefLock lock(state.deferred.get());
    if (own) {
      state.cell = ArrayAccess::state(own).cell;
      state.sparse = ArrayAccess::state(own).sparse;
    }
    std::swap(provenance.source, spent);
    state.is_deferred = false;
  };
  const auto settle = [&](const DeferredSource& source) {
    const Array result = source.work ? DeferredWork::result(source.work, source.result) : source.copy;
    if (!state.cell && !state.sparse) {
      finish(snapshot_over(result, result));
    } else {
      write_back(state, result);
      finish({});
    }
  };
  try {
    settle(provenance.source);
  } catch (const Error&) {
    // A cancelled write can be tried again. One that has failed would fail for ever, so the array gives it up, along
    // with those after it.
    if (!is_cancelled(thread_watch().get())) {
      const DeferredSource good = DeferredWork::before_pending_writes(provenance.source);
      if (good.work != provenance.source.work && (!good.work || good.work->is_queued())) {
        settle(good);
      } else if (state.cell || state.sparse) {
        finish({});
      }
    }
    throw;
  }
}

ConstantPtr elements_of(const Array& array) {
  const ValueType type = known_type(array);
  if (type.constant) {
    return type.constant;
  }
  const std::optional<Integers> contents = type.contents ? constants_of(*type.contents) : std::nullopt;
  if (contents) {
    return Constant::from_integers(type.dtype, numbers_of(type).value(), *contents);
  }
  const PlainCalls plain;
  const auto held = std::make_shared<HeldTensor>(array.read());
  return std::make_shared<Constant>(held->tensor.dtype(), held->tensor.shape(),
                                    static_cast<const std::byte*>(held->tensor.data()), held);
}

const std::vector<std::int64_t>& deferred_shape(const Array& array) {
  DeferredValue& value = *ArrayAccess::state(array).deferred;
  {
    const BriefLock lock(&value);
    if (!value.shape) {
      value.shape = numbers_of(value.provenance.type);
    }
    if (value.shape) {
      return *value.shape;
    }
    if (value.provenance.is_traced()) {
      invalid("the shape of this traced {} is not all numbers; the Shape operator gives its sizes as an array",
              value.provenance.type.to_string());
    }
  }
  materialise(array);
  return array.shape();
}

ValueType deferred_type(const Array& array) { return known_type(array); }

bool deferred_is_sequence(const Array& array) {
  const std::optional<Provenance> provenance = provenance_of(array);
  return provenance ? provenance->type.is_sequence : array.is_sequence();
}

std::string deferred_type_name(const Array& array) {
  std::optional<Provenance> provenance = provenance_of(array);
  if (!provenance) {
    return array.type_name();
  }
  std::optional<Shape>& shape = provenance->type.shape;
  for (Dim& size : shape && !provenance->is_traced() ? std::span(*shape) : std::span<Dim>()) {
    size = size.is_constant() ? size : Dim(Symbol{0, "?"});
  }
  return provenance->type.to_string();
}

}  // namespace tenon
