// Reads a plugin's sparse form.
#pragma once

#include <string>

#include "core/ops/sparse/form.hpp"
#include "tenon/abi/sparse.h"

namespace tenon {

/// Throws if the table is unsound. The host must outlive the form.
SparseForm sparse_form_from_abi(const tenon_sparse_form* table, const std::string& plugin, const tenon_host& host);

}  // namespace tenon
