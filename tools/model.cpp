// Opens models.
#include "tools/model.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "core/execute/inspect.hpp"
#include "core/onnx/import.hpp"
#include "shape_inference/fail.hpp"
#include "tools/terminal.hpp"

namespace tenon::tools {

InferredModel::InferredModel(const std::filesystem::path& file, Config config)
    : config_(std::move(config)), host_(1, config_.log_level), plugins_(host_, config_) {
  plugins_.load_configured();
  try {
    ModelFiles files{config_.map_model_files ? FileAccess::map : FileAccess::snapshot};
    typed_ = infer(import_onnx(file, plugins_.operators(), config_.limits, files), plugins_.operators(), config_.dims,
                   {}, config_.limits);
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

Program load_program(const std::filesystem::path& file, const Config& config) {
  Runtime runtime(config);
  // Each stretch of work gets a bar of its own, so that a short one never shows.
  const auto bar = std::make_shared<std::optional<ProgressBar>>();
  on_progress(runtime, [bar](double fraction) {
    if (fraction >= 1) {
      bar->reset();
    } else {
      (*bar ? **bar : bar->emplace("Preparing")).update(fraction);
    }
  });
  return runtime.load(file);
}

}  // namespace tenon::tools
