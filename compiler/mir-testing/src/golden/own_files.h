#pragma once

#include <filesystem>
#include <set>

namespace mir::checking {

/// Paths that are relative to one folder.
using Files = std::set<std::filesystem::path>;

/// The key of data.json that lists what `mir golden` wrote.
inline constexpr const char* kWrittenKey = "written_by_mir_golden";

/// All but the folders, at any depth. It follows no link, and is empty if there is no such folder.
Files filesUnder(const std::filesystem::path& folder);

/// The folders that lead to these files.
Files foldersOf(const Files& files);

/// The files that an earlier golden wrote in this folder, whose path is canonical.
Files ownFilesOf(const std::filesystem::path& folder);

}  // namespace mir::checking
