// Infers the rows of a table, and reports each that fails.
#include "tests/support/type_tables.hpp"

#include <doctest/doctest.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "core/infer/static_inferer.hpp"
#include "core/onnx/import.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/tensors.hpp"

namespace tenon::testing {
namespace {

bool has_elements(const std::string& text) { return text.find('{') != std::string::npos; }

TypedGraph infer_text(const std::string& model, const std::vector<const char*>& inputs, std::int64_t opset) {
  static const OpRegistry registry;
  std::vector<FreeValue> values;
  values.reserve(inputs.size());
  for (const char* input : inputs) {
    values.push_back({input, has_elements(input) ? tensor(input) : Tensor()});
  }
  const std::string bytes = is_bare(model) ? model_around(model, values, opset) : model_bytes(model, opset);
  return infer(import_onnx_bytes(bytes, registry), registry);
}

std::string type_text(const TypedGraph& typed, ValueId value, bool with_contents) {
  const auto mask_unknown = [&typed](std::optional<Shape>& sizes) {
    if (sizes) {
      const auto is_unknown = [&typed](const Dim& size) { return !typed.symbols.is_expressible(size); };
      std::replace_if(sizes->begin(), sizes->end(), is_unknown, Dim(Symbol{.name = "?"}));
    }
  };
  ValueType type = typed.graph.type(value);
  mask_unknown(type.shape);
  mask_unknown(type.contents);
  if (with_contents && type.contents) {
    return fmt::format("{} {{{}}}", type.to_string(), fmt::join(*type.contents, ", "));
  }
  return type.to_string();
}

}  // namespace

std::string inferred_type(const std::string& model, const std::string& value, std::int64_t opset) {
  const TypedGraph typed = infer_text(model, {}, opset);
  for (ValueId id = 0; id < typed.graph.values.size(); ++id) {
    if (typed.graph.values[id].name == value) {
      return type_text(typed, id, true);
    }
  }
  throw std::logic_error("the model has no value " + value);
}

void check_types(std::initializer_list<TypeCase> cases) {
  for (const TypeCase& row : cases) {
    INFO(fmt::format("{}\n  on {}", row.model, fmt::join(row.inputs, ", ")));
    TypedGraph typed;
    const std::string error = error_of([&] { typed = infer_text(row.model, row.inputs, row.opset); });
    if (error != no_error) {
      FAIL_CHECK(error);
      continue;
    }
    CHECK_EQ(typed.graph.outputs.size(), row.outputs.size());
    for (std::size_t index = 0; index < std::min(typed.graph.outputs.size(), row.outputs.size()); ++index) {
      const std::string expected = row.outputs[index];
      CHECK_EQ(type_text(typed, typed.graph.outputs[index], has_elements(expected)), expected);
    }
  }
}

void check_faults(std::initializer_list<FaultCase> cases) {
  for (const FaultCase& row : cases) {
    INFO(fmt::format("{}\n  on {}\n  must say: {}", row.model, fmt::join(row.inputs, ", "), row.message));
    CHECK_ERROR(row.message, infer_text(row.model, row.inputs, row.opset));
  }
}

}  // namespace tenon::testing
