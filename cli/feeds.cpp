// Gathers feeds from --input and --inputs.
#include "cli/feeds.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cli/random_feed.hpp"
#include "cli/value_folders.hpp"
#include "core/graph/suggestion.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {
namespace {

/// The input that NAME=FILE names. Both parts may hold an equals sign.
std::size_t named_input(const std::string& assignment, const std::vector<ValueInfo>& inputs) {
  const std::size_t first_equals = assignment.find('=');
  if (first_equals == std::string::npos || first_equals == 0 || assignment.ends_with('=')) {
    throw UsageError(fmt::format("--input: expected NAME=FILE, got \"{}\"", assignment));
  }
  for (std::size_t equals = assignment.rfind('='); equals != std::string::npos;
       equals = assignment.rfind('=', equals - 1)) {
    const auto found = std::ranges::find(inputs, assignment.substr(0, equals), &ValueInfo::name);
    if (found != inputs.end()) {
      return static_cast<std::size_t>(found - inputs.begin());
    }
  }
  std::vector<std::string> names;
  std::vector<std::string> required;
  for (const ValueInfo& input : inputs) {
    names.push_back(input.name);
    if (!input.has_default) {
      required.push_back(input.name);
    }
  }
  const std::string name = assignment.substr(0, first_equals);
  const std::string nearest = suggestion(name, names);
  invalid("the model has no input \"{}\"{}", name, nearest.empty() ? fmt::format("; it takes {}", required) : nearest);
}

}  // namespace

Option input_option() {
  return {
      .name = "--input", .value = "NAME=FILE", .help = "Feed an input from a .npy or .pb file", .is_repeatable = true};
}

Option inputs_option(bool is_repeatable) {
  return {.name = "--inputs",
          .value = "DIR",
          .help = "Feed the inputs from a folder of NAME.npy or input_N.pb files",
          .is_repeatable = is_repeatable};
}

Feeds::Feeds(const Arguments& arguments, Program program)
    : program_(std::move(program)), folders_(arguments.all("--inputs")), named_(program_.inputs().size()) {
  for (const std::string& assignment : arguments.all("--input")) {
    const std::size_t position = named_input(assignment, program_.inputs());
    const ValueInfo& input = program_.inputs()[position];
    if (!named_[position].is_nothing()) {
      throw UsageError(fmt::format("--input: \"{}\" is fed twice", input.name));
    }
    named_[position] = read_value(assignment.substr(input.name.size() + 1), input);
  }
}

Feed Feeds::read(std::size_t index) const {
  if (folders_.empty()) {
    return named_;
  }
  Feed feed = read_inputs(folders_[index], program_);
  for (std::size_t position = 0; position < feed.size(); ++position) {
    if (!named_[position].is_nothing()) {
      feed[position] = named_[position];
    }
  }
  return feed;
}

std::vector<Feed> given_or_random_feeds(const Arguments& arguments, const Config& config, const Program& program) {
  if (!arguments.has("--input") && !arguments.has("--inputs")) {
    return {random_feed(arguments.text("MODEL"), config, program)};
  }
  const Feeds feeds(arguments, program);
  std::vector<Feed> result(feeds.size());
  for (std::size_t index = 0; index < result.size(); ++index) {
    result[index] = feeds.read(index);
  }
  return result;
}

}  // namespace tenon::cli
