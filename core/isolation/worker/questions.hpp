// The worker's answers to what the app asks while it loads a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/execute/platform.hpp"
#include "core/isolation/protocol.hpp"

namespace tenon::worker {

/// The platform's first backend is the isolated one.
inline const Backend& isolated_backend(const Platform& platform) { return platform.plugins.backends().front(); }

protocol::Abilities abilities_of(const Platform& platform);

// Each of these graphs has one node.
protocol::Inferred infer_node(const Graph& graph);
protocol::Decomposed decompose_node(const Platform& platform, Graph graph);
std::optional<std::string> refusal_of_node(const Platform& platform, const Graph& graph);

/// The nodes that the backend would take, by their positions, in sets that its kernels and fusions join.
std::vector<std::vector<std::size_t>> survey(const Platform& platform, Graph graph);

}  // namespace tenon::worker
