#include "coordinator/records/retired.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift {

RetiredIndex::RetiredIndex(const std::vector<Retired>& all) {
    for (const auto& retired : all) put(retired);
}

void RetiredIndex::put(const Retired& retired) {
    const std::scoped_lock lock(mutex_);
    erase(retired.move);
    const auto* kept = &(by_move_[retired.move] = retired);
    by_name_.emplace(retired.name, kept);
    by_image_[retired.image] = kept;
    by_successor_[retired.successor] = kept;
}

void RetiredIndex::erase(const std::string& move) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_move_.find(move);
    if (found == by_move_.end()) return;
    auto named = by_name_.lower_bound(found->second.name);
    while (named->second != &found->second) ++named;
    by_name_.erase(named);
    by_image_.erase(found->second.image);
    if (const auto led = by_successor_.find(found->second.successor);
        led != by_successor_.end() && led->second == &found->second)
        by_successor_.erase(led);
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

std::optional<Retired> RetiredIndex::leading_to(const ImageRef& image) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_successor_.find(image);
    return found == by_successor_.end() ? std::nullopt : std::optional(*found->second);
}

std::optional<Retired> RetiredIndex::find(const ImageSpec& name) const {
    const auto all = named(name);
    return all.empty() ? std::nullopt : std::optional(std::ranges::max(all, {}, &Retired::move));
}

std::vector<Retired> RetiredIndex::named(const ImageSpec& name) const {
    const std::scoped_lock lock(mutex_);
    std::vector<Retired> all;
    for (auto [one, end] = by_name_.equal_range(name); one != end; ++one)
        all.push_back(*one->second);
    return all;
}

Retired RetiredIndex::latest(Retired retired) const {
    const std::scoped_lock lock(mutex_);
    // Each move makes a new image, so only a damaged journal has a loop.
    for (auto left = by_move_.size(); left > 0; --left) {
        auto next = find(retired.successor);
        if (!next) break;
        retired = std::move(*next);
    }
    return retired;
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
