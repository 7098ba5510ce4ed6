#include "converters.h"

#include <nanobind/operators.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "mir/builder.h"
#include "mir/ir/functions.h"
#include "mir/support/format.h"

namespace mir::python {
namespace {

namespace nb = nanobind;

// Python may keep a node or a value after the converter has returned, when its graph is gone.
class NodeRef {
 public:
  explicit NodeRef(const onnx::Node& node) : node_(std::make_shared<const onnx::Node*>(&node)) {}

  const onnx::Node* operator->() const {
    if (*node_ == nullptr) fail("a node and its values last only until its converter returns");
    return *node_;
  }
  void expire() { *node_ = nullptr; }
  bool operator==(const NodeRef&) const = default;

 private:
  std::shared_ptr<const onnx::Node*> node_;
};

struct ValueRef {
  NodeRef node;
  Value value;

  Value get() const { return in(node); }
  Value in(const NodeRef& expected) const {
    node->graph();
    if (node != expected) fail("the value belongs to another node");
    return value;
  }
  ValueRef with(Value other) const { return {node, other}; }
};
using ValueRefs = std::vector<ValueRef>;

std::vector<Value> valuesIn(const NodeRef& node, const ValueRefs& refs) {
  std::vector<Value> values;
  for (const ValueRef& ref : refs) values.push_back(ref.in(node));
  return values;
}

ElementType elementNamed(std::string_view name) {
  const std::optional<ElementType> element = elementTypeNamed(name);
  if (!element) fail("there is no element type {}", quote(name));
  return *element;
}

ops::Reduction reductionNamed(std::string_view name) {
  using enum ops::Reduction;
  for (const auto& [spelling, kind] :
       {std::pair("sum", Sum), {"mean", Mean}, {"product", Product}, {"min", Min}, {"max", Max}}) {
    if (name == spelling) return kind;
  }
  fail("there is no reduction {}", quote(name));
}

// A negative one counts from the end.
int64_t axisOf(Value x, int64_t axis) {
  if (axis < -x.rank() || axis >= x.rank()) fail("rank {} has no axis {}", x.rank(), axis);
  return axis < 0 ? axis + x.rank() : axis;
}

Axes axesOf(Value x, Axes axes) {
  for (int64_t& axis : axes) axis = axisOf(x, axis);
  return axes;
}

void bindDim(nb::module_& module) {
  nb::class_<Dim>(module, "Dim")
      .def(nb::init_implicit<int64_t>())
      .def_prop_ro("constant", &Dim::constant)
      .def(nb::self + nb::self)
      .def(nb::self - nb::self)   // NOLINT(misc-redundant-expression)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def(nb::self * nb::self)
      .def(int64_t() + nb::self)
      .def(int64_t() - nb::self)
      .def(int64_t() * nb::self)
      .def("__floordiv__", floorDiv, nb::is_operator())
      .def("__repr__", &Dim::toString);
}

void bindValue(nb::module_& module) {
  using Self = const ValueRef&;
  nb::class_<ValueRef>(module, "Value")
      .def("element", [](Self x) { return nameOf(x.get().element()); })
      .def("shape", [](Self x) { return x.get().shape(); })
      .def("scalar", [](Self x, double number) { return x.with(scalarLike(x.get(), number)); })
      .def("apply",
           [](Self x, std::string_view name, const ValueRefs& operands) {
             const std::optional<Function> function = functionNamed(name);
             if (!function || *function == Function::Cast)
               fail("there is no function {}", quote(name));
             return x.with(x.node->graph().add(ops::Apply{*function}, valuesIn(x.node, operands)));
           })
      .def("cast",
           [](Self x, std::string_view to) { return x.with(cast(x.get(), elementNamed(to))); })
      .def("matmul", [](Self x, Self y) { return x.with(fullyConnected(x.get(), y.in(x.node))); })
      .def("reshape", [](Self x, const Shape& shape) { return x.with(reshape(x.get(), shape)); })
      .def("broadcast",
           [](Self x, const Shape& shape) { return x.with(broadcastTo(x.get(), shape)); })
      .def("transpose",
           [](Self x, const Axes& perm) {
             return x.with(x.node->graph().add(ops::Transpose{axesOf(x.get(), perm)}, {x.get()}));
           })
      .def("slice",
           [](Self x, int64_t axis, const Dim& start, const Dim& extent, int64_t step) {
             return x.with(slice(x.get(), axisOf(x.get(), axis), start, extent, step));
           })
      .def("concat",
           [](Self x, const ValueRefs& parts, int64_t axis) {
             return x.with(concat(valuesIn(x.node, parts), axisOf(x.get(), axis)));
           })
      .def("gather",
           [](Self x, const ValueRefs& indices, int64_t axis) {
             return x.with(gather(x.get(), valuesIn(x.node, indices), axisOf(x.get(), axis)));
           })
      .def("reduce",
           [](Self x, std::string_view kind, const Axes& axes) {
             return x.with(reduce(reductionNamed(kind), x.get(), axesOf(x.get(), axes)));
           })
      .def("softmax", [](Self x, int64_t axis) {
        return x.with(x.node->graph().add(ops::Softmax{axisOf(x.get(), axis)}, {x.get()}));
      });
}

void bindNode(nb::module_& module) {
  using Self = const NodeRef&;
  using Name = std::string_view;
  const auto array = [](const Tensor& tensor) { return toPython({tensor.clone()}); };
  nb::class_<NodeRef>(module, "Node")
      .def("version", [](Self node) { return node->version(); })
      .def("input_count", [](Self node) { return node->inputCount(); })
      .def("has", [](Self node, size_t index) { return node->has(index); })
      .def("input",
           [](Self node, size_t index) {
             return ValueRef{node, node->input(index)};
           })
      .def("known", [=](Self node, size_t index) { return array(node->constant(index)); })
      .def("has_attribute", [](Self node, Name name) { return node->hasAttribute(name); })
      .def("integer", [](Self node, Name name) { return node->integer(name); })
      .def("number", [](Self node, Name name) { return node->number(name); })
      .def("text", [](Self node, Name name) { return node->text(name); })
      .def("integers", [](Self node, Name name) { return node->integers(name); })
      .def("numbers", [](Self node, Name name) { return node->numbers(name); })
      .def("tensor", [=](Self node, Name name) { return array(node->tensor(name)); })
      .def("constant",
           [](Self node, nb::handle value) {
             return ValueRef{node, constant(node->graph(), readInput(value).clone())};
           })
      .def("iota", [](Self node, const Dim& extent) {
        return ValueRef{node, iota(node->graph(), extent)};
      });
}

onnx::Results convert(const nb::object& function, const onnx::Node& node) {
  const nb::gil_scoped_acquire gil;
  NodeRef ref(node);
  const std::unique_ptr<NodeRef, void (*)(NodeRef*)> lifetime(
      &ref, [](NodeRef* each) { each->expire(); });
  try {
    return onnx::Results(valuesIn(ref, nb::cast<ValueRefs>(function(NodeRef(ref)))));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail("its converter raised {}", nb::repr(error.value()).c_str());
  }
}

}  // namespace

void bindConverters(nb::module_& module) {
  bindDim(module);
  bindValue(module);
  bindNode(module);
}

std::vector<onnx::Converter> readConverters(const nb::list& rows) {
  const auto release = [](const nb::object* function) {
    const nb::gil_scoped_acquire gil;
    delete function;
  };
  std::vector<onnx::Converter> converters;
  for (const nb::handle row : rows) {
    const std::shared_ptr<const nb::object> function(new nb::object(row[2]), release);
    converters.push_back(
        {.name = nb::cast<std::string>(row[0]),
         .since = nb::cast<int64_t>(row[1]),
         .convert = [function](const onnx::Node& node) { return convert(*function, node); },
         .domain = nb::cast<std::string>(row[3])});
  }
  return converters;
}

}  // namespace mir::python
