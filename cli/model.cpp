#include "cli/model.hpp"

#include <memory>
#include <optional>

#include "cli/terminal.hpp"
#include "core/execute/handles.hpp"

namespace tenon::cli {

Program load_program(const std::filesystem::path& file, const Config& config) {
  Runtime runtime(config);
  // Each piece of work gets a bar of its own, so that a short one never shows.
  const auto bar = std::make_shared<std::optional<ProgressBar>>();
  RuntimeAccess::platform(runtime).progress = [bar](double fraction) {
    if (fraction >= 1) {
      bar->reset();
    } else {
      (*bar ? **bar : bar->emplace("Preparing")).update(fraction);
    }
  };
  return runtime.load(file);
}

}  // namespace tenon::cli
