#include "core/graph/remedies.hpp"

#include <fmt/format.h>

#include <atomic>

namespace tenon {
namespace {

constinit std::atomic<Frontend> current_frontend = Frontend::library;

std::string_view by_frontend(std::string_view library, std::string_view program, std::string_view python) {
  switch (current_frontend) {
    case Frontend::program: return program;
    case Frontend::python: return python;
    default: return library;
  }
}

}  // namespace

void set_frontend(Frontend frontend) { current_frontend = frontend; }

std::string_view how_to_add_plugin() {
  return by_frontend("in Config::plugins", "with --plugin NAME", R"(with plugins=["NAME"])");
}

std::string_view how_to_list_backends() {
  return by_frontend("in Config::backends", "with --backends", "with backends=[...]");
}

std::string_view how_to_pin_dimension() {
  return by_frontend("in Config::dims", "with --dim NAME=SIZE", R"(with dims={"NAME": SIZE})");
}

std::string how_to_move_limit(std::string_view key) {
  return fmt::format(
      fmt::runtime(by_frontend("Config::limits.{0} sets it", "limits.{0} sets it, in the file of --config",
                               R"(limits.{0} sets it, as in config={{"limits": {{"{0}": N}}}})")),
      key);
}

}  // namespace tenon
