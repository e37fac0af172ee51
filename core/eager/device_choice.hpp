// Settles the runtime and the device of a call from its arrays.
#pragma once

#include <memory>
#include <span>

#include "core/eager/outputs.hpp"
#include "core/ops/signature.hpp"

namespace tenon {

struct Arguments {
  std::span<const Array> inputs;
  std::span<const Output> outputs;
  const Device* requested = nullptr;
};

/// That of the first array, or else of the request; null if there is neither.
const std::shared_ptr<Session>* session_among(const Arguments& arguments);

/// From the inputs, else a given output, else the request, else the default. Inputs that only the rule reads, such as
/// a shape, may be anywhere, and count after the request. Throws an Error that names an argument that disagrees.
/// A Program has no signature.
Place choose_place(Callee callee, const Signature* signature, const Arguments& arguments, const Session& session);

}  // namespace tenon
