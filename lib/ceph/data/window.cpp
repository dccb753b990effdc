#include "lib/ceph/data/window.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace poolshift::ceph {
namespace {

/// With fewer samples, a cluster's jitter would look like a queue.
constexpr std::size_t fewest_samples = 12;
/// Each width is about 1.5 times the one before, and is kept if throughput grows by this factor.
constexpr double least_gain = 1.12;
/// Objects may take this many times their best time. On a busy cluster, a wider window would gain
/// at the cost of other clients.
constexpr double most_slowing = 2.5;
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

std::shared_ptr<ObjectWindow> ObjectWindow::shared(const std::string& kind) {
    static std::mutex mutex;
    static std::map<std::string, std::weak_ptr<ObjectWindow>> windows;
    const std::scoped_lock lock(mutex);
    std::erase_if(windows, [](const auto& entry) { return entry.second.expired(); });
    auto window = windows[kind].lock();
    if (!window) windows[kind] = window = std::make_shared<ObjectWindow>();
    return window;
}

void WidthSearch::note(double mean, bool filled) {
    auto& here = means_.at(step_);
    here = here == 0 ? mean : (here + mean) / 2;
    if (shortest_ == 0 || here < shortest_) shortest_ = here;
    // The narrowest window makes no queue, so a longer time means that the cluster has slowed.
    if (step_ == 0) shortest_ += (here - shortest_) / 16;

    // Now and then the search tries a neighbouring width again: the wider and the narrower in turn.
    const auto round = ++rounds_ % (2 * rounds_remembered);
    const bool has_wider = step_ + 1 < widths.size();
    if (round == rounds_remembered && has_wider) means_.at(step_ + 1) = 0;
    if (step_ > 0 && (round == 0 || !pays(step_))) {
        means_.at(--step_) = 0;
    } else if (has_wider && filled && !queues(step_) && pays(step_ + 1)) {
        ++step_;
    }
}

bool WidthSearch::queues(std::size_t step) const {
    return means_.at(step) > most_slowing * shortest_;
}

bool WidthSearch::pays(std::size_t step) const {
    const auto rate = [&](std::size_t at) { return double(widths.at(at)) / means_.at(at); };
    const bool known = means_.at(step) > 0 && means_.at(step - 1) > 0;
    return !queues(step) && (!known || rate(step) >= least_gain * rate(step - 1));
}

void ObjectWindow::note(Clock::time_point entered) {
    const std::scoped_lock lock(mutex_);
    // An object that entered before the last resize says nothing about the present width.
    if (entered < resized_) return;
    total_ += Clock::now() - entered;
    const auto width = search_.width();
    if (++samples_ < std::max(width, fewest_samples)) return;
    search_.note(std::exchange(total_, {}).count() / double(std::exchange(samples_, 0)),
                 places_.was_filled());
    if (search_.width() == width) return;
    resized_ = Clock::now();
    places_.resize(search_.width());
}

}  // namespace poolshift::ceph
