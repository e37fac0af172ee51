// Saves a Program as an ONNX file.
#include <unistd.h>

#include <atomic>

#include "core/execute/runtime_state.hpp"
#include "core/files/file_writer.hpp"
#include "core/onnx/export.hpp"
#include "tenon/trace.hpp"

namespace tenon {
namespace {

ExportedModel exported(const Program& program, ExportSettings settings) {
  const Model& model = *RuntimeAccess::model(program);
  // The file must serve every feed, with any of the defaults overridden.
  Variant variant{.makes_assumptions = false};
  for (std::size_t position = 0; position < model.inputs().size(); ++position) {
    if (model.inputs()[position].has_default) {
      variant.overridden.insert(position);
    }
  }
  settings.limits = model.platform()->config.limits;
  return export_onnx(model.source_for(variant), model.platform()->plugins.operators(), settings);
}

/// Is written beside its place and then moved there, so a Program that maps the old file keeps its weights.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& file) : target_(std::filesystem::weakly_canonical(file)) {
    static std::atomic<std::uint64_t> count = 0;
    const bool is_special = std::filesystem::exists(target_) && !std::filesystem::is_regular_file(target_);
    draft_ = is_special ? target_ : target_.parent_path() / fmt::format(".tenon-{}-{}", getpid(), count++);
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (draft_ != target_) {
      std::error_code ignored;
      std::filesystem::remove(draft_, ignored);
    }
  }

  void write(std::span<const std::string_view> parts) const { write_file(draft_, parts); }
  void commit() {
    if (draft_ != target_) {
      std::filesystem::rename(draft_, target_);
      draft_ = target_;
    }
  }

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;
};

void save(const Program& program, const std::filesystem::path& file, const SaveOptions& options) {
  if (!file.has_filename()) {
    invalid("the path names no file");
  }
  const std::string data_name = file.filename().string() + ".data";
  const ExportedModel model = exported(
      program,
      {.data_file = data_name, .uses_data_file = options.external_data, .decomposes = options.decompose_plugins});
  Replacement main(file);
  main.write(std::array<std::string_view, 1>{model.bytes});
  if (!model.data.empty()) {
    Replacement data(file.parent_path() / data_name);
    data.write(model.data);
    data.commit();
  }
  main.commit();
}

}  // namespace

void save_onnx(const Program& program, const std::filesystem::path& file, const SaveOptions& options) {
  try {
    save(program, file, options);
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  } catch (const std::filesystem::filesystem_error& fault) {
    failed("{}: cannot write the file: {}", file.string(), fault.code().message());
  }
}

std::string onnx_bytes(const Program& program) { return exported(program, {}).bytes; }

}  // namespace tenon
