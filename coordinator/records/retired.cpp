#include "coordinator/records/retired.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift {
namespace {

template <class Key>
std::vector<Retired> all_at(const std::multimap<Key, const Retired*>& index, const Key& key) {
    std::vector<Retired> all;
    for (auto [one, end] = index.equal_range(key); one != end; ++one) all.push_back(*one->second);
    return all;
}

}  // namespace

std::string Retired::name_in_trash() const {
    return overwritten_by ? MoveNames(*overwritten_by).staging()
                          : MoveNames(move).retired(name.name);
}

std::string Retired::digest_with(ImageInfo info, const std::string& versions) const {
    info.trashed = false;
    return fingerprint(info, MoveNames(move)) + versions;
}

bool has_changed(const Retired& retired, ImageReader& storage) {
    return retired.digest &&
           !retired.digest->ends_with(storage.version_digest(retired.image, ignore_progress));
}

std::vector<ReplayedSnapshot> reversed(std::vector<ReplayedSnapshot> snapshots) {
    for (auto& one : snapshots) std::swap(one.source, one.destination);
    return snapshots;
}

RetiredIndex::RetiredIndex(const std::vector<Retired>& all) {
    for (const auto& retired : all) put(retired);
}

void RetiredIndex::put(const Retired& retired) {
    const std::scoped_lock lock(mutex_);
    erase(retired.move);
    const auto* kept = &(by_move_[retired.move] = retired);
    by_name_.emplace(retired.name, kept);
    by_image_[retired.image] = kept;
    by_successor_.emplace(retired.successor, kept);
}

void RetiredIndex::erase(const std::string& move) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_move_.find(move);
    if (found == by_move_.end()) return;
    const auto* gone = &found->second;
    const auto drop = [&](auto& index, const auto& key) {
        auto entry = index.lower_bound(key);
        while (entry->second != gone) ++entry;
        index.erase(entry);
    };
    drop(by_name_, gone->name);
    drop(by_successor_, gone->successor);
    // A backup from before an undo can bring a second record of the image back.
    if (const auto known = by_image_.find(gone->image);
        known != by_image_.end() && known->second == gone)
        by_image_.erase(known);
    by_move_.erase(found);
}

std::optional<Retired> RetiredIndex::find(const ImageRef& image) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_image_.find(image);
    return found == by_image_.end() ? std::nullopt : std::optional(*found->second);
}

std::optional<Retired> RetiredIndex::of_move(const std::string& move) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_move_.find(move);
    return found == by_move_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Retired> RetiredIndex::leading_to(const ImageRef& image) const {
    const std::scoped_lock lock(mutex_);
    return all_at(by_successor_, image);
}

std::optional<Retired> RetiredIndex::find(const ImageSpec& name) const {
    const auto all = named(name);
    return all.empty() ? std::nullopt : std::optional(std::ranges::max(all, {}, &Retired::move));
}

std::vector<Retired> RetiredIndex::named(const ImageSpec& name) const {
    const std::scoped_lock lock(mutex_);
    return all_at(by_name_, name);
}

std::vector<Retired> RetiredIndex::since(const ImageRef& image) const {
    const std::scoped_lock lock(mutex_);
    std::vector<Retired> moves;
    // A backup from before an undo can make the records form a loop.
    for (auto next = find(image); next && (moves.empty() || next->move > moves.back().move);
         next = find(moves.back().successor))
        moves.push_back(std::move(*next));
    return moves;
}

Retired RetiredIndex::latest(Retired retired) const {
    auto later = since(retired.successor);
    return later.empty() || later.front().move < retired.move ? std::move(retired)
                                                              : std::move(later.back());
}

std::string RetiredIndex::whereabouts(const Retired& first) const {
    const auto tell = [](const Retired& one) {
        return fmt::format("to {}{}, by move {}", to_string(one.location.image),
                           one.at ? " at " + to_string(*one.at) : "", one.move);
    };
    const auto last = latest(first);
    return "moved " + tell(first) + (last.move == first.move ? "" : ", and last " + tell(last));
}

std::vector<Retired> RetiredIndex::newest(std::size_t limit, const std::string& before) const {
    const std::scoped_lock lock(mutex_);
    std::vector<Retired> all;
    for (auto one = before.empty() ? by_move_.end() : by_move_.lower_bound(before);
         one != by_move_.begin() && all.size() < limit;) {
        all.push_back((--one)->second);
    }
    return all;
}

}  // namespace poolshift
