// Copies between arrays, in one place or across devices, as ordered tasks.
#pragma once

#include "core/eager/cell.hpp"
#include "tenon/array.hpp"

namespace tenon {

using detail::Session;

/// Gives `target` the elements of `source`, which has the same type and count. In one place they share memory.
void queue_copy(Session& session, const CellPtr& source, const CellPtr& target);

/// Gives `target`, in the same place, the last good elements of `source`, even if a later write to that has failed. No
/// cancellation stops it once it is queued, so a following write that fails finds these elements to go back to.
void queue_last_good_copy(Session& session, const CellPtr& source, const CellPtr& target);

/// Throws unless an array of this type can live in the place.
void require_placeable(const ArrayType& type, Place place);

/// Waits for the cell's device work, and throws its failure. For a task that reads the cell and is in no lane.
void await_device(Session& session, const CellPtr& cell);
/// A dense copy in host memory, for a task that reads the cell and is in no lane.
Value downloaded(Session& session, const CellPtr& cell);
/// Queues a copy of a host tensor that nobody will write to. For work in that lane.
Tensor uploaded(const Tensor& tensor, DeviceLane& lane, Workspace& workspace);

}  // namespace tenon
