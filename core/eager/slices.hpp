// Takes a part of an array as the core takes a reshape: with no kernel, so that a new offset compiles nothing.
#pragma once

#include "core/eager/call.hpp"
#include "tenon/kit/views.hpp"

namespace tenon {

/// Whether this thread may take a part of the array with no call that a tape, a trace or a monitor would see.
bool may_slice_directly(const Array& array);

/// A new array with the elements of a view of a dense one. A large contiguous part shares memory with the whole until
/// either is written to. No array if a backend's kernel would do better, as for a large part with scattered elements.
Array part_of(const Array& whole, const kit::StridedView& view);

/// Serves a call of Slice in that way if it can. A call that is wrong is left to say why the long way.
bool try_slice(const Call& call);

}  // namespace tenon
