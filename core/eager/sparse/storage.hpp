// What the rest of the eager runtime asks of sparse storage. None of it is recorded or deferred, and no array that it
// is given may be deferred.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/eager/call.hpp"

namespace tenon {

/// What a runtime remembers of its sparse calls.
class SparseState;
std::shared_ptr<SparseState> make_sparse_state();
SparseState& sparse_state(Session& session);

/// Logs it, unless the runtime has before.
void warn_once(Session& session, const std::string& warning);

/// Serves a call of which some input or given output is not dense, by one or more of `call_dense`.
void call_sparse(const Call& call);

/// The storage that `call_sparse` would give to each new output. Here alone, the arrays may be deferred.
std::vector<StorageKind> infer_storage(const Call& call);

/// The array itself if it is dense, else a dense copy on its device, which is queued.
Array densify(const Array& array);
/// The array itself if it has that storage, else a conversion, which is queued.
Array converted(const Array& array, StorageKind storage);
/// An untracked copy of an array of any storage, which later writes to either leave apart.
Array frozen_copy(const Array& array);
/// A copy of a sparse array on another device, which is queued.
Array sparse_to(const Array& array, const Device& device);
/// `assign`, where one or both are not dense. It checks the type and the shape.
void assign_sparse(const Array& target, const Array& source);

/// It never waits, and never changes.
const std::vector<std::int64_t>& sparse_shape(const ArrayState& state);
/// The dense arrays that a sparse one consists of now. Nothing may write to them.
std::vector<Array> sparse_parts(const ArrayState& state);

}  // namespace tenon
