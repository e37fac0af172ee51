// What a command of the `tenon` program is. To add one, write a file in commands/ that defines a
// Registration, and list it in meson.build.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/error.hpp"

namespace tenon::cli {

/// The command line itself is at fault, which is exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  /// As in "--inputs". One with no dash, as in "MODEL", is positional.
  std::string name;
  /// What the help calls its value, as in "DIR". A flag has none. "a|b" allows just these words.
  std::string value;
  std::string help;
  bool is_required = false;
  bool is_repeatable = false;
  /// An earlier option that cannot be given with this one.
  std::string excludes;
  /// The heading under which the help lists it; empty for the command's own.
  std::string group;
};

/// What the command line gave for each option, by the option's name.
class Arguments {
 public:
  using Table = std::map<std::string, std::vector<std::string>, std::less<>>;

  explicit Arguments(Table values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  /// Every value, in order. A flag has one for each time that it was given.
  std::vector<std::string> all(std::string_view name) const;
  /// The last value, or nothing but empty text if there is none.
  std::string text(std::string_view name) const;

  /// These throw a UsageError that names the option.
  std::optional<std::int64_t> integer(std::string_view name, std::int64_t low, std::int64_t high) const;
  std::optional<double> number(std::string_view name, double low, double high) const;
  /// Calls `parse` on each value, and turns its Error into a UsageError.
  void for_each(std::string_view name, const std::function<void(const std::string&)>& parse) const;

 private:
  Table values_;
};

struct Command {
  /// As in "run", or "plugin list" for one of a group.
  std::string name;
  std::string summary;
  /// What the help says after the options: details and an example.
  std::string details;
  std::vector<Option> options;
  /// Throws an Error for exit status 1.
  void (*run)(const Arguments& arguments) = nullptr;
};

Command bench_command();
Command compile_command();
Command plan_command();
Command plugin_check_command();
Command plugin_list_command();
Command plugin_new_command();
Command run_command();
Command shapes_command();
Command tune_command();
Command verify_command();

/// Parses the command line and runs the command that it names, or prints the help or the version.
void dispatch(int count, const char* const* words);

}  // namespace tenon::cli
