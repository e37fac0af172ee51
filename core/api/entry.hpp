// What the public functions do as a call enters the core.
#pragma once

#include <new>
#include <stdexcept>
#include <vector>

#include "core/execute/model.hpp"

namespace tenon {

/// Keeps the promise that every fault is an Error.
template <typename Body>
auto with_errors_only(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    failed("out of memory");
  } catch (const std::length_error&) {
    failed("out of memory");
  }
}

inline std::vector<Value> inputs_by_position(const Model& model, const Values& inputs) {
  std::vector<Value> by_position(model.inputs().size());
  for (const auto& [name, value] : inputs) {
    by_position[model.input_position(name)] = value;
  }
  return by_position;
}

}  // namespace tenon
