#include <fmt/core.h>

#include <algorithm>

#include "poolshift/cutover/claim.hpp"
#include "poolshift/cutover/rescue.hpp"
#include "poolshift/cutover/verdict.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {
namespace {

constexpr Millis beat_interval = std::chrono::seconds(2);
/// A rescuer whose claim has not changed for this long is taken for dead.
constexpr Millis rescuer_patience = std::chrono::seconds(20);
/// A rescue from another host pings this often: a living QEMU can miss a ping if an OSD stalls.
constexpr int pings = 3;

class Rescuer {
public:
    Rescuer(const Rescue& rescue, StoredClaim claim)
        : rescue_(rescue),
          storage_(rescue.storage),
          claim_(std::move(claim)),
          request_(claim_->request) {}

    Claim run() {
        effect("take-claim", [&] { take(); });
        effect("blocklist", [&] { blocklist(); });
        // A reopen fences its source only once the guest may have run on the overlay.
        if (request_.reopens() && claim_->data != DataIn::source)
            effect("fence", [&] { withdraw(storage_, request_); });
        // The verdict is stored before it is acted on, since a merge changes the evidence for it.
        const auto data = rescue_.verdict ? *rescue_.verdict : judge();
        store(data == DataIn::overlay ? DataIn::leaving : data);
        if (data == DataIn::overlay) merge();
        claim_.close(storage_, rescue_.effects);
        return *claim_;
    }

private:
    template <class Function>
    void effect(std::string_view name, Function&& function) {
        rescue_.effects.run(request_.move, name, std::forward<Function>(function));
    }

    bool is_own(const CephClient& client) const { return storage_.self(client.cluster) == client; }
    bool has_overlay() const { return !request_.overlay.id.empty(); }
    bool has_destination() const { return !request_.reopens(); }

    /// QEMU may have opened an image that the agent did not live to record. But once the
    /// destination may be the guest's disk, its watcher may be a new QEMU, which is left alone.
    void add_watchers(Claim& claim) const {
        std::vector<ImageRef> images;
        if (has_overlay()) images.push_back(request_.overlay);
        if (has_destination() && claim.data != DataIn::switching &&
            claim.data != DataIn::destination)
            images.push_back(request_.destination);
        for (const auto& image : images) {
            for (const auto& address : storage_.watchers(image)) {
                const CephClient client{image.pool.cluster, address};
                if (std::ranges::count(claim.clients, client) +
                        std::ranges::count(claim.qemu, client) ==
                    0)
                    claim.qemu.push_back(client);
            }
        }
    }

    /// A ping without an answer takes seconds, so only the first image that QEMU watches is pinged.
    void require_silent(const std::vector<CephClient>& qemu) const {
        for (const auto& image : {request_.overlay, request_.source, request_.destination}) {
            const auto is_qemu = [&](const std::string& address) {
                return std::ranges::count(qemu, CephClient{image.pool.cluster, address}) > 0;
            };
            if (image.id.empty() || std::ranges::none_of(storage_.watchers(image), is_qemu))
                continue;
            bool answers = false;
            for (int ping = 0; !answers && ping < (rescue_.from_other_host ? pings : 1); ++ping)
                answers = std::ranges::any_of(storage_.live_watchers(image), is_qemu);
            if (!answers) return;
            throw Error(code::guest_alive, fmt::format("a running QEMU has {} open",
                                                       to_string(request_.relocation.from)));
        }
    }

    /// A QEMU that came back would open the source in the destination's place, and overwrite it.
    void require_all_known() const {
        if (!claim_->opening ||
            (has_destination() && !storage_.watchers(request_.destination).empty()))
            return;
        throw Error(
            code::guest_alive,
            fmt::format("the guest's last QEMU was about to open {}, and may only be cut off",
                        to_string(request_.relocation.from)),
            fmt::format("Once that QEMU has ended or its host is off, run `poolshift recover {}`.",
                        request_.move));
    }

    /// The claim is taken first, so that an agent which is only slow cannot pivot any more.
    void take() {
        auto found = *claim_;

        if (!found.rescued && request_.has_writer()) {
            if (rescue_.from_other_host) require_all_known();
            add_watchers(found);
            require_silent(found.qemu);
        }
        const std::array own{storage_.self(request_.source.pool.cluster),
                             storage_.self(request_.destination.pool.cluster)};
        claim_.change(storage_, [&](Claim& claim) {
            claim.holder = Holder::rescuer;
            claim.rescued = true;
            claim.qemu = found.qemu;
            if (rescue_.seen_on_snapshot) claim.on_snapshot = true;
            ++claim.beats;
            for (const auto& client : own) {
                if (std::ranges::count(claim.clients, client) == 0) claim.clients.push_back(client);
            }
        });
    }

    /// Each blocklisting takes the monitors a moment, so each is recorded in the claim. That shows
    /// that this rescuer lives, and spares the next rescuer the work.
    void blocklist() {
        auto others = claim_->qemu;
        std::ranges::copy_if(claim_->clients, std::back_inserter(others),
                             [&](const CephClient& one) { return !is_own(one); });
        for (const auto& client : others) {
            storage_.blocklist({client});
            claim_.change(storage_, [&](Claim& claim) {
                std::erase(claim.qemu, client);
                std::erase(claim.clients, client);
            });
        }
    }

    void store(DataIn data) {
        claim_.change(storage_, [&](Claim& claim) {
            claim.data = data;
            claim.synced_at = 0;
            claim.overlay_versions.reset();
            claim.committing.reset();
        });
    }

    /// Returns a callback that keeps changing the claim, to show that this rescuer lives.
    OnProgress beats() {
        return [this, last = rescue_.clock.now()](const PassProgress& /*progress*/) mutable {
            if (rescue_.clock.now() - last < beat_interval) return;
            claim_.change(storage_, [](Claim& claim) { ++claim.beats; });
            last = rescue_.clock.now();
        };
    }

    /// A pivot onto the destination closes the source, which frees its lock.
    bool kept_source_open() const {
        return claim_->data != DataIn::leaving &&
               std::ranges::count(storage_.lock_owners(request_.source), request_.watcher) > 0;
    }

    bool answer(Question question) {
        const auto sides = copy_sides(request_);
        const auto last_write = [&] { return storage_.last_write(sides.top, sides.format); };
        switch (question) {
            case Question::overlay_changed:
                return storage_.prepare_digest(request_.overlay)() != claim_->overlay_versions;
            case Question::source_changed:
                return storage_.version_digest(request_.source, beats()) != claim_->digest;
            case Question::disks_differ:
                return storage_.disks_differ(sides, request_.source, 0, beats());
            case Question::later_writes_differ:
                return storage_.disks_differ(sides, request_.source, last_write(), beats());
            case Question::shown_unpivoted: return rescue_.seen_unpivoted || kept_source_open();
            case Question::source_is_later:
                return storage_.last_write_below(request_.overlay, request_.source) > last_write();
            case Question::overlay_is_ahead: break;
        }
        return storage_.overlay_is_ahead(request_.overlay, request_.source);
    }

    /// Describes the last writes to the operator, who knows if the host's clock can be trusted.
    std::string evidence() const {
        const auto written = [&](const ImageRef& image, DiskFormat format) {
            const std::chrono::nanoseconds stamp(storage_.last_write(image, format));
            return to_string(Time(std::chrono::floor<Millis>(stamp)));
        };
        auto text = "by its writers' clocks, the source was last written to at " +
                    written(request_.source, DiskFormat::raw);
        if (has_overlay())
            text += ", the overlay at " + written(request_.overlay, DiskFormat::overlay);
        if (has_destination())
            text += ", and the destination at " + written(request_.destination, DiskFormat::raw);
        if (request_.terms.background) text += ". A block copy in the background writes late";
        if (has_destination() && kept_source_open())
            text += ". QEMU still had the source open, which it closes after a pivot";
        return text;
    }

    DataIn judge() {
        for (Answers answers;;) {
            const auto verdict = verdict_on(*claim_, answers);
            if (const auto* data = std::get_if<DataIn>(&verdict)) return *data;
            if (const auto* doubt = std::get_if<Doubt>(&verdict)) {
                throw Error(code::images_diverged,
                            fmt::format("{}, and then QEMU ended; {}", doubt->why, evidence()),
                            remedy_by_choice(request_.move));
            }
            const auto question = std::get<Question>(verdict);
            answers[question] = answer(question);
        }
    }

    /// Merges the overlay into the source, which the definitions on all other hosts still name.
    void merge() {
        const auto beat = beats();
        try {
            effect("merge-overlay",
                   [&] { storage_.merge_overlay(request_.overlay, request_.source, beat); });
            return store(DataIn::source);
        } catch (const Error& error) {
            if (error.code() != code::no_space || !has_destination()) throw;
        }
        std::string digest;
        effect("merge-forward", [&] {
            auto versions = storage_.versions_in(request_.overlay);
            digest = storage_.copy_head({request_.source, request_.destination}, versions, beat);
            storage_.merge_overlay(request_.overlay, request_.destination, beat);
        });
        claim_.change(storage_, [&](Claim& claim) {
            claim.data = DataIn::destination;
            claim.digest = digest;
        });
    }

    const Rescue& rescue_;
    Storage& storage_;
    StoredClaim claim_;
    const CutoverRequest request_;
};

}  // namespace

std::optional<Claim> Rescue::run(const CutoverRequest& request) const {
    std::optional<Claim> seen;
    Time since{};
    for (;; clock.sleep(Millis(100))) {
        const auto claim = StoredClaim::read(storage, request);
        if (!claim) return std::nullopt;
        if ((*claim)->closed()) return **claim;
        if (seen != **claim) since = clock.now();
        seen = **claim;
        if (seen->holder == Holder::rescuer && clock.now() - since < rescuer_patience) continue;
        try {
            return Rescuer(*this, *claim).run();
        } catch (const Error& error) {
            if (error.code() != code::claim_lost) throw;
        }
    }
}

}  // namespace poolshift
