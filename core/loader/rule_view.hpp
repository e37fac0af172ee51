// The host's side of tenon_rule: a plugin's shape rule works on handles to the host's own sizes.
#pragma once

#include "core/ops/definition.hpp"
#include "tenon/abi/definition.h"

namespace tenon {

/// Whether an output may have this element type: the one that the node shows, or if it shows none, any
/// that the signature lists.
bool allows_output(const Signature& signature, const tenon_node& node, std::size_t output, DType dtype);

/// Runs `table.infer` on a node whose ranks and `!` values are known. Throws what the rule reports, what
/// it requires in vain, or an Error that names the plugin if the rule returns nonsense.
void run_plugin_rule(const tenon_definition& table, const Definition& definition, const tenon_node& node, Rule& rule);

}  // namespace tenon
