// The outputs of a call: checking those that are given, making the others, and the write modes that no kernel has.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/eager/array_state.hpp"
#include "core/eager/cell.hpp"

namespace tenon {

/// A call as its errors name it: "operator " and "Add", or "" and "the Program".
struct Callee {
  std::string_view kind;
  std::string_view name;
};

inline bool is_given(const Output& output) { return output.array && output.mode != Write::skip; }

/// Throws if a mode lacks the array that it needs, or two outputs are one array. It needs no types.
void check_modes(Callee callee, std::span<const Array> inputs, std::span<const Output> outputs);
/// Throws if a tape needs the array as it is.
void require_writable(const Array& array);
/// The same for `assign` and Programs, which also ask the thread's recorder.
void admit_write(std::span<const Array> inputs, const Array& target);

/// Its state, once what it follows from has been queued if it is deferred.
ArrayState& materialised(const Array& array);

/// Throws if a given output does not have its result's type. Returns whether `write_indirectly` has to serve the call.
bool check_given(Callee callee, std::span<const Output> outputs, std::span<const ArrayTypePtr> types);
/// Has `call` make new arrays in place of the given ones that it cannot write, and then copies or adds them.
void write_indirectly(Callee callee, std::span<Output> outputs, std::span<const ArrayTypePtr> types,
                      const std::function<void(std::span<Output>)>& call);

/// The cell of a given output, or a new one; null for an output that is skipped.
CellPtr cell_for(const Output& output, const ArrayTypePtr& type, Place place);
Array array_around(CellPtr cell, const std::shared_ptr<Session>& session);
/// Makes arrays of the cells of the outputs that were not given.
void fill_in(std::span<Output> outputs, std::span<CellPtr> cells, const std::shared_ptr<Session>& session);

}  // namespace tenon
