#include "agents/host/starts.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/cutover/claim.hpp"
#include "poolshift/cutover/rescue.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::agent {
namespace {

std::optional<Claim> claim_of(Storage& storage, const GuardEntry& entry, const ImageSpec& source) {
    if (!entry.claimed) return std::nullopt;
    const auto claim = StoredClaim::read(storage, {source.pool, *entry.claimed}, entry.move);
    return claim ? std::optional(**claim) : std::nullopt;
}

/// A cutover makes its claim before it touches the source, and erases it after backing out. The
/// guard's entry can exist before and after the claim, above all on a host that was down.
bool is_untouched(Storage& storage, const ImageSpec& source, const GuardEntry& entry) {
    const auto image = storage.find(source);
    return image && image->id == entry.claimed && !StoredClaim::read(storage, *image);
}

StartReply start_again(const ImageSpec& home) {
    return {false,
            fmt::format("The guest's data is in {} now, and its definition is being changed. "
                        "Start it again.",
                        to_string(home))};
}

StartReply rescue_for_start(const Host& host, const StartRequest& request, const ImageSpec& source,
                            const std::vector<CutoverRequest>& own,
                            std::optional<RepointRequest>& afterwards) {
    // The callback makes this a writer's connection, which another rescuer may blocklist.
    const auto storage = host.open_storage([](const CephClient& /*client*/) {});
    const auto& wanted = request.entry.image;
    const auto without_claim = [&] {
        if (!is_untouched(*storage, source, request.entry)) return StartReply{};
        for (const auto& one : own) {
            if (wanted != one.terms.overlay.image) continue;
            afterwards = {request.domain, off_overlay(one, DataIn::source)};
            return start_again(source);
        }
        return StartReply{wanted == source};
    };
    auto claim = claim_of(*storage, request.entry, source);
    if (!claim) return without_claim();
    if (claim->request.has_writer() && claim->request.disk.domain != request.domain) return {};
    const auto cutover = claim->request;
    const auto& destination = cutover.relocation.to.image;
    // Someone has pivoted the job by hand, or edited the XML.
    if (wanted == destination && wanted != source && claim->data != DataIn::switching &&
        claim->data != DataIn::destination)
        return {};

    // The destination's pool may be down, and keep the claim from being closed.
    const auto has_source_back = [&] {
        if (cutover.has_writer() || wanted != source) return false;
        const auto now = claim_of(*storage, request.entry, source);
        return now && now->rescued && now->data == DataIn::source &&
               storage->find(source) == cutover.source;
    };
    if (has_source_back()) return {true};
    const bool ran_here =
        std::ranges::any_of(own, [&](const auto& one) { return claim->is_of(one); });
    const Rescue rescue{.storage = *storage,
                        .clock = host.clock,
                        .effects = host.effects,
                        .from_other_host = !ran_here,
                        .seen_on_snapshot = wanted == cutover.terms.overlay.image &&
                                            request.below.value_or(source.path()) != source.path()};
    try {
        claim = rescue.run(cutover);
    } catch (const Error&) {
        if (has_source_back()) return {true};
        throw;
    }
    if (!claim) return without_claim();
    // The coordinator's proof is yet to come, and a client may have kept the fenced source open.
    if (claim->data == DataIn::destination && cutover.disk.domain.empty() &&
        storage->version_digest(cutover.source, ignore_progress) != claim->digest)
        return {false, "Its old image has been written to since it was copied."};
    const auto& home = claim->data == DataIn::destination ? destination : source;
    if (wanted == home) return {true};
    if (wanted == source) afterwards = {request.domain, cutover.relocation};
    if (wanted == cutover.terms.overlay.image)
        afterwards = {request.domain, off_overlay(cutover, claim->data)};
    return start_again(home);
}

}  // namespace

StartReply admit_start(const Host& host, const StartRequest& request, const ImageSpec& source,
                       const std::vector<CutoverRequest>& own,
                       std::optional<RepointRequest>& afterwards) {
    // A call cannot be waited for, since libvirt may be holding it until this start has ended.
    if (!host.calls.has(request.domain)) {
        auto reply = rescue_for_start(host, request, source, own, afterwards);
        // A call may have begun before the rescue took the claim.
        if (!reply.allowed || !host.calls.has(request.domain)) return reply;
    }
    return {false, "A call to the guest's last QEMU is still under way. Start it again."};
}

}  // namespace poolshift::agent
