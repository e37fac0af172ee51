// Runs a plugin's `init`, and collects what it offers without letting any of it take effect.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/loader/plugins.hpp"
#include "core/ops/sparse/form.hpp"
#include "tenon/abi/gradients.h"
#include "tenon/abi/sparse.h"

namespace tenon {

/// Checked copies of a plugin's tables.
struct Offers {
  std::vector<Definition> definitions;
  std::vector<Kernel> kernels;
  std::vector<SparseForm> sparse_forms;
  std::optional<tenon_backend> backend;
  std::string device_kind;  ///< Of the backend.
  /// Other plugins' definitions, to which the contrib plugin has yielded its own.
  std::vector<const Definition*> overriding;
};

const tenon_gradients_api& gradients_extension();
const tenon_sparse_api& sparse_extension();

/// Throws if the definition is a standard operator's, or another plugin's.
void refuse_clashes(const Definition& added, const OpRegistry& known);

/// Throws if `init` fails, if a table is unsound, or if a definition clashes with a known one.
Offers collect_offers(const tenon_plugin& plugin, const Host& host, const OpRegistry& known);

}  // namespace tenon
