// Parses the command line. This is the only file that sees CLI11.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/terminal.hpp"
#include "core/graph/suggestion.hpp"

namespace tenon::cli {
namespace {

constexpr std::string_view overview = R"(Examples:
  tenon shapes model.onnx
  tenon run model.onnx --input x=x.npy --outputs results
  tenon bench model.onnx --dim batch=1 --threads 4

`tenon COMMAND --help` describes a command.
Exit status: 0, 1 for a refusal or a failure, 2 for a usage error.)";

void add_option(CLI::App& parser, const Option& option) {
  const bool is_flag = option.name.starts_with('-') && option.value.empty();
  CLI::Option* added = is_flag ? parser.add_flag(option.name)->disable_flag_override() : parser.add_option(option.name);
  added->description(option.help)->required(option.is_required)->take_all();
  if (!is_flag) {
    added->option_text(option.value.empty() ? " " : option.value + (option.is_repeatable ? "..." : ""));
  }
  if (!option.excludes.empty()) {
    added->excludes(option.excludes);
  }
  if (!option.group.empty()) {
    added->group(option.group);
  }
}

CLI::App& add_command(CLI::App& program, const Command& command) {
  CLI::App* parent = &program;
  const std::size_t space = command.name.find(' ');
  if (space != std::string::npos) {
    const std::string group = command.name.substr(0, space);
    parent = program.get_subcommand_no_throw(group);
    if (parent == nullptr) {
      parent = program.add_subcommand(group, fmt::format("Work with {0}s; see `tenon {0} --help`", group))->footer("");
    }
  }
  CLI::App* parser = parent->add_subcommand(command.name.substr(space + 1), command.summary);
  parser->footer(command.details);
  for (const Option& option : command.options) {
    add_option(*parser, option);
  }
  return *parser;
}

/// The innermost command that the line names.
const CLI::App& chosen(const CLI::App& program) {
  const CLI::App* parser = &program;
  while (!parser->get_subcommands().empty()) {
    parser = parser->get_subcommands().front();
  }
  return *parser;
}

std::string full_name(const CLI::App& parser) {
  return parser.get_parent() == nullptr ? parser.get_name() : full_name(*parser.get_parent()) + " " + parser.get_name();
}

void refuse_leftovers(const CLI::App& program) {
  const std::vector<std::string> leftovers = program.remaining(true);
  if (leftovers.empty()) {
    return;
  }
  const CLI::App& parser = chosen(program);
  const std::string& word = leftovers.front();
  const auto commands = parser.get_subcommands({});
  std::vector<std::string> known;
  if (word.starts_with('-')) {
    if (!program.remaining().empty() && &parser != &program) {
      throw UsageError(fmt::format("{} must come after the command", word));
    }
    for (const CLI::Option* option : parser.get_options()) {
      known.push_back(option->get_name());
    }
    throw UsageError(fmt::format("unknown option {}{}", word, suggestion(word.substr(0, word.find('=')), known)));
  }
  for (const CLI::App* command : commands) {
    known.push_back(command->get_name());
  }
  throw UsageError(fmt::format("{} \"{}\"{}", commands.empty() ? "unexpected argument" : "unknown command", word,
                               suggestion(word, known)));
}

void check_values(const Option& option, const std::vector<std::string>& values) {
  if (option.name.starts_with('-') && option.value.empty()) {
    return;
  }
  if (values.size() > 1 && !option.is_repeatable) {
    throw UsageError(fmt::format("{} may be given only once", option.name));
  }
  // Upper case marks a placeholder, as in NAME|FILE.
  const bool has_choices = option.value.find('|') != std::string::npos && std::islower(option.value.front()) != 0;
  const std::vector<std::string> choices = CLI::detail::split(option.value, '|');
  for (const std::string& value : values) {
    if (value.empty()) {
      throw UsageError(fmt::format("{} is empty", option.name));
    }
    if (has_choices && std::ranges::find(choices, value) == choices.end()) {
      throw UsageError(fmt::format("{}: expected {}, got \"{}\"", option.name, option.value, value));
    }
  }
}

Arguments arguments_of(const CLI::App& parser, const Command& command) {
  Arguments::Table table;
  for (const Option& option : command.options) {
    if (const std::vector<std::string>& values = parser.get_option(option.name)->results(); !values.empty()) {
      check_values(option, values);
      table[option.name] = values;
    }
  }
  return Arguments(std::move(table));
}

}  // namespace

void dispatch(int count, const char* const* words) {
  CLI::App program("Runs ONNX models on backends that are loaded at run time.", "tenon");
  program.set_version_flag("--version", "tenon " TENON_VERSION, "Print the version");
  program.set_help_flag("-h,--help", "Print this help");
  program.footer(std::string(overview))->allow_extras()->require_subcommand(0, 1);
  program.get_formatter()->enable_footer_formatting(false);
  program.get_formatter()->label("SUBCOMMAND", "COMMAND");
  program.group("COMMANDS");
  program.get_formatter()->column_width(34);

  const std::vector<Command> commands{
      bench_command(),      compile_command(), plan_command(),   plugin_check_command(), plugin_list_command(),
      plugin_new_command(), run_command(),     shapes_command(), tune_command(),         verify_command()};
  std::map<const CLI::App*, const Command*> by_parser;
  for (const Command& command : commands) {
    by_parser[&add_command(program, command)] = &command;
  }

  try {
    try {
      program.parse(count, words);
    } catch (const CLI::CallForHelp&) {
      print(program.help());
      return;
    } catch (const CLI::CallForVersion& version) {
      print(fmt::format("{}\n", version.what()));
      return;
    } catch (const CLI::ParseError& fault) {
      throw UsageError(fault.what());
    }
    refuse_leftovers(program);
    const auto command = by_parser.find(&chosen(program));
    if (command == by_parser.end()) {
      throw UsageError("a command is required");
    }
    command->second->run(arguments_of(*command->first, *command->second));
  } catch (const UsageError& fault) {
    throw UsageError(fmt::format("{}\nSee `{} --help`.", printable(fault.what()), full_name(chosen(program))));
  }
}

}  // namespace tenon::cli
