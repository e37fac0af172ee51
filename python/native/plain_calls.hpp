// Reads the Python objects that need no conversion. For anything else these give nothing, and set no exception.
#pragma once

#include <span>

#include "python/native/bridge.hpp"

namespace tenon::python {

/// Of a list or a tuple.
std::span<PyObject* const> items_of(PyObject* sequence);

std::optional<std::int64_t> plain_integer(PyObject* object);
/// A float, or an int that a double holds exactly.
std::optional<double> plain_number(PyObject* object);
/// One or more ints, given apart or as a list or a tuple.
std::optional<Shape> plain_integers(std::span<PyObject* const> items);
std::optional<Shape> plain_integers(PyObject* object);

void bind_plain_calls(nb::module_& module);

}  // namespace tenon::python
