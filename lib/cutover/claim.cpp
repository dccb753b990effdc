#include "poolshift/cutover/claim.hpp"

#include <fmt/core.h>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

StoredClaim::StoredClaim(std::string text) : text_(std::move(text)), claim_(decode<Claim>(text_)) {}

std::optional<StoredClaim> StoredClaim::read(Claims& storage, const ImageRef& source) {
    auto text = storage.read_claim(source);
    if (text.empty()) return std::nullopt;
    return StoredClaim(std::move(text));
}

std::optional<StoredClaim> StoredClaim::read(Claims& storage, const ImageRef& source,
                                             const std::string& move) {
    auto stored = read(storage, source);
    return stored && (*stored)->request.move == move ? stored : std::nullopt;
}

std::optional<StoredClaim> StoredClaim::read(Claims& storage, const CutoverRequest& request) {
    auto stored = read(storage, request.source);
    return stored && (*stored)->is_of(request) ? stored : std::nullopt;
}

void StoredClaim::create(Claims& storage, const CutoverRequest& request,
                         std::vector<CephClient> clients) {
    const auto earlier = read(storage, request.source);
    if (earlier && !(*earlier)->closed() && (*earlier)->data != DataIn::source) {
        const auto& move = (*earlier)->request.move;
        throw Error(code::conflict,
                    fmt::format("the cutover of move {} has not ended, and {} may lack writes",
                                move, to_string(request.relocation.from)),
                    fmt::format("Run `poolshift recover {}`.", move));
    }
    Claim claim{.request = request};
    claim.clients = std::move(clients);
    if (request.has_writer()) claim.qemu = {{request.source.pool.cluster, request.watcher}};
    if (!storage.swap_claim(request.source, earlier ? earlier->text_ : "", encode(claim)))
        throw Error(code::claim_lost, "someone else has begun a cutover of the source");
}

void StoredClaim::change(Claims& storage, const std::function<void(Claim&)>& edit) {
    auto next = claim_;
    edit(next);
    auto text = encode(next);
    if (!storage.swap_claim(claim_.request.source, text_, text))
        throw Error(code::claim_lost, "someone else has taken the cutover over");
    text_ = std::move(text);
    claim_ = std::move(next);
}

void StoredClaim::close(Storage& storage, Effects& effects) {
    const auto request = claim_.request;
    settle_names(storage, effects, request, claim_.data);
    effects.run(request.move, "close-claim",
                [&] { change(storage, [](Claim& claim) { claim.holder = Holder::nobody; }); });
}

void StoredClaim::erase(Claims& storage) {
    if (!storage.swap_claim(claim_.request.source, text_, ""))
        throw Error(code::claim_lost, "someone else has taken the cutover over");
}

void unpublish_overlay(Storage& storage, Effects& effects, const CutoverRequest& request) {
    if (request.overlay.id.empty()) return;
    const auto& name = request.terms.overlay.image.name;
    const auto spent = MoveNames::spent(name);
    if (!is_published(naming_of(storage, request.overlay, name, spent))) return;
    effects.run(request.move, "unpublish-overlay",
                [&] { storage.rename(request.overlay, name, spent); });
}

void settle_names(Storage& storage, Effects& effects, const CutoverRequest& request, DataIn data) {
    if (data == DataIn::destination && !request.reopens()) {
        unpublish_overlay(storage, effects, request);
        return effects.run(request.move, "name-destination", [&] {
            if (Source::of(request).naming(storage) != Naming::neither) fence(storage, request);
            publish(storage, request);
        });
    }
    if (data != DataIn::source)
        throw std::logic_error("a cutover is ended before its data is in one image");
    const auto unname_destination = [&] {
        if (!request.destination.id.empty() &&
            naming_of(storage, request.destination, request.relocation.to.image.name,
                      MoveNames(request.move).staging()) != Naming::temporary)
            effects.run(request.move, "unpublish", [&] { unpublish(storage, request); });
    };
    // Except in a move in place, the source gets its name first, since the destination's pool may
    // be down. That pool then holds up the source only if the overlay is in it.
    if (request.relocation.in_place()) unname_destination();
    // A reopen may have put its overlay on without a fence.
    if (request.reopens()) unpublish_overlay(storage, effects, request);
    // A source that its owner renamed before the fence is left alone.
    if (const auto source = Source::of(request); is_fenced(source.naming(storage))) {
        unpublish_overlay(storage, effects, request);
        effects.run(request.move, "unfence", [&] { source.unfence(storage); });
    }
    unname_destination();
}

void withdraw_name(Storage& storage, const ImageRef& source) {
    auto claim = StoredClaim::read(storage, source);
    if (!claim || !(*claim)->may_withdraw() || (*claim)->holder != Holder::agent) return;
    // The agent cannot go on without a change of the claim, and then blocklists this connection.
    const auto self = storage.self(source.pool.cluster);
    claim->change(storage, [&](Claim& changed) { changed.clients.push_back(self); });
    withdraw(storage, (*claim)->request);
}

std::string fingerprint(ImageInfo image, const CutoverRequest& request) {
    if (request.terms.format == DiskFormat::qcow2) image.size = 0;
    return fingerprint(image, MoveNames(request.move));
}

std::vector<GuardEntry> guard_entries(const CutoverRequest& request) {
    const auto& destination = request.relocation.to.image;
    std::vector<GuardEntry> entries;
    for (const auto& image : {request.relocation.from, destination, request.terms.overlay.image}) {
        // A shared image is never stale, so a cutover that is called off keeps no guest from it.
        const bool released = request.terms.shared && request.abandon && image != destination;
        if (image.name.empty() || released) continue;
        entries.push_back({image, GuardReason::cutting_over, destination, request.move});
        if (request.has_writer() || request.terms.tombstone)
            entries.back().claimed = request.source.id;
    }
    return entries;
}

Relocation off_overlay(const CutoverRequest& request, DataIn data) {
    const auto& moved = request.relocation;
    return {request.terms.overlay.image,
            data == DataIn::destination ? moved.to : Location{moved.from}, moved.clusters};
}

JobSides copy_sides(const CutoverRequest& request) {
    if (request.overlay.id.empty())
        return {request.source, request.terms.format, request.destination, request.exhaustive};
    return {request.overlay, DiskFormat::overlay, request.destination};
}

std::string remedy_by_choice(const std::string& move) {
    return fmt::format(
        "All images are kept. Run `poolshift recover {} --keep WHICH`, with `source`, `overlay` or "
        "`destination`. \"Images that diverged\" in docs/recovery.md helps to choose.",
        move);
}

CutoverStatus status_of(const Claim& closed) {
    CutoverStatus status{.outcome = CutoverOutcome::switched,
                         .committed = true,
                         .destination_written = true,
                         .overlay_spent = true,
                         .proof = closed.digest};
    if (closed.data == DataIn::destination) return status;
    status.outcome = CutoverOutcome::backed_out;
    status.committed = false;
    const char* why = closed.request.has_writer() ? "the guest's QEMU ended during the cutover"
                                                  : "a guest was started during the cutover";
    status.problem = Problem{code::changed, closed.rescued ? why : "the cutover was interrupted"};
    return status;
}

}  // namespace poolshift
