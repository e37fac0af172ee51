// Control flow, sequences, optionals and maps, which the core runs itself.
#include "core/ops/registry.hpp"
#include "shape_inference/rules/flow/maps.hpp"
#include "shape_inference/rules/flow/optionals.hpp"
#include "shape_inference/rules/flow/sequences.hpp"

namespace tenon {
namespace {

/// A node's subgraphs are inferred in the place of its rule, so this one meets only a node that has none.
ShapeRule missing(const char* subgraph) {
  return [subgraph](Rule& /*rule*/) { invalid("attribute {} is required, but missing", subgraph); };
}

void define_control_flow(OpRegistry& registry) {
  registry.define("If", "cond!: bool -> outputs...: value<any|float6>")
      .rule(missing("then_branch"))
      .execution(Execution::core);
  registry
      .define("Loop",
              "trip_count?!: int64, cond?!: bool, initial...?: value<any|float6> -> outputs...: value<any|float6>")
      .rule(missing("body"))
      .execution(Execution::core);
  // Before opset 9, every operand has a batch axis in front.
  registry.define("Scan", "sequence_lens?: int64, inputs...: any -> outputs...: any")
      .required("num_scan_inputs", TENON_ATTRIBUTE_INT)
      .optional("directions", TENON_ATTRIBUTE_INTS)
      .rule(missing("body"))
      .execution(Execution::core);
  registry.define("Scan", "inputs...: any -> outputs...: any", 9)
      .required("num_scan_inputs", TENON_ATTRIBUTE_INT)
      .optional("scan_input_axes", TENON_ATTRIBUTE_INTS)
      .optional("scan_input_directions", TENON_ATTRIBUTE_INTS)
      .optional("scan_output_axes", TENON_ATTRIBUTE_INTS)
      .optional("scan_output_directions", TENON_ATTRIBUTE_INTS)
      .rule(missing("body"))
      .execution(Execution::core);
  registry
      .define("SequenceMap", "sequence: seq<any|float6>, others...?: value<any|float6> -> outputs...: seq<any|float6>")
      .rule(missing("body"))
      .execution(Execution::core);
}

void define_maps(OpRegistry& registry) {
  const auto define = [&registry](const char* name, std::string_view signature, void (*rule)(Rule&)) {
    return registry.define_in("ai.onnx.ml", name, signature).rule(rule).execution(Execution::core);
  };
  define("ZipMap", "X: float32 -> Z: maps<float32>", rules::zip_map)
      .optional("classlabels_int64s", TENON_ATTRIBUTE_INTS)
      .optional("classlabels_strings", TENON_ATTRIBUTE_STRINGS);
  define("DictVectorizer", "X: map<T> -> Y: T where T: float32|float64|int64|string", rules::dict_vectorizer)
      .optional("int64_vocabulary", TENON_ATTRIBUTE_INTS)
      .optional("string_vocabulary", TENON_ATTRIBUTE_STRINGS);
  define("CastMap", "X: map<float32|string> -> Y: float32|int64|string", rules::cast_map)
      .choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})
      .choice("map_form", {"DENSE", "SPARSE"})
      .attribute("max_map", 1);
}

}  // namespace

void define_flow_operators(OpRegistry& registry) {
  define_control_flow(registry);
  define_maps(registry);
  const auto define = [&registry](const char* name, std::string_view signature, void (*rule)(Rule&)) {
    return registry.define(name, signature).rule(rule).execution(Execution::core);
  };

  define("SequenceEmpty", "-> output: seq<any|float6>", rules::sequence_empty)
      .attribute("dtype", static_cast<std::int64_t>(DType::float32));
  define("SequenceConstruct", "tensors...: T -> output: seq<T> where T: any|float6", rules::sequence_construct);
  define("SequenceAt", "sequence: seq<T>, position!: int32|int64 -> tensor: T where T: any|float6", rules::sequence_at);
  define("SequenceInsert", "sequence: seq<T>, tensor: T, position?!: int32|int64 -> output: seq<T> where T: any|float6",
         rules::sequence_insert);
  define("SequenceErase", "sequence: seq<T>, position?!: int32|int64 -> output: seq<T> where T: any|float6",
         rules::sequence_erase);
  define("SequenceLength", "sequence: seq<any|float6> -> length: int64", rules::sequence_length);
  define("SplitToSequence", "input: T, split?!: int32|int64 -> output: seq<T> where T: any|float6",
         rules::split_to_sequence)
      .attribute("axis", 0)
      .attribute("keepdims", 1);
  define("ConcatFromSequence", "sequence: seq<T> -> output: T where T: any|float6", rules::concat_from_sequence)
      .required("axis", TENON_ATTRIBUTE_INT)
      .attribute("new_axis", 0);

  define("Optional", "input?: value<any|float6> -> output: value<any|float6>", rules::optional)
      .optional("type", TENON_ATTRIBUTE_TYPE);
  define("OptionalHasElement", "input?: value<any|float6> -> output: bool", rules::optional_has_element);
  define("OptionalGetElement", "input: value<T> -> output: value<T> where T: any|float6", rules::optional_get_element);
}

}  // namespace tenon
