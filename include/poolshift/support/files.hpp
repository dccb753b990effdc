#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace poolshift {

/// Returns nothing if the file does not exist. Any other failure throws.
std::optional<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes);

/// Replaces the file in one step, and returns once that would survive a power cut.
void write_file(const std::filesystem::path& path, std::string_view content,
                std::filesystem::perms mode = std::filesystem::perms(0644));

/// Creates the folder with its parents, for its owner alone, unless it exists.
void make_private_folder(const std::filesystem::path& path);

/// Keeps every other process from locking the same folder while the result lives.
std::shared_ptr<void> lock_folder(const std::filesystem::path& folder);

}  // namespace poolshift
