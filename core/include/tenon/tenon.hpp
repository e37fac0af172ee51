// The whole C++ API.
#pragma once

#include "tenon/arithmetic.hpp"
#include "tenon/array.hpp"
#include "tenon/cancellation.hpp"
#include "tenon/config.hpp"
#include "tenon/eager.hpp"
#include "tenon/gradients.hpp"
#include "tenon/monitor.hpp"
#include "tenon/program.hpp"
#include "tenon/sparse.hpp"
#include "tenon/tensor.hpp"
#include "tenon/tensor_files.hpp"
#include "tenon/trace.hpp"
