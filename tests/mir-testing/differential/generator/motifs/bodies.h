#pragma once

#include "generator/motifs.h"

/// What the bodies of If, Loop and Scan have in common.
namespace mir::test {

/// Works on x with a few motifs, or with none. Call it in the body's scope.
Value workOn(Generator& g, Value x);

/// A value of the type of `like` that depends on y.
Value fitted(Value y, Value like);

/// Adds the op, with the operands and then what the bodies capture.
const Operation& addWithCaptures(Generator& g, Op op, std::vector<Value> operands,
                                 const std::vector<Closure>& closures);

/// One of the results. The others join the pool.
Value pickResult(Generator& g, std::vector<Value> results);

}  // namespace mir::test
