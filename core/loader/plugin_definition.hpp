// Makes a Definition of a plugin's table, so that the rest of the core cannot tell it from a built-in one.
#pragma once

#include <string>

#include "core/ops/definition.hpp"
#include "tenon/abi/definition.h"

namespace tenon {

/// Copies all but `user`, and throws if the table is unsound. The host must outlive the definition.
Definition definition_from_abi(const tenon_definition* table, const std::string& plugin, const tenon_host& host);

}  // namespace tenon
