// Matches files to a model's inputs and outputs.
#include "cli/value_folders.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "cli/terminal.hpp"
#include "core/files/config_text.hpp"
#include "core/files/npy.hpp"
#include "core/files/unicode.hpp"
#include "core/graph/suggestion.hpp"
#include "core/onnx/value_files.hpp"
#include "core/os/file_writer.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/tensor_files.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;

/// FNV-1a, which is the same in every build.
std::uint64_t fingerprint(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : text) {
    hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001B3;
  }
  return hash;
}

bool has_maps(const ValueInfo& info) { return info.key_dtype != DType::none; }

ValueMessage message_for(const ValueInfo& info) {
  if (info.is_optional) {
    return ValueMessage::optional;
  }
  return info.is_sequence ? ValueMessage::sequence : has_maps(info) ? ValueMessage::map : ValueMessage::tensor;
}

NamedValue read_pb_for(const fs::path& file, const ValueInfo& info) {
  return read_pb(file, message_for(info), has_maps(info) ? info.dtype : DType::none);
}

std::set<std::string> files_in(const fs::path& folder) {
  std::error_code fault;
  std::set<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, fault)) {
    names.insert(entry.path().filename().string());
  }
  if (fault) {
    invalid("cannot read the folder {}: {}", folder.string(), fault.message());
  }
  return names;
}

/// Control characters, and the marks that break a line or turn the direction of text around.
bool is_control(char32_t character) {
  return character < 0x20 || (character >= 0x7F && character < 0xA0) || (character >= 0x2028 && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

/// The N of a name such as input_N.pb.
std::optional<std::size_t> number_between(std::string_view prefix, std::string_view file, std::string_view suffix) {
  if (!file.starts_with(prefix)) {
    return std::nullopt;
  }
  std::size_t number = 0;
  const auto [end, fault] = std::from_chars(file.begin() + prefix.size(), file.end(), number);
  return fault == std::errc() && std::string_view(end, file.end()) == suffix ? std::optional(number) : std::nullopt;
}

class InputFolder {
 public:
  InputFolder(fs::path folder, const Program& program)
      : folder_(std::move(folder)), inputs_(program.inputs()), values_(inputs_.size()), sources_(inputs_.size()) {
    for (std::size_t position = 0; position < inputs_.size(); ++position) {
      by_name_[inputs_[position].name] = position;
      by_file_[npy_file_name(inputs_[position].name)] = position;
      if (!inputs_[position].has_default) {
        required_.push_back(position);
      }
    }
    for (const ValueInfo& output : program.outputs()) {
      output_files_.insert(npy_file_name(output.name));
    }
  }

  std::vector<Value> read() {
    for (const std::string& file : files_in(folder_)) {
      if (const auto input = by_file_.find(file); input != by_file_.end()) {
        feed(input->second, read_npy(folder_ / file), file);
      } else if (const auto number = number_between("input_", file, ".pb")) {
        read_numbered(*number, file);
      } else if (file.ends_with(".npy") && !file.starts_with('.') && !output_files_.contains(file)) {
        warn_of_stray(file);
      }
    }
    return std::move(values_);
  }

 private:
  void read_numbered(std::size_t number, const std::string& file) {
    const bool has_place = number < required_.size();
    NamedValue read = read_pb_for(folder_ / file, has_place ? inputs_[required_[number]] : ValueInfo());
    const auto named = by_name_.find(read.name);
    if (named == by_name_.end() && !has_place) {
      invalid("{} names no input of the model, which takes {}", (folder_ / file).string(),
              counted(required_.size(), "input"));
    }
    feed(named != by_name_.end() ? named->second : required_[number], std::move(read.value), file);
  }

  void feed(std::size_t position, Value value, const std::string& file) {
    if (!sources_[position].empty()) {
      invalid("in {}, both {} and {} feed the input \"{}\"", folder_.string(), sources_[position], file,
              inputs_[position].name);
    }
    sources_[position] = file;
    values_[position] = std::move(value);
  }

  void warn_of_stray(const std::string& file) const {
    std::vector<std::string> wanted;
    wanted.reserve(by_file_.size());
    for (const auto& [name, position] : by_file_) {
      wanted.push_back(fs::path(name).stem().string());
    }
    report("warning", fmt::format("{} is not named for any input, and is ignored{}", (folder_ / file).string(),
                                  suggestion(fs::path(file).stem().string(), wanted)));
  }

  fs::path folder_;
  const std::vector<ValueInfo>& inputs_;
  std::map<std::string, std::size_t> by_name_;
  std::map<std::string, std::size_t> by_file_;
  std::vector<std::size_t> required_;
  std::set<std::string> output_files_;
  std::vector<Value> values_;
  std::vector<std::string> sources_;
};

std::string pb_file_name(std::size_t output) { return fmt::format("output_{}.pb", output); }

}  // namespace

std::string npy_file_name(std::string_view value) {
  constexpr std::size_t longest_stem = 240;  // File systems allow 255 bytes.
  const std::optional<std::u32string> characters = from_utf8(value);
  const bool is_plain_text = characters && std::ranges::none_of(*characters, is_control);
  std::string stem;
  for (const char letter : value) {
    const auto byte = static_cast<std::uint8_t>(letter);
    const bool is_escaped = letter == '/' || letter == '%' || (!is_plain_text && (byte < ' ' || byte > '~'));
    stem += is_escaped ? fmt::format("%{:02X}", byte) : std::string(1, letter);
  }
  if (stem.size() > longest_stem) {
    // The cut falls between characters, and no other name has %%.
    std::size_t kept = longest_stem - 18;
    while ((static_cast<std::uint8_t>(stem[kept]) & 0xC0U) == 0x80U) {
      --kept;
    }
    stem = fmt::format("{}%%{:016x}", stem.substr(0, kept), fingerprint(value));
  }
  return stem + ".npy";
}

Value read_value(const fs::path& file, const ValueInfo& info) {
  if (lower_case(file.extension().string()) == ".pb") {
    return read_pb_for(file, info).value;
  }
  return read_npy(file);
}

std::vector<Value> read_inputs(const fs::path& folder, const Program& program) {
  return InputFolder(folder, program).read();
}

std::vector<Value> read_outputs(const fs::path& folder, const Program& program) {
  const std::set<std::string> files = files_in(folder);
  std::vector<Value> outputs;
  for (const ValueInfo& output : program.outputs()) {
    const std::string npy = npy_file_name(output.name);
    const std::string pb = pb_file_name(outputs.size());
    if (files.contains(npy) == files.contains(pb)) {
      invalid("{} must hold either {} or {} for the output \"{}\", and has {}", folder.string(), npy, pb, output.name,
              files.contains(npy) ? "both" : "neither");
    }
    outputs.push_back(read_value(folder / (files.contains(npy) ? npy : pb), output));
  }
  return outputs;
}

void check_format(const Program& program, FileFormat format) {
  for (const ValueInfo& output : program.outputs()) {
    const bool is_foreign = output.dtype != DType::none && !npy_holds(output.dtype);
    if (format == FileFormat::npy && (message_for(output) != ValueMessage::tensor || is_foreign)) {
      const std::string_view container = output.is_sequence ? "a sequence" : has_maps(output) ? "a map" : "an optional";
      unsupported("output \"{}\" is {}, which a .npy file cannot hold; use --format pb", output.name,
                  is_foreign ? name_of(output.dtype) : container);
    }
  }
}

void refuse_stale_outputs(const fs::path& folder, const Program& program, FileFormat format, std::size_t turns) {
  std::set<std::string> npy_files;
  for (const ValueInfo& output : program.outputs()) {
    npy_files.insert(npy_file_name(output.name));
  }
  const auto check = [&](const fs::path& place, bool is_written) {
    for (const std::string& file : fs::is_directory(place) ? files_in(place) : std::set<std::string>()) {
      const std::optional<std::size_t> number = number_between("output_", file, ".pb");
      const bool is_npy = npy_files.contains(file);
      const bool is_replaced = format == FileFormat::npy ? is_npy : number && *number < program.outputs().size();
      if ((is_npy || number) && !(is_written && is_replaced)) {
        invalid(
            "{} would stay beside this run's results and pass for one of them; remove it, or write to another folder",
            (place / file).string());
      }
    }
  };
  check(folder, turns == 1);
  for (const std::string& name : files_in(folder)) {
    if (const std::optional<std::size_t> turn = number_between("", name, "")) {
      check(folder / name, turns > 1 && *turn < turns);
    }
  }
}

void stage_outputs(const fs::path& folder, const Program& program, std::span<const Value> outputs, FileFormat format,
                   StagedFiles& staged) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ValueInfo& info = program.outputs()[position];
    const Value& value = outputs[position];
    if (format == FileFormat::npy) {
      staged.add(folder / npy_file_name(info.name),
                 [&](const fs::path& file) { write_npy_unlocated(file, value.tensor()); });
    } else {
      staged.add(folder / pb_file_name(position),
                 [&](const fs::path& file) { write_file(file, {encode_pb(info.name, value, message_for(info))}); });
    }
  }
}

}  // namespace tenon::cli
