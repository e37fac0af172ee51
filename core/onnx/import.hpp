// Reads an ONNX file into a graph.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/graph/graph.hpp"
#include "core/onnx/model_files.hpp"
#include "core/ops/registry.hpp"
#include "tenon/config.hpp"
#include "tenon/load_options.hpp"

namespace tenon {

/// The graph is sorted but not typed, and its nodes are as the file wrote them, each with its opset.
/// Initializers and Constant nodes become constant values, whose large payloads stay in the bytes of `files`.
/// The model's functions are inlined, but for those that `registry` defines. What a subgraph reads from
/// outside becomes a captured input. A model with unknown operators is refused with all of them.
/// Messages do not name the model's file, which the caller adds.
Graph import_onnx(const std::filesystem::path& file, const OpRegistry& registry, const Limits& limits,
                  ModelFiles& files, const LoadOptions& options = {});

/// The same for a model in memory, which is copied.
Graph import_onnx_bytes(std::string_view bytes, const OpRegistry& registry, const Limits& limits = {},
                        const LoadOptions& options = {}, FileAccess access = FileAccess::snapshot);

}  // namespace tenon
