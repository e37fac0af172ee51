#include "core/eager/outputs.hpp"

#include <algorithm>

#include "core/eager/call.hpp"
#include "core/eager/copies.hpp"
#include "core/eager/packed_weights.hpp"
#include "core/eager/sparse/storage.hpp"

namespace tenon {
namespace {

void require_type(Callee callee, std::size_t position, const Array& given, DType dtype, const Integers* shape) {
  if (given.is_sequence() || given.dtype() != dtype || (shape != nullptr && given.shape() != *shape)) {
    invalid("{}{}: output {} is {}, but the array given for it is {}", callee.kind, callee.name, position,
            shape != nullptr ? tensor_type_name(dtype, *shape) : std::string(name_of(dtype)), given.type_name());
  }
}

bool is_indirect(const Output& output, const ArrayTypePtr& type) {
  return is_given(output) && (output.mode == Write::accumulate || !type->shape ||
                              ArrayAccess::state(output.array).storage != StorageKind::dense);
}

void add_into(const Array& target, const Array& addend) {
  const ArrayState& state = ArrayAccess::state(target);
  const std::array inputs{target, addend};
  Output sum{target, Write::in_place};
  const Call call{state.session, state.place, *operators_of(*state.session).find("", "Add"), {}, inputs, {&sum, 1}};
  if (state.storage == StorageKind::dense) {
    call_dense(call);
  } else {
    call_sparse(call);
  }
}

}  // namespace

void check_modes(Callee callee, std::span<const Array> inputs, std::span<const Output> outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Output& output = outputs[position];
    const auto is_it = [&](const Array& other) { return other.is(output.array); };
    const char* fault = nullptr;
    if (!output.array && (output.mode == Write::in_place || output.mode == Write::accumulate)) {
      fault = "has no array, which its mode needs";
    } else if (output.mode == Write::in_place && std::ranges::none_of(inputs, is_it)) {
      fault = "is to be written in place, but its array is none of the inputs";
    } else if (is_given(output) && std::ranges::any_of(outputs.first(position), [&](const Output& earlier) {
                 return is_given(earlier) && is_it(earlier.array);
               })) {
      fault = "has the same array as an earlier one";
    }
    if (fault != nullptr) {
      invalid("{}{}: output {} {}", callee.kind, callee.name, position, fault);
    }
  }
}

void require_writable(const Array& array) {
  if (const std::shared_ptr<Tracking>& tracking = ArrayAccess::state(array).tracking;
      tracking && tracking->is_on_tape()) {
    invalid("the {} array cannot be written to: it has been recorded, and the tape still needs it", array.type_name());
  }
}

bool check_given(Callee callee, std::span<const Output> outputs, std::span<const ArrayTypePtr> types) {
  bool has_indirect = false;
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (!is_given(outputs[position])) {
      continue;
    }
    const ArrayType& type = *types[position];
    const ArrayState& given = ArrayAccess::state(outputs[position].array);
    if (!type.is_tensor() || (given.storage == StorageKind::dense && !given.cell->type->is_tensor())) {
      unsupported("{}{}: output {} is given an array, but only a tensor can be written into another", callee.kind,
                  callee.name, position);
    }
    require_type(callee, position, outputs[position].array, type.dtype, type.shape ? &*type.shape : nullptr);
    has_indirect = has_indirect || is_indirect(outputs[position], types[position]);
  }
  return has_indirect;
}

void write_indirectly(Callee callee, std::span<Output> outputs, std::span<const ArrayTypePtr> types,
                      const std::function<void(std::span<Output>)>& call) {
  std::vector<Output> direct;
  direct.reserve(outputs.size());
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    direct.push_back(is_indirect(outputs[position], types[position]) ? Output() : outputs[position]);
  }
  call(direct);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (const Array& result = direct[position].array; is_given(outputs[position])) {
      require_type(callee, position, outputs[position].array, result.dtype(), &result.shape());
    }
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    Output& output = outputs[position];
    const Array& result = direct[position].array;
    if (!is_indirect(output, types[position])) {
      output.array = result;
    } else if (output.mode == Write::accumulate) {
      add_into(output.array, result);
    } else if (const ArrayState& state = ArrayAccess::state(output.array); state.storage != StorageKind::dense) {
      assign_sparse(output.array, result);
    } else {
      queue_copy(*state.session, ArrayAccess::state(result).cell, cell_for(output, nullptr, nullptr));
    }
  }
}

CellPtr cell_for(const Output& output, const ArrayTypePtr& type, Place place) {
  if (!is_given(output)) {
    return output.mode != Write::skip ? std::make_shared<Cell>(type, place) : nullptr;
  }
  const CellPtr& cell = ArrayAccess::state(output.array).cell;
  cell->is_written = true;
  drop_packed_calls(*cell);
  return cell;
}

Array array_around(CellPtr cell, const std::shared_ptr<Session>& session) {
  auto state = std::make_shared_for_overwrite<ArrayState>();
  state->session = session;
  state->place = cell->place;
  state->dtype = cell->type->dtype;
  state->cell = std::move(cell);
  return ArrayAccess::wrap(std::move(state));
}

void fill_in(std::span<Output> outputs, std::span<CellPtr> cells, const std::shared_ptr<Session>& session) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (Output& output = outputs[position]; !output.array && output.mode != Write::skip) {
      output.array = array_around(std::move(cells[position]), session);
    }
  }
}

}  // namespace tenon
