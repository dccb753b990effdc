#include "coordinator/journal/versions.hpp"

#include <fmt/core.h>

#include <boost/endian/arithmetic.hpp>

#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

/// Each key is MOVE/DESTINATION-ID/PAGE, and each value has the page's words up to its last digest.
/// The object's revision stays empty.
constexpr auto versions_object = "poolshift.versions";
constexpr std::size_t pages_at_once = 256;
using StoredPage = std::array<boost::endian::little_uint64_t, Versions::page_objects>;

std::string versions_prefix(const MoveRecord& move) {
    return fmt::format("{}/{}/", move.id, move.copy.destination_id);
}

}  // namespace

Versions VersionJournal::load(const MoveRecord& move) const {
    const auto prefix = versions_prefix(move);
    Versions versions;
    for (std::string after;;) {
        const auto pages = state.store.list(versions_object, prefix, after, pages_at_once);
        for (const auto& [key, bytes] : pages) {
            StoredPage words{};
            bytes.copy(reinterpret_cast<char*>(words.data()), sizeof words);
            std::ranges::copy(words,
                              versions.pages[std::stoull(key.substr(prefix.size()))].begin());
            after = key;
        }
        if (pages.size() < pages_at_once) return versions;
    }
}

void VersionJournal::save(const MoveRecord& move, Versions& versions) {
    if (versions.unsaved.empty()) return;
    {
        const std::scoped_lock lock(state.memory);
        state.have_versions.insert(move.id);
    }
    while (!versions.unsaved.empty()) {
        Transaction change;
        auto page = versions.unsaved.begin();
        for (; page != versions.unsaved.end() && change.set.size() < pages_at_once; ++page) {
            StoredPage words{};
            std::ranges::copy(versions.pages.at(*page), words.begin());
            std::string bytes(reinterpret_cast<const char*>(words.data()), sizeof words);
            bytes.erase(bytes.find_last_not_of('\0') + 1);
            change.set[versions_prefix(move) + std::to_string(*page)] = std::move(bytes);
        }
        state.store.commit(versions_object, change);
        versions.unsaved.erase(versions.unsaved.begin(), page);
    }
}

void VersionJournal::prune() {
    // The character after the slash leads past all the keys of one move.
    for (std::string after; !state.versions_listed;) {
        const auto first = state.store.list(versions_object, "", after, 1);
        const std::scoped_lock lock(state.memory);
        state.versions_listed = first.empty();
        for (const auto& [key, bytes] : first) {
            const auto move = key.substr(0, key.find('/'));
            if (key != Store::revision_key) state.have_versions.insert(move);
            after = move + "0";
        }
    }
    std::unique_lock lock(state.memory);
    auto ended = state.have_versions;
    std::erase_if(ended, [&](const auto& move) { return state.live.jobs.moves.contains(move); });
    lock.unlock();
    for (const auto& move : ended) {
        for (bool more = true; more;) {
            Transaction change;
            for (const auto& page :
                 state.store.list(versions_object, move + "/", "", pages_at_once))
                change.erase.push_back(page.first);
            more = change.erase.size() == pages_at_once;
            state.store.commit(versions_object, change);
        }
        const std::scoped_lock erasing(state.memory);
        state.have_versions.erase(move);
    }
}

}  // namespace poolshift
