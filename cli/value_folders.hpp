// How a model's inputs and outputs lie in files and folders.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/staged_files.hpp"
#include "tenon/program.hpp"

namespace tenon::cli {

enum class FileFormat : std::uint8_t { npy, pb };

/// NAME.npy, with %XX for the bytes that a file's name cannot or should not hold. Different values get
/// different files, and none lies outside the folder.
std::string npy_file_name(std::string_view value);

/// Reads a .pb file, or takes any other for a .npy file.
Value read_value(const std::filesystem::path& file, const ValueInfo& info);

/// A value for each input, which is nothing if the folder has no file for it.
std::vector<Value> read_inputs(const std::filesystem::path& folder, const Program& program);
/// A value for each output, from NAME.npy or output_N.pb. Throws if one is missing.
std::vector<Value> read_outputs(const std::filesystem::path& folder, const Program& program);

/// Throws if the format cannot hold one of the outputs.
void check_format(const Program& program, FileFormat format);
/// Throws if the folder holds a result that a run of this many turns would not replace.
void refuse_stale_outputs(const std::filesystem::path& folder, const Program& program, FileFormat format,
                          std::size_t turns);
void stage_outputs(const std::filesystem::path& folder, const Program& program, std::span<const Value> outputs,
                   FileFormat format, StagedFiles& staged);

}  // namespace tenon::cli
