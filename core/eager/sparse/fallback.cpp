#include "core/eager/sparse/fallback.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/eager/sparse/parts.hpp"

namespace tenon {
namespace {

/// The dense copies of a call's sparse arrays. An array that it names twice has one.
class DenseCopies {
 public:
  Array of(const Array& array, bool is_read, bool is_written) {
    if (!array || array.storage() == StorageKind::dense) {
      return array;
    }
    auto copy = std::ranges::find_if(copies_, [&](const Copy& known) { return known.sparse.is(array); });
    if (copy == copies_.end()) {
      copies_.push_back({array, is_read ? densify(array) : dense_zeros(array.dtype(), array.shape(), array.device())});
      copy = copies_.end() - 1;
    }
    copy->is_written = copy->is_written || is_written;
    return copy->dense;
  }

  void convert_back() const {
    for (const Copy& copy : copies_) {
      if (copy.is_written) {
        assign_sparse(copy.sparse, copy.dense);
      }
    }
  }

 private:
  struct Copy {
    Array sparse;
    Array dense;
    bool is_written = false;
  };

  std::vector<Copy> copies_;
};

}  // namespace

void call_through_dense(const Call& call) {
  DenseCopies copies;
  std::vector<Array> inputs;
  for (const Array& input : call.inputs) {
    const Operand* operand = call.definition.signature.input(inputs.size());
    inputs.push_back(copies.of(input, true, operand != nullptr && operand->is_mutated));
  }
  std::vector<Output> outputs;
  for (const auto& [array, mode] : call.outputs) {
    outputs.push_back({mode == Write::skip ? Array() : copies.of(array, mode == Write::accumulate, true), mode});
  }

  Call dense = call;
  dense.inputs = inputs;
  dense.outputs = outputs;
  call_dense(dense);

  copies.convert_back();
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (!call.outputs[position].array) {
      call.outputs[position].array = std::move(outputs[position].array);
    }
  }
}

std::string fallback_warning(const Call& call) {
  std::vector<std::string_view> inputs;
  for (const Array& input : call.inputs) {
    if (input) {
      inputs.push_back(format_as(input.storage()));
    }
  }
  std::vector<std::string_view> outputs;
  for (const Output& output : call.outputs) {
    if (output.mode != Write::skip) {
      outputs.push_back(format_as(output.array ? output.array.storage() : StorageKind::dense));
    }
  }
  return fmt::format(
      "{} has no sparse kernel on {} for ({}) -> ({}), so it runs on dense copies, which can take far more memory",
      call.definition.name, ArrayAccess::device(call.session, call.place).name(), fmt::join(inputs, ", "),
      fmt::join(outputs, ", "));
}

}  // namespace tenon
