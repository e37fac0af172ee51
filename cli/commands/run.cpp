// `tenon run`: runs a model on files.
#include <filesystem>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/elements.hpp"
#include "cli/feeds.hpp"
#include "cli/model.hpp"
#include "cli/settings.hpp"
#include "cli/staged_files.hpp"
#include "cli/terminal.hpp"
#include "cli/value_folders.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

std::string summary(const Program& program, const std::vector<Value>& outputs, std::string indent) {
  Table table("lll", std::move(indent));
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    table.add({program.outputs()[position].name, type_of(outputs[position]), summarise(outputs[position])});
  }
  return table.to_string();
}

std::vector<Value> run_one(const Program& program, Context& context, const Feeds& feeds, std::size_t turn) {
  const Feed feed = feeds.read(turn);
  std::vector<Value> outputs(program.outputs().size());
  try {
    context.run(feed, outputs);
  } catch (const Error& fault) {
    throw feeds.size() > 1 ? located(feeds.folder(turn), fault) : fault;
  }
  return outputs;
}

void run_model(const Arguments& arguments) {
  const Program program = load_program(arguments.text("MODEL"), config_from(arguments));
  const Feeds feeds(arguments, program);
  const bool has_turns = feeds.size() > 1;
  const std::filesystem::path folder = arguments.text("--outputs");
  const FileFormat format = arguments.text("--format") == "pb" ? FileFormat::pb : FileFormat::npy;
  StagedFiles staged;
  if (!folder.empty()) {
    check_format(program, format);
    staged.make_folder(folder);
    refuse_stale_outputs(folder, program, format, feeds.size());
  }

  Context context = program.make_context();
  ProgressBar bar("Running");
  std::string text;
  for (std::size_t turn = 0; turn < feeds.size(); ++turn) {
    const std::vector<Value> outputs = run_one(program, context, feeds, turn);
    if (!folder.empty()) {
      stage_outputs(has_turns ? folder / std::to_string(turn) : folder, program, outputs, format, staged);
    }
    text += has_turns ? printable(feeds.folder(turn)) + '\n' : "";
    text += summary(program, outputs, has_turns ? "  " : "");
    bar.update(static_cast<double>(turn + 1) / static_cast<double>(feeds.size()));
  }
  print(text);
  staged.commit();
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run a model, and print a summary of each output",
          .details = R"(In an --inputs folder, NAME.npy feeds that input, and input_N.pb feeds the input
that it names, else the Nth that has no initializer. Several folders run in
turn, into DIR/0, DIR/1 and so on. A run that fails writes nothing.

Example:
  tenon run model.onnx --input pixels=cat.npy --outputs results)",
          .options = with_model_options({
              input_option(),
              inputs_option(true),
              {"--outputs", "DIR", "Write the outputs into this folder"},
              {"--format", "npy|pb", "Write NAME.npy (the default), or output_N.pb in graph order"},
          }),
          .run = run_model};
}

}  // namespace tenon::cli
