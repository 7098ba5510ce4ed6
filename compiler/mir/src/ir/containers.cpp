// The Tensors that hold other Tensors.

#include <algorithm>
#include <atomic>

#include "ir/tensor_storage.h"
#include "mir/ir/sequences.h"
#include "mir/support/format.h"

namespace mir {
namespace {

// Slots that several sequences share, each of which sees a stretch of them. A slot is written once,
// by the first sequence to grow into it.
struct SharedSlots {
  std::vector<Tensor> slots;
  // The written ones.
  std::atomic<size_t> begin = 0;
  std::atomic<size_t> end = 0;
};

}  // namespace

// A container has either items of its own, or a stretch of shared slots.
struct TensorStorage::Items : std::vector<Tensor> {
  explicit Items(std::vector<Tensor> own) : std::vector<Tensor>(std::move(own)), visible(*this) {}
  Items(std::shared_ptr<SharedSlots> slots, size_t first, size_t count)
      : shared(std::move(slots)), first(first), visible(shared->slots.data() + first, count) {}

  std::shared_ptr<SharedSlots> shared;
  size_t first = 0;
  std::span<const Tensor> visible;
};

namespace {

using Items = TensorStorage::Items;

void checkItem(const Tensor& holder, const Tensor& item) {
  const Container inner =
      holder.container() == Container::OptionalSequence ? Container::Sequence : Container::None;
  if (item.element() != holder.element() || item.container() != inner || item.isOnDevice()) {
    fail("{} can't hold {}{}", holder.type().toString(), item.type().toString(),
         item.isOnDevice() ? " on a device" : "");
  }
}

Tensor stretchOf(const std::shared_ptr<SharedSlots>& shared, ElementType element, size_t first,
                 size_t count) {
  return TensorStorage::containerOf(Container::Sequence, element,
                                    std::make_shared<Items>(shared, first, count));
}

// An equal sequence, in slots of its own with room at both ends.
Tensor withRoom(const Tensor& sequence) {
  const std::span<const Tensor> items = sequence.items();
  const size_t room = items.size() / 2 + 1;
  const auto shared = std::make_shared<SharedSlots>();
  shared->slots.resize(room + items.size() + room);
  std::copy(items.begin(), items.end(), &shared->slots[room]);
  shared->begin = room;
  shared->end = room + items.size();
  return stretchOf(shared, sequence.element(), room, items.size());
}

// Moves an edge of the written slots, unless another sequence has already done so.
bool claim(std::atomic<size_t>& edge, size_t from, size_t to) {
  return edge.compare_exchange_strong(from, to);
}

Tensor appended(const Tensor& sequence, const Tensor& item) {
  const Items& items = TensorStorage::itemsOf(sequence);
  const size_t end = items.first + items.visible.size();
  if (!items.shared || end == items.shared->slots.size() || !claim(items.shared->end, end, end + 1))
    return appended(withRoom(sequence), item);
  items.shared->slots[end] = item;
  return stretchOf(items.shared, sequence.element(), items.first, items.visible.size() + 1);
}

Tensor prepended(const Tensor& sequence, const Tensor& item) {
  const Items& items = TensorStorage::itemsOf(sequence);
  if (!items.shared || items.first == 0 ||
      !claim(items.shared->begin, items.first, items.first - 1))
    return prepended(withRoom(sequence), item);
  items.shared->slots[items.first - 1] = item;
  return stretchOf(items.shared, sequence.element(), items.first - 1, items.visible.size() + 1);
}

Tensor withoutOneEnd(const Tensor& sequence, bool isFront) {
  const Items& items = TensorStorage::itemsOf(sequence);
  if (!items.shared) return withoutOneEnd(withRoom(sequence), isFront);
  const size_t first = isFront ? items.first + 1 : items.first;
  return stretchOf(items.shared, sequence.element(), first, items.visible.size() - 1);
}

}  // namespace

const Items& TensorStorage::itemsOf(const Tensor& container) {
  return static_cast<const Items&>(*container.items_);
}

Tensor TensorStorage::containerOf(Container container, ElementType element,
                                  std::shared_ptr<const Items> items) {
  Tensor tensor;
  tensor.element_ = element;
  tensor.container_ = container;
  tensor.shape_ = items->visible.empty() ? Extents() : items->visible[0].shape();
  tensor.items_ = std::move(items);
  return tensor;
}

Tensor Tensor::holding(Container container, ElementType element, std::vector<Tensor> items) {
  const size_t count = items.size();
  Tensor tensor =
      TensorStorage::containerOf(container, element, std::make_shared<Items>(std::move(items)));
  if (container == Container::None || (container != Container::Sequence && count > 1))
    fail("{} can't hold {} items", tensor.type().toString(), count);
  for (const Tensor& item : tensor.items()) checkItem(tensor, item);
  return tensor;
}

std::span<const Tensor> Tensor::items() const {
  return items_ ? TensorStorage::itemsOf(*this).visible : std::span<const Tensor>();
}

Tensor withItemInserted(const Tensor& sequence, size_t position, const Tensor& item) {
  checkItem(sequence, item);
  if (position == sequence.items().size()) return appended(sequence, item);
  if (position == 0) return prepended(sequence, item);
  std::vector<Tensor> items(sequence.items().begin(), sequence.items().end());
  items.insert(items.begin() + static_cast<ptrdiff_t>(position), item);
  return Tensor::holding(Container::Sequence, sequence.element(), std::move(items));
}

Tensor withItemErased(const Tensor& sequence, size_t position) {
  if (position == 0 || position + 1 == sequence.items().size())
    return withoutOneEnd(sequence, /*isFront=*/position == 0);
  std::vector<Tensor> items(sequence.items().begin(), sequence.items().end());
  items.erase(items.begin() + static_cast<ptrdiff_t>(position));
  return Tensor::holding(Container::Sequence, sequence.element(), std::move(items));
}

}  // namespace mir
