// The family that moves rows between jagged and dense tensors. Its operators share one unit,
// because each unit pays for torch's headers.
#include "jagged_dense/length_operators.hpp"
#include "jagged_dense/offset_operators.hpp"
#include "jagged_dense/product_operators.hpp"
