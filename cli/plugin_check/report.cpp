#include "cli/plugin_check/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "cli/plugin_check/gradient_check.hpp"
#include "cli/terminal.hpp"

namespace tenon::cli {
namespace {

constexpr std::array<const char*, 3> verdict_words{"passed", "failed", "skipped"};
constexpr std::size_t name_width = 40;

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("+,-./:=_").find(letter) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) {
    return text;
  }
  std::string quoted = "'";
  for (const char letter : text) {
    quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  }
  return quoted + "'";
}

}  // namespace

CheckReport::CheckReport(const Arguments& arguments, const Subject& subject)
    : arguments_(arguments), subject_(subject), folders_(arguments.text("--save")) {}

void CheckReport::add(const std::string& name, const Finding& finding) {
  if (finding.verdict == Finding::Verdict::unclaimed) {
    return;
  }
  const auto verdict = static_cast<std::size_t>(finding.verdict);
  ++counts_[verdict];
  const std::string folder = finding.failing_case.empty() ? "" : saved(name, finding.failing_case);
  if (arguments_.has("--json")) {
    rows_.push_back(Json::object({{"name", name},
                                  {"verdict", verdict_words[verdict]},
                                  {"detail", finding.detail},
                                  {"case", folder.empty() ? Json() : Json(folder)}}));
    return;
  }
  const char* word = finding.verdict == Finding::Verdict::failed ? "FAILED" : verdict_words[verdict];
  std::string line = fmt::format("{:<7}  {:<{}}  {}", word, printable(name), name_width, one_line(finding.detail));
  line.erase(line.find_last_not_of(' ') + 1);
  print(folder.empty() ? line + '\n' : fmt::format("{}\n{:9}saved in {}\n", line, "", printable(folder)));
}

std::string CheckReport::saved(const std::string& name, const CaseFiles& files) {
  try {
    const std::filesystem::path folder = folders_.save(name, files);
    advice_ = advice_.empty() ? how_to_repeat(name, folder, files) : advice_;
    return folder.string();
  } catch (const std::exception& fault) {
    report("warning", fmt::format("the failing case of {} cannot be saved: {}", name, fault.what()));
    return {};
  }
}

std::string CheckReport::how_to_repeat(const std::string& name, const std::filesystem::path& folder,
                                       const CaseFiles& files) const {
  std::string options;
  for (const char* option : {"--config", "--plugin", "--threads", "--disable-pass", "--seed"}) {
    for (const std::string& value : arguments_.all(option)) {
      options += fmt::format(" {} {}", option, shell_word(value));
    }
  }
  options += " --backends " + shell_word(fmt::format("{}", fmt::join(subject_.config.backends, ",")));
  const std::string plugin = shell_word(subject_.file);
  const std::string model = shell_word(folder / case_model_file);
  const std::string inputs = shell_word(folder);
  const std::string run =
      has_expected_outputs(files) ? fmt::format("verify {} --expect {}", model, inputs) : "run " + model;
  const std::string advice = fmt::format("\nTo repeat the first saved case:\n  tenon {} --inputs {}{}{}\n", run, inputs,
                                         options, subject_.is_backend ? "" : " --plugin " + plugin);
  // A gradient's model has the nodes that the plugin wrote, and only its expected outputs show what is wrong.
  return name.starts_with(gradient_check_prefix) ? advice
                                                 : fmt::format(
                                                       "{}and with guard bytes and the search for leaks:\n  tenon "
                                                       "plugin check {} --only model --model {} --inputs {}{}\n",
                                                       advice, plugin, model, inputs, options);
}

void CheckReport::finish() const {
  print(arguments_.has("--json")
            ? document(Json::object({{"checks", rows_}}))
            : fmt::format("{}\n{} passed, {} failed, {} skipped\n", advice_, counts_[0], counts_[1], counts_[2]));
  if (counts_[1] > 0) {
    invalid("{} fails {}", arguments_.text("FILE"), counted(counts_[1], "check"));
  }
}

}  // namespace tenon::cli
