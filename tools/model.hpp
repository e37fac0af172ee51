// The two ways in which commands open a model: inferred with no backend, or compiled.
#pragma once

#include <filesystem>

#include "core/infer/static_inferer.hpp"
#include "core/loader/host.hpp"
#include "core/loader/plugins.hpp"
#include "tenon/program.hpp"

namespace tenon::tools {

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

/// Shows a progress bar while it loads, and whenever the program prepares a plan.
Program load_program(const std::filesystem::path& file, const Config& config);

}  // namespace tenon::tools
