#pragma once

#include <bit>
#include <cstddef>
#include <string_view>
#include <vector>

#include "mir/support/arithmetic.h"
#include "mir/support/digest.h"

namespace mir::binary {

static_assert(std::endian::native == std::endian::little, "the file is used as it is mapped");

constexpr std::string_view kMagic = "\x89MIR\r\n\x1a\n";
constexpr uint64_t kVersion = 2;
constexpr uint64_t kTensorAlignment = 64;

/// It follows the magic. The table follows it, then the structure, and then the tensors.
struct Header {
  uint64_t version;
  Digest checksum;  ///< Of all from `fileBytes` to the end of the structure.
  uint64_t fileBytes;
  uint64_t tensorCount;
  uint64_t structureBytes;
};

struct TableRow {
  uint64_t offset;
  uint64_t bytes;
  Digest checksum;
};

/// The structure is a series of these, each followed by a row number for each of its tensors, and
/// then by its bytes. In version 1 it is the bytes of one graph, whose tensors are all the rows.
struct PartHeader {
  uint64_t kind;
  uint64_t tensorCount;
  uint64_t bytes;
};

constexpr size_t kChecksummedFrom = kMagic.size() + offsetof(Header, fileBytes);
constexpr size_t kTableOffset = kMagic.size() + sizeof(Header);

inline uint64_t aligned(uint64_t offset) { return roundUp(offset, kTensorAlignment); }

/// Small tensors lie together, so that reading a bias doesn't bring the pages of a matrix in.
std::vector<size_t> inFileOrder(const std::vector<TableRow>& table);

}  // namespace mir::binary
