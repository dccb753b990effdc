#include "lib/ceph/data/head_copier.hpp"

#include <fmt/core.h>

#include "lib/ceph/data/object_copier.hpp"
#include "lib/ceph/data/window.hpp"
#include "lib/ceph/metadata.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

/// Gives the destination the source's size and, for a clone, the source's parent overlap. Only
/// shrinking an image can shorten its overlap.
void match_size(const Image& source, Image& destination) {
    const bool inherits_more = destination.parent_overlap() > source.parent_overlap();
    if (!inherits_more && destination.size() == source.size()) return;
    const auto opened = OpenImage::writing(destination.pool(), destination.id());
    if (inherits_more) opened.resize(source.parent_overlap());
    opened.resize(source.size());
    destination = destination.reread(no_snapshot);
}

class HeadCopier {
public:
    HeadCopier(const Image& head, const ObjectPairs& pairs, const HeadPass& pass,
               Versions& versions, const OnProgress& progress)
        : head_(head),
          pairs_(pairs),
          pass_(pass),
          object_size_(head.layout().object_size),
          versions_(versions),
          progress_(progress) {}

    std::string run() {
        auto swept_from = ObjectWindow::Clock::now();
        const auto on_changed = [&](std::vector<ObjectPair>& changed) {
            state_.sweeping += ObjectWindow::Clock::now() - swept_from;
            report();
            if (!changed.empty()) copy(changed);
            swept_from = ObjectWindow::Clock::now();
        };
        auto digest = pairs_.for_each_changed(versions_, on_changed, pass_.sweep);
        if (copier_) copier_->finish();
        return digest;
    }

private:
    /// An object that has become equal, or a piece of one if `digest` is zero.
    struct Done {
        std::uint64_t bytes = 0;
        std::uint64_t object = 0;
        std::uint64_t digest = 0;
        bool gained = false;
    };

    void copy(std::vector<ObjectPair>& changed) {
        if (!copier_) prepare();
        copier_.value().announce(changed);
        for_each_index(changed.size(), threads_,
                       [&](std::size_t index) { make_equal(changed, index); });
        report();
    }

    /// Each kind of object and pair of pools has its own window, since only those times compare.
    void prepare() {
        const auto& copier = copier_.emplace(head_, pairs_, pass_);
        threads_ = ObjectWindow::widest_for(copier.osds());
        const auto pools = to_string(pairs_.from().objects().pool().spec()) + " " +
                           to_string(pairs_.to().objects().pool().spec());
        for (std::size_t kind = 0; kind < windows_.size(); ++kind) {
            windows_.at(kind) =
                copier.writes_in_pieces()
                    ? std::make_shared<ObjectWindow>(threads_)
                    : ObjectWindow::shared(fmt::format("{} {} {}", kind, object_size_, pools),
                                           threads_);
        }
        // Under a bandwidth limit, at most half a second's worth of data is in flight.
        if (pass_.bandwidth > 0) {
            threads_ = std::clamp<std::size_t>(pass_.bandwidth / 2 / object_size_,
                                               ObjectWindow::narrowest, threads_);
        }
    }

    void note(const Done& done) {
        const std::scoped_lock lock(done_mutex_);
        done_.push_back(done);
    }

    /// The callback may write the journal. Other threads go on meanwhile, but not for long, since
    /// it may also be waiting for a bandwidth limit.
    bool may_go_on() {
        const std::scoped_lock lock(done_mutex_);
        return pass_.bandwidth == 0 && done_.size() < threads_ / 4;
    }

    void report() {
        std::unique_lock lock(mutex_, std::try_to_lock);
        if (!lock && may_go_on()) return;
        if (!lock) lock.lock();
        // Once the caller has stopped the work, its other threads stop too.
        if (stopped_) std::rethrow_exception(stopped_);
        std::unique_lock taking(done_mutex_);
        const auto all = std::exchange(done_, {});
        taking.unlock();
        for (const auto& done : all) {
            state_.bytes_written += done.bytes;
            if (done.digest == 0) continue;
            versions_.set(done.object, done.digest);
            ++state_.objects_compared;
            if (done.gained) ++state_.objects_gained;
        }
        try {
            progress_(state_);
        } catch (...) {
            stopped_ = std::current_exception();
            throw;
        }
    }

    /// Threads enter the window one at a time, so moves take turns.
    void make_equal(std::vector<ObjectPair>& batch, std::size_t index) {
        auto& pair = batch[index];
        auto& window = *windows_.at((pair.copy.exists() ? 2U : 0U) +
                                    (pair.source.size > object_size_ / 2 ? 1U : 0U));
        std::uint64_t unreported = 0;
        const Budget::OnWaiting waiting = [this] { report(); };
        const ObjectCopier::OnWritten written = [&](std::uint64_t bytes) {
            unreported += bytes;
            if (!copier_.value().writes_in_pieces()) return;
            note({std::exchange(unreported, 0)});
            report();
        };
        std::unique_lock turn(turn_);
        report();
        auto place = window.enter(waiting);
        turn.unlock();
        const auto entered = ObjectWindow::Clock::now();
        copier_.value().make_equal(pair, written, waiting);
        window.note(entered);
        // `report` waits for the bandwidth limit, so the object leaves the window first.
        place.reset();
        note({unreported, pair.object, pairs_.digest_of(pair), !pair.compared_before});
        if (index + window.width() < batch.size())
            probe(window, batch[std::min(index + threads_, batch.size() - 1)].object, pair.object);
        report();
    }

    /// Reads a block of each side as a guest would, from objects that are in no cache of the OSDs.
    void probe(ObjectWindow& window, std::uint64_t unread, std::uint64_t written) const {
        window.probe({[&] { pairs_.from().objects().touch(unread); },
                      [&] { pairs_.to().objects().touch(written); }});
    }

    const Image& head_;
    const ObjectPairs& pairs_;
    const HeadPass& pass_;
    const std::uint64_t object_size_;
    std::optional<ObjectCopier> copier_;
    std::size_t threads_ = 0;
    /// The four windows are for objects that are new or not, and at most half full or not.
    std::array<std::shared_ptr<ObjectWindow>, 4> windows_;
    std::mutex turn_;
    std::mutex done_mutex_;
    std::vector<Done> done_;
    /// This lock guards the fields below.
    std::mutex mutex_;
    Versions& versions_;
    const OnProgress& progress_;
    PassProgress state_;
    std::exception_ptr stopped_;
};

}  // namespace

std::string copy_head(const Pool& from, const Pool& to, const HeadPass& pass, Versions& versions,
                      const OnProgress& progress) {
    std::optional<Image> head;
    std::optional<Image> snapshot;
    std::optional<Image> destination;
    at_once({[&] { head = Image::read(from, pass.source.id); },
             [&] { destination = Image::read(to, pass.destination.id); },
             [&] {
                 if (pass.at != no_snapshot) snapshot = Image::read(from, pass.source.id, pass.at);
             }});
    const auto& source = snapshot ? *snapshot : head.value();
    match_size(source, destination.value());
    const ObjectPairs pairs(source, destination.value(), Parents::proved_equal);
    auto digest = HeadCopier(head.value(), pairs, pass, versions, progress).run();
    // A snapshot that is removed under a reader gives wrong data, and no error.
    if (snapshot && !has_snapshot(from, pass.source.id, pass.at)) fail(-ENOENT, "open a snapshot");
    return digest;
}

}  // namespace poolshift::ceph
