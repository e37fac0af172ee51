// What the dispatcher hands over while a thread defers or traces, and how it gets deferred arrays computed.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/eager/call.hpp"

namespace tenon {

/// These four take the place of the work while `thread_modes().is_deferring`. They check and infer, fill in the
/// outputs that are missing, and leave every array that they write with `is_deferred` set.
void defer_call(const Call& call);
/// `device` is that of the inputs and the given outputs.
void defer_run(const Program& program, std::span<const Array> inputs, std::span<Output> outputs, const Device& device);
Array defer_copy(const Array& source, const Device& device);
void defer_assign(const Array& target, const Array& source);

/// The same for `to_storage`. In a trace every array is dense.
Array defer_conversion(const Array& source, StorageKind storage);
/// Outside a trace, any other work. Its result has the element type and the device of the first input.
Array defer_work(Inputs inputs, const Integers& shape, StorageKind storage, std::function<Array(Inputs)> compute);

/// Whether this thread's calls go to a trace.
bool is_tracing();

/// Queues what a deferred array follows from, fills in its `cell` or `sparse`, and clears `is_deferred`. It does not
/// wait for the kernels, and does nothing to an array that is not deferred. Throws for an array of a trace.
void materialise(const Array& array);

/// The elements of a tensor of any kind. It computes and waits if they are not known.
ConstantPtr elements_of(const Array& array);

/// These are for an array whose `is_deferred` is set, or was a moment ago. A shape that depends on data is computed.
const std::vector<std::int64_t>& deferred_shape(const Array& array);
std::string deferred_type_name(const Array& array);
bool deferred_is_sequence(const Array& array);
/// What is known about it: in a trace, sizes may be symbols.
ValueType deferred_type(const Array& array);

}  // namespace tenon
