// doctest and the tools that most tests need.
#pragma once

#include <doctest/doctest.h>

#include "tests/support/errors.hpp"
#include "tests/support/onnx_text.hpp"
#include "tests/support/run_tables.hpp"
#include "tests/support/tensors.hpp"
#include "tests/support/type_tables.hpp"
