// A quick look at a whole model, before anything is built from it.
#pragma once

#include <cstddef>

#include "core/onnx/message.hpp"
#include "core/onnx/resolver.hpp"

namespace tenon::onnx {

/// Refuses unknown operators, all in one message; functions that call themselves; and a model that
/// would pass a limit once it is inlined. It visits each function once.
void survey(const onnx_GraphProto* graph, const Resolver& resolver);

/// These throw an Error that names the limit.
void check_nesting(std::size_t depth);
void check_node_count(std::size_t count);

}  // namespace tenon::onnx
