// What the dispatcher hands over while a thread defers or traces, and how it gets deferred arrays computed.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/eager/call.hpp"

namespace tenon {

/// These four take the place of the work while `thread_modes().is_deferring`. They check and infer, fill in the
/// outputs that are missing, and leave every array that they write with `deferred` set and no elements.
void defer_call(const Call& call);
/// `device` is that of the inputs and the given outputs.
void defer_run(const Program& program, std::span<const Array> inputs, std::span<Output> outputs, const Device& device);
Array defer_copy(const Array& source, const Device& device);
void defer_assign(const Array& target, const Array& source);

/// Queues what a deferred array follows from, fills in its `cell` or `sparse` and its `storage`, and clears
/// `deferred`. It does not wait for the kernels. Throws for an array of a trace.
void materialise(const Array& array);

/// These three are for an array whose `deferred` is set. A shape that depends on data is computed.
const std::vector<std::int64_t>& deferred_shape(const Array& array);
std::string deferred_type_name(const Array& array);
bool deferred_is_sequence(const Array& array);
/// What is known about it: in a trace, sizes may be symbols.
ValueType deferred_type(const Array& array);

}  // namespace tenon
