// `tenon compile`: has the backends compile ahead of time, into a cache that can ship with the model.
#include <fmt/format.h>

#include "cli/command.hpp"
#include "cli/feeds.hpp"
#include "cli/settings.hpp"
#include "cli/terminal.hpp"
#include "core/execute/ahead_of_time.hpp"
#include "core/isolation/isolate.hpp"

namespace tenon::cli {
namespace {

void run_compile(const Arguments& arguments) {
  const Config config = config_from(arguments);
  if (config.compile_cache.empty()) {
    throw UsageError("--cache DIR is required, unless the config file names a cache");
  }
  const Program program = compiling_runtime(config, open_in_worker).load(arguments.text("MODEL"));
  const std::vector<Feed> feeds = given_or_random_feeds(arguments, config, program);
  CompileSummary summary;
  {
    ProgressBar bar("Compiling");
    for (std::size_t index = 0; index < feeds.size(); ++index) {
      bar.update(static_cast<double>(index) / static_cast<double>(feeds.size()));
      summary = compile_ahead(program, feeds[index]);
    }
  }
  if (!summary.covers_whole_model) {
    report("warning", "some sizes depend on data, so the nodes after them are compiled only when the model runs");
  }
  if (summary.blobs == 0) {
    report("warning", "none of these backends compiles any part of the model");
  }
  print(fmt::format("Compiled {} into {}\n", counted(summary.blobs, "blob"), printable(config.compile_cache.string())));
}

}  // namespace

Command compile_command() {
  return {.name = "compile",
          .summary = "Have the backends compile ahead of time, into a cache that can ship with the model",
          .details = R"(It needs no device. It compiles for the sizes of each --inputs folder, else for
those that --dim pins. Give later runs the same backends, settings and --cache;
the folder may be read-only by then.

Example:
  tenon compile model.onnx --config npu.toml --dim batch=1 --cache model.cache)",
          .options = with_model_options({input_option(), inputs_option(true)}),
          .run = run_compile};
}

}  // namespace tenon::cli
