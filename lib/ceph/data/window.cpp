#include "lib/ceph/data/window.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace poolshift::ceph {
namespace {

/// With fewer samples, a cluster's jitter would look like a queue.
constexpr std::size_t fewest_samples = 12;
/// Each width is about 1.5 times the one before, and is kept if throughput grows by this factor.
constexpr double least_gain = 1.12;
/// A guest's request may take this many times its best time, or this many seconds longer.
constexpr double most_slowing = 2;
constexpr double unnoticed_wait = 0.005;
constexpr std::size_t probes_in_round = 3;
constexpr std::size_t objects_per_osd = 4;
/// Even one OSD needs a window this wide, if it is far away.
constexpr std::size_t least_widest = 64;
/// After this many rounds, a neighbouring width is tried again.
constexpr std::size_t rounds_remembered = 8;

}  // namespace

Budget::Share Budget::take(std::uint64_t units, const OnWaiting& waiting) {
    constexpr std::chrono::milliseconds slice{250};
    std::unique_lock turn(turn_, std::defer_lock);
    while (!turn.try_lock_for(slice)) waiting();
    std::unique_lock lock(mutex_);
    while (!room_.wait_for(lock, slice, [&] { return taken_ == 0 || taken_ + units <= units_; })) {
        lock.unlock();
        waiting();
        lock.lock();
    }
    taken_ += units;
    filled_ = filled_ || taken_ >= units_;
    lock.unlock();
    return {nullptr, [this, units](void* /*nothing*/) {
                const std::scoped_lock giving_back(mutex_);
                taken_ -= units;
                room_.notify_all();
            }};
}

void Budget::resize(std::uint64_t units) {
    const std::scoped_lock lock(mutex_);
    units_ = units;
    room_.notify_all();
}

bool Budget::was_filled() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(filled_, false);
}

std::size_t ObjectWindow::widest_for(std::size_t osds) {
    return std::clamp(objects_per_osd * osds, least_widest, WidthSearch::widths.back());
}

std::shared_ptr<ObjectWindow> ObjectWindow::shared(const std::string& kind, std::size_t widest) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<ObjectWindow>> windows;
    const std::scoped_lock lock(mutex);
    std::erase_if(windows, [](const auto& entry) { return entry.second.expired(); });
    auto window = windows[kind].lock();
    if (!window) windows[kind] = window = std::make_shared<ObjectWindow>(widest);
    return window;
}

bool GuestLatency::is_too_long(double seconds, double slowest, bool at_narrowest) {
    // On a cluster with jitter, one lucky round must not set the standard for all the others.
    smoothed_ = smoothed_ == 0 ? slowest : smoothed_ + (slowest - smoothed_) / 4;
    if (shortest_ == 0 || smoothed_ < shortest_) shortest_ = smoothed_;
    // The narrowest window makes no queue, so a longer time means that the cluster has slowed.
    if (at_narrowest) shortest_ += (smoothed_ - shortest_) / 16;
    return seconds > std::max(most_slowing * shortest_, shortest_ + unnoticed_wait);
}

void WidthSearch::note(double mean, bool filled, bool guests_wait) {
    auto& here = means_.at(step_);
    here = guests_wait && step_ > 0 ? INFINITY : here == 0 ? mean : (here + mean) / 2;

    // Now and then the search tries a neighbouring width again: the wider and the narrower in turn.
    const auto round = ++rounds_ % (2 * rounds_remembered);
    const bool has_wider = step_ + 1 < widths.size() && widths.at(step_ + 1) <= widest_;
    if (round == rounds_remembered && has_wider) means_.at(step_ + 1) = 0;
    if (step_ > 0 && (round == 0 || !pays(step_))) {
        means_.at(--step_) = 0;
    } else if (has_wider && filled && !guests_wait && pays(step_ + 1)) {
        ++step_;
    }
}

bool WidthSearch::pays(std::size_t step) const {
    const auto rate = [&](std::size_t at) { return double(widths.at(at)) / means_.at(at); };
    const bool known = means_.at(step) > 0 && means_.at(step - 1) > 0;
    return !std::isinf(means_.at(step)) && (!known || rate(step) >= least_gain * rate(step - 1));
}

std::size_t ObjectWindow::width() {
    const std::scoped_lock lock(mutex_);
    return search_.width();
}

void ObjectWindow::note(Clock::time_point entered) {
    const std::scoped_lock lock(mutex_);
    // An object that entered before the last resize says nothing about the present width.
    if (entered < resized_) return;
    total_ += Clock::now() - entered;
    ++samples_;
    end_round_if_complete();
}

void ObjectWindow::probe(const std::array<std::function<void()>, 2>& reads) {
    std::unique_lock lock(mutex_);
    if (samples_ == 0 || probes_begun_ == probes_in_round) return;
    ++probes_begun_;
    lock.unlock();
    std::array<std::chrono::duration<double>, 2> times{};
    try {
        for (std::size_t side = 0; side < reads.size(); ++side) {
            const auto start = Clock::now();
            reads.at(side)();
            times.at(side) = Clock::now() - start;
        }
    } catch (...) {
        lock.lock();
        --probes_begun_;
        throw;
    }
    lock.lock();
    for (std::size_t side = 0; side < reads.size(); ++side)
        probes_.at(side).push_back(times.at(side).count());
    end_round_if_complete();
}

void ObjectWindow::end_round_if_complete() {
    const auto width = search_.width();
    if (samples_ < std::max(width, fewest_samples) || probes_[0].size() < probes_in_round) return;
    bool guests_wait = false;
    for (std::size_t side = 0; side < probes_.size(); ++side) {
        auto times = std::exchange(probes_.at(side), {});
        std::ranges::sort(times);
        guests_wait |= latencies_.at(side).is_too_long(times[times.size() / 2], times.back(),
                                                       width == narrowest);
    }
    probes_begun_ = 0;
    search_.note(std::exchange(total_, {}).count() / double(std::exchange(samples_, 0)),
                 places_.was_filled(), guests_wait);
    if (search_.width() == width) return;
    resized_ = Clock::now();
    places_.resize(search_.width());
}

}  // namespace poolshift::ceph
