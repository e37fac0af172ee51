// The rules of the operators of ai.onnx.ml that take or give maps.
#pragma once

#include "shape_inference/rule.hpp"

namespace tenon::rules {

// These two resolve `order`: the positions in their list of keys, sorted by key.
/// Of equal labels, only the last has a position.
void zip_map(Rule& rule);
void dict_vectorizer(Rule& rule);

void cast_map(Rule& rule);

}  // namespace tenon::rules
