// What inference found, as `tenon shapes` and the Python package report it.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "core/infer/static_inferer.hpp"
#include "core/loader/plugins.hpp"
#include "core/report/json.hpp"

namespace tenon {

/// Loads the config's operator plugins, and no backend. Errors name the file.
class InferredModel {
 public:
  InferredModel(const std::filesystem::path& file, Config config);

  const TypedGraph& typed() const { return typed_; }

 private:
  Config config_;
  Host host_;
  Plugins plugins_;
  TypedGraph typed_;
};

/// The names that stand for labels which are no identifiers.
std::vector<const InputSymbol*> aliases(const TypedGraph& typed);

/// What the expressions rest on. A feed that breaks one of these still runs, but may have other sizes.
std::set<std::string> assumptions(const TypedGraph& typed);

Json as_json(const TypedGraph& typed);

}  // namespace tenon
