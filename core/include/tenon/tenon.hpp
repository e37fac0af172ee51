// The whole C++ API.
#pragma once

#include "tenon/config.hpp"
#include "tenon/program.hpp"
#include "tenon/tensor.hpp"
#include "tenon/tensor_files.hpp"
