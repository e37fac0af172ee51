// What a runtime can do with a model, asked before loading or running it. This is for programs that put Tenon beside
// another runtime, and give it a part of the work.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/program.hpp"

namespace tenon {

struct OperandInfo {
  std::string name;
  /// Operands with the same one have the same element type. It may be empty.
  std::string type_variable;
  std::vector<DType> dtypes;
  bool is_optional = false;
  bool is_variadic = false;
};

/// One version of an operator.
struct OperatorInfo {
  std::string domain;  ///< Empty for a standard operator.
  std::string name;
  std::int64_t since_version = 1;
  std::string plugin;  ///< Empty for a built-in operator.
  std::vector<OperandInfo> inputs;
  std::vector<OperandInfo> outputs;
};

/// Every operator that the runtime knows, whether or not one of its backends has a kernel for it.
TENON_API std::vector<OperatorInfo> defined_operators(const Runtime& runtime);
/// Those of the plugins that the config names or that lie on its search path. It loads each, skips those that cannot be
/// loaded, and starts no backend.
TENON_API std::vector<OperatorInfo> installed_operators(const Config& config);

struct UnsupportedNode {
  /// Of a node of the main graph, which also stands for its subgraphs. With no name, it is that of its first output.
  std::string name;
  std::string reason;
};

/// The nodes that no backend takes, alone or in a fusion. It packs no weights. A model that cannot be read or inferred
/// throws, as it does when it is loaded.
TENON_API std::vector<UnsupportedNode> unsupported_nodes(const Runtime& runtime, std::string_view model,
                                                         const LoadOptions& options = {});

/// The shape that each output will have, by position, where the inputs' shapes alone tell it. With these a caller can
/// allocate the outputs. Throws if the inputs do not fit the Program.
TENON_API std::vector<std::optional<std::vector<std::int64_t>>> output_shapes(const Program& program,
                                                                              const Values& inputs);

}  // namespace tenon
