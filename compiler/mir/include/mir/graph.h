#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "mir/ops.h"

namespace mir {

class Graph;
class Operation;

/// One reading of a value: operand `index` of `user`, or output `index` of the graph if `user` is
/// null.
struct Use {
  Operation* user = nullptr;
  size_t index = 0;
};

/// One result of an Operation.
struct Output {
  Operation* producer = nullptr;
  Type type;
  std::string name;  ///< The model's name for this tensor; may be empty.
  std::vector<Use> uses;
};

/// A handle to an Output, valid until its operation is erased. It may be null.
class Value {
 public:
  Value() = default;
  explicit Value(Output* output) : output_(output) {}

  const Type& type() const { return output_->type; }
  ElementType element() const { return type().element; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  /// A negative axis counts from the end. Throws if there is no such axis.
  const Dim& extent(int64_t axis) const;

  Operation& producer() const { return *output_->producer; }
  Graph& graph() const;
  /// The producer's attributes, if it is a T.
  template <class T>
  const T* definedBy() const;

  std::span<const Use> uses() const { return output_->uses; }
  bool hasOneUse() const { return uses().size() == 1; }
  /// The operation that holds every use, if there is one.
  Operation* soleUser() const;

  const std::string& name() const { return output_->name; }
  void setName(std::string name) const { output_->name = std::move(name); }

  Output* output() const { return output_; }
  explicit operator bool() const { return output_ != nullptr; }
  bool operator==(const Value&) const = default;

 private:
  Output* output_ = nullptr;
};

/// A backend's choice of how to compute an operation, such as Winograd's method for a Conv. A
/// lowering rule derives one and attaches it, and Backend::compile finds it on the step's origin.
/// It never changes what the op means, so whoever doesn't know it may ignore it, and no file holds
/// it.
class BackendAlgorithm {
 public:
  virtual ~BackendAlgorithm() = default;

  /// What `mir plan` calls it.
  virtual std::string name() const = 0;
};

class Operation {
 public:
  const Op& op() const { return op_; }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&op_);
  }
  bool is(Function function) const;

  const std::vector<Value>& operands() const { return operands_; }
  Value operand(size_t index) const { return operands_.at(index); }
  size_t resultCount() const { return results_.size(); }
  Value result(size_t index = 0) const { return Value(&results_.at(index)); }
  /// An operation that defines symbols always counts as used.
  bool isUsed() const;

  /// The names of the model's nodes that this operation came from.
  const std::vector<std::string>& sources() const { return sources_; }
  void addSources(std::span<const std::string> names);
  /// Such as "node 'fc1'", to put before an error.
  std::string describe() const;

  /// Null unless a backend has chosen one.
  const BackendAlgorithm* algorithm() const { return algorithm_.get(); }
  void setAlgorithm(std::shared_ptr<const BackendAlgorithm> algorithm) {
    algorithm_ = std::move(algorithm);
  }

  Graph& graph() const { return *graph_; }
  /// Rises with each operation that the graph creates, and is never reused.
  size_t id() const { return id_; }

 private:
  friend class Graph;

  Graph* graph_ = nullptr;
  size_t id_ = 0;
  Op op_;
  std::vector<Value> operands_;
  std::vector<size_t> useSlots_;  // Where each operand's `uses` holds us, for removal in O(1).
  mutable std::vector<Output> results_;
  std::vector<std::string> sources_;
  std::shared_ptr<const BackendAlgorithm> algorithm_;
};

struct NamedValue {
  std::string name;
  Value value;
};

/// A typed SSA graph. Every operation is type-checked as it is added.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// A deep copy that shares the constants' elements, with the symbols in `fixed` replaced.
  Graph clone(const Bindings& fixed = {}) const;

  /// Except in a Body, each extent must be a constant or a lone symbol.
  Value addInput(std::string name, Type type);
  void addOutput(std::string name, Value value);
  const std::vector<NamedValue>& inputs() const { return inputs_; }
  const std::vector<NamedValue>& outputs() const { return outputs_; }

  /// Returns the first result. Throws, and adds nothing, if the type rule refuses.
  Value add(Op op, std::vector<Value> operands = {});

  /// Operations and requirements added from now on are attributed to these nodes.
  void setCurrentSources(std::vector<std::string> names) { currentSources_ = std::move(names); }

  /// Records a check for each run. Throws now if it can never hold, and drops it if it always does
  /// or is already recorded.
  void require(Requirement requirement);
  const std::vector<Requirement>& requirements() const { return requirements_; }

  /// The two must have the same type.
  void replaceAllUses(Value from, Value to);
  /// Changes an operation's attributes. Its results and the symbols it defines must stay the same.
  void replaceOp(Operation& operation, Op op);
  /// The operation must be unused, and not an input.
  void erase(Operation& operation);
  /// Erases all that the outputs don't need, except inputs.
  void eraseUnused();

  /// The inputs, the operations that define symbols, and all that the outputs need, each after its
  /// operands and the definitions of its symbols.
  /// The order depends only on the graph's structure.
  std::vector<Operation*> operations() const;
  /// The first result of each operation that defines symbols, oldest first.
  std::span<const Value> definers() const { return definers_; }
  /// The id that the next operation will get.
  size_t nextId() const { return byId_.size(); }
  /// Null if there is no such operation, or it has been erased.
  Operation* find(size_t id) const { return id < byId_.size() ? byId_[id].get() : nullptr; }
  /// The operations whose id is at least `id`, oldest first.
  std::vector<Operation*> operationsSince(size_t id) const;

 private:
  static void link(Operation& user, size_t index, Value value);
  static void unlink(Operation& user, size_t index);

  std::vector<std::unique_ptr<Operation>> byId_;
  std::vector<NamedValue> inputs_;
  std::vector<NamedValue> outputs_;
  std::vector<Value> definers_;
  std::vector<Requirement> requirements_;
  std::set<std::string> requirementKeys_;
  std::vector<std::string> currentSources_;
};

/// Throws unless the graph is acyclic, its use lists match its operands, every type follows from
/// its rule, and every symbol is an extent of an input or is defined before it is used.
void verify(const Graph& graph);

/// Reads the symbols' values off the inputs' shapes and checks the requirements on them. Errors use
/// the model's names for inputs and dimensions. A Body starts from the bindings around it.
Bindings bindInputs(const Graph& graph, std::span<const Tensor> inputs, Bindings outer = {});

inline Graph& Value::graph() const { return producer().graph(); }

template <class T>
const T* Value::definedBy() const {
  return producer().as<T>();
}

}  // namespace mir
