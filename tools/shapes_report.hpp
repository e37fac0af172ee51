// What inference found, as `tenon shapes` and the Python package report it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/infer/static_inferer.hpp"
#include "tools/json.hpp"

namespace tenon::tools {

/// The names that stand for labels which are no identifiers.
std::vector<const InputSymbol*> aliases(const TypedGraph& typed);

/// What the expressions rest on. A feed that breaks one of these still runs, but may have other sizes.
std::set<std::string> assumptions(const TypedGraph& typed);

Json as_json(const TypedGraph& typed);

}  // namespace tenon::tools
