#include "agents/host/levelled_folder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "agents/host/seen.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/migration.hpp"

namespace poolshift::agent {
namespace {

constexpr auto level_file = "level";

/// The guard's two files are copies, which the agent writes afresh and never needs to read.
bool is_copy(const std::string& name) { return name == "guard" || name == "fleet-guard"; }

/// Only level 1's engine wrote files with these names.
bool is_of_level_1(const std::string& name) {
    return name.starts_with("cutover-") || name.starts_with("throttle-");
}

void require_known(const std::string& name) {
    if (is_copy(name) || name == level_file || name == "epoch" || name.starts_with("guest-") ||
        is_of_level_1(name))
        return;
    throw Error(code::bad_record, fmt::format("the state file '{}' is of an unknown kind", name),
                "Run the version that wrote it. If it is not poolshift's, move it away.");
}

std::string relevel_lines(const std::string& content) {
    std::string lines;
    for (std::size_t start = 0; start < content.size();) {
        const auto end = std::min(content.find('\n', start), content.size());
        lines += relevel(std::string_view(content).substr(start, end - start));
        if (end < content.size()) lines += '\n';
        start = end + 1;
    }
    return lines;
}

/// The guard's files have thousands of entries, which are encoded after their first line.
bool is_current(std::string_view copy) {
    const auto level = fmt::format("\"level\":{}", fleet_level().writing);
    return copy.substr(0, copy.find('\n')).find(level) != std::string_view::npos;
}

}  // namespace

LevelledFolder::LevelledFolder(std::unique_ptr<StateFolder> inner) : inner_(std::move(inner)) {
    for (const auto& [name, content] : inner_->read("")) {
        require_known(name);
        if (is_of_level_1(name)) require_no_level_1_cutover(content);
        if (name != level_file) continue;
        // Files of level 1 stay as they are, until a coordinator says that the fleet has left it.
        if (const auto levels = decode<SeenLevel>(content).levels; levels.oldest > 1)
            adopt_level(levels);
    }
}

std::map<std::string, std::string> LevelledFolder::read(const std::string& prefix) {
    return inner_->read(prefix);
}

void LevelledFolder::write(const std::string& name, const std::string& content) {
    const std::shared_lock lock(mutex_);
    // The content may have been encoded before a change of level that is already acknowledged.
    inner_->write(name, is_copy(name) && is_current(content) ? content : relevel_lines(content));
}

void LevelledFolder::remove(const std::string& name) {
    const std::shared_lock lock(mutex_);
    inner_->remove(name);
}

void LevelledFolder::follow_fleet() {
    const auto levels = fleet_level();
    if (levels.generation == rewritten_for_) return;
    const auto files = [&] {
        // Waits out the writes that began at the earlier level.
        const std::scoped_lock lock(mutex_);
        return inner_->read("");
    }();
    // The level is written first, so that after a crash no program starts that can read only some
    // of the files.
    inner_->write(level_file, encode(SeenLevel{levels}));
    for (const auto& [name, old] : files) {
        const std::scoped_lock lock(mutex_);
        if (is_of_level_1(name)) {
            inner_->remove(name);
            continue;
        }
        const auto content = inner_->read(name)[name];
        try {
            if (const auto next = relevel_lines(content); next != content)
                inner_->write(name, next);
        } catch (const Error& error) {
            if (!is_copy(name) || !needs_operator(error)) throw;
            inner_->remove(name);
        }
    }
    // The fleet may settle while this agent is down, and its next version may know only this level.
    const int level = levels.writing;
    inner_->write(level_file, encode(SeenLevel{{level, level, level, levels.generation}}));
    rewritten_for_ = levels.generation;
}

}  // namespace poolshift::agent
