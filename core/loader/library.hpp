// Opens a plugin's file and agrees on a version with it.
#pragma once

#include <filesystem>

#include "tenon/abi/plugin.h"

namespace tenon {

struct Library {
  /// The same for every path that reaches the file. It is never closed.
  void* handle = nullptr;
  /// A checked copy.
  tenon_plugin plugin{};
};

/// The path must be absolute. Each way of failing has its own Error, which leaves the file unnamed.
Library open_library(const std::filesystem::path& file);

}  // namespace tenon
