// `tenon tune`: times whole placements of a model, and writes the fastest as a config file.
#include <cmath>

#include "cli/command.hpp"
#include "cli/model.hpp"
#include "cli/settings.hpp"
#include "cli/staged_files.hpp"
#include "cli/terminal.hpp"
#include "cli/tune/config_writer.hpp"
#include "cli/tune/search.hpp"
#include "core/os/file_writer.hpp"
#include "core/report/json.hpp"

namespace tenon::cli {
namespace {

constexpr double default_search_seconds = 120;

std::vector<Feed> feeds_to_tune_on(const Arguments& arguments, Config config) {
  config.log_level = std::max(config.log_level, LogLevel::error);
  return given_or_random_feeds(arguments, config, load_program(arguments.text("MODEL"), config));
}

std::string as_text(const Tuning& tuning) {
  Table table("lrll");
  const auto add = [&](const char* label, const TimedPlacement& placement) {
    const bool has_run = !std::isinf(placement.milliseconds);
    const double ratio = placement.milliseconds / tuning.chosen.milliseconds;
    table.add({label, has_run ? fmt::format("{:.4g} ms", placement.milliseconds) : "failed",
               has_run && &placement != &tuning.chosen ? fmt::format("{:.2f} times as long", ratio) : "",
               placement.title});
  };
  add("As listed", tuning.listed);
  add("Best single backend", tuning.single);
  add("Written", tuning.chosen);
  return table.to_string();
}

Json as_json(const Tuning& tuning) {
  return {{"listed_ms", tuning.listed.milliseconds},
          {"single_ms", tuning.single.milliseconds},
          {"tuned_ms", tuning.chosen.milliseconds},
          {"candidates", tuning.candidate_count}};
}

void run_tune(const Arguments& arguments) {
  const std::chrono::duration<double> budget(arguments.number("--seconds", 0, 1e6).value_or(default_search_seconds));
  const std::filesystem::path model = arguments.text("MODEL");
  const std::filesystem::path output = std::filesystem::absolute(arguments.text("--output"));
  if (std::error_code absent; std::filesystem::equivalent(model, output, absent)) {
    throw UsageError("--output names the model itself");
  }
  const bool has_config = arguments.has("--config");
  if (std::error_code absent; has_config && std::filesystem::equivalent(arguments.text("--config"), output, absent)) {
    throw UsageError("--output names the config itself, which would lose its comments and the slower backends");
  }
  // A file that cannot be written should be heard of before the search.
  StagedFiles().add(output, [](const std::filesystem::path& /*file*/) {});

  const Config config = config_from(arguments);
  const Tuning tuning =
      tune(model, config, feeds_to_tune_on(arguments, config), std::chrono::duration_cast<Clock::duration>(budget));
  Config chosen = tuning.chosen.config;
  if (arguments.has("-v")) {
    chosen.log_level = (has_config ? Config::from_file(arguments.text("--config")) : Config()).log_level;
  }
  const std::string text =
      fmt::format("# Written by `tenon tune` for {}, at {:.4g} ms a call.\n{}", printable(model.filename().string()),
                  tuning.chosen.milliseconds, config_as_toml(chosen, output.parent_path()));
  StagedFiles staged;
  staged.add(output, [&](const std::filesystem::path& file) { write_file(file, {text}); });
  print(arguments.has("--json") ? document(as_json(tuning)) : as_text(tuning));
  staged.commit();
}

}  // namespace

Command tune_command() {
  return {.name = "tune",
          .summary = "Time placements on the listed backends, and write the fastest as a config",
          .details = R"(Each candidate is timed whole, copies included, on the inputs that are given.
The file keeps your other settings, and your own placement rules.

Example:
  tenon tune model.onnx --inputs feed --backends cuda,cpu-onednn,reference --output tuned.toml)",
          .options = with_model_options({
              {.name = "--output", .value = "FILE", .help = "The config file to write", .is_required = true},
              input_option(),
              inputs_option(true),
              {"--seconds", "S", "Try mixed placements for at most this long (default: 120)"},
              json_option(),
          }),
          .run = run_tune};
}

}  // namespace tenon::cli
