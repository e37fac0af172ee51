// Saves a Program as an ONNX file.
#include "core/execute/handles.hpp"
#include "core/onnx/export.hpp"
#include "core/os/file_writer.hpp"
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

void save(const Program& program, const std::filesystem::path& file, const SaveOptions& options) {
  if (!file.has_filename()) {
    invalid("the path names no file");
  }
  const std::string data_name = file.filename().string() + ".data";
  const ExportedModel model = exported(
      program,
      {.data_file = data_name, .uses_data_file = options.external_data, .decomposes = options.decompose_plugins});
  FileReplacement main(file);
  write_file(main.draft(), {model.bytes});
  if (!model.data.empty()) {
    FileReplacement data(file.parent_path() / data_name, file);
    write_file(data.draft(), model.data);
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
  }
}

std::string onnx_bytes(const Program& program) { return exported(program, {}).bytes; }

}  // namespace tenon
