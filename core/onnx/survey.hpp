// A quick look at a whole model, before anything is built from it.
#pragma once

#include "core/onnx/message.hpp"
#include "core/onnx/resolver.hpp"
#include "tenon/config.hpp"

namespace tenon::onnx {

/// Refuses unknown operators, all in one message; functions that call themselves; and a model that
/// would pass a limit once it is inlined. It visits each function once.
void survey(const onnx_GraphProto* graph, const Resolver& resolver, const Limits& limits);

}  // namespace tenon::onnx
