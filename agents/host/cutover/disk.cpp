#include "agents/host/cutover/disk.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/cutover.hpp"
#include "poolshift/cutover/rescue.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis room_poll = std::chrono::seconds(1);
/// A mirror leaves 1/50 of the pool free, up to 10 GiB, since Ceph's statistics lag by seconds.
constexpr std::uint64_t spare_share = 50;
constexpr std::uint64_t most_spare_bytes = 10 * gib;

[[noreturn]] void throw_lapsed_watch() {
    throw Error(code::unreachable, "the guest's QEMU has let its watch on an image lapse",
                "Check whether it is stalled, or cut off from Ceph.");
}

[[noreturn]] void throw_busy() {
    throw Error(code::busy, "libvirt has someone else's job on the guest, such as a backup",
                "The move goes on when that has ended. `virsh domjobinfo` and `virsh blockjob` "
                "show it.");
}

auto watchers_and_info(ImageReader& storage, const ImageRef& image) {
    std::pair<std::vector<std::string>, std::optional<ImageInfo>> seen;
    storage.ask_together({[&] { seen.first = storage.watchers(image); },
                          [&] { seen.second = storage.inspect(image); }});
    return seen;
}

}  // namespace

CutoverDisk::CutoverDisk(Cutover& owner, DiskRecord& stored, std::size_t position)
    : cutover(owner),
      record(stored),
      request(stored.request),
      index(position),
      effects_(owner.host().effects),
      local_{.request = stored.request} {}

Location CutoverDisk::staging() const {
    auto location = request.relocation.to;
    location.image.name = MoveNames(request.move).staging();
    return location;
}

bool CutoverDisk::is_staging(const DiskSource& source) const {
    return source.path == staging().image.path();
}

Side CutoverDisk::side_of(const DiskSource& source) const {
    if (is_staging(source)) return Side::destination;
    const auto named = agent::side_of(source, request, request.terms.overlay.image);
    if (named != Side::source || !request.has_namesakes()) return named;
    if (source.node && source.node == record.source_node) return Side::source;
    return source.node && source.node == record.destination_node ? Side::destination
                                                                 : Side::elsewhere;
}

std::optional<DiskSource> CutoverDisk::own_layer(const Disk& disk) const {
    if (side_of(disk.source) != Side::elsewhere) return disk.source;
    const auto found = std::ranges::find_if(
        disk.backing, [&](const DiskSource& layer) { return side_of(layer) != Side::elsewhere; });
    return found == disk.backing.end() ? std::nullopt : std::optional(*found);
}

Side CutoverDisk::side_of(const Disk& disk) const {
    const auto layer = own_layer(disk);
    return layer ? side_of(*layer) : Side::elsewhere;
}

Side CutoverDisk::target_of(const BlockJob& job) const {
    if (is_staging(job.target)) return Side::destination;
    const auto named = agent::side_of(job.target, request, request.terms.overlay.image);
    // An overlay that came to lie on someone's snapshot of the source goes back into that.
    if (named == Side::elsewhere && job.kind == "active-commit") return Side::source;
    return named == Side::source && request.has_namesakes() && job.kind == "copy"
               ? Side::destination
               : named;
}

void CutoverDisk::note_destination_node() {
    if (!request.relocation.in_place()) return;
    const auto job = live_in(cutover.guest().domain()).job;
    record.destination_node = job ? job->target.node : std::nullopt;
    require(record.destination_node.has_value(), "the block copy failed or was aborted");
    cutover.save();
}

const Disk& CutoverDisk::live_in(const Domain& domain) const {
    const auto* disk = domain.disk(Definition::live, request.disk.target);
    require(disk != nullptr, "the disk was detached");
    return *disk;
}

void CutoverDisk::require_on(const Domain& domain, Side side) const {
    require(side_of(live_in(domain).source) == side, "the disk was given another image");
}

bool CutoverDisk::has_ready_job(const Disk& live, Side target) const {
    return live.job && live.job->ready && target_of(*live.job) == target;
}

void CutoverDisk::require_ready(const Domain& domain, Side target) const {
    require(has_ready_job(live_in(domain), target), "the block copy failed or was aborted");
}

OnProgress CutoverDisk::progress() {
    return [this, before = record.status.bytes_written](const PassProgress& progress) {
        record.status.bytes_written = before + progress.bytes_written;
        cutover.report();
        cutover.require_not_stopped();
        if (request.method == Method::mirror && !request.terms.shared) watch_room();
    };
}

/// Throws before the destination's pool fills. Ceph holds back writes to a full pool, so the job
/// could not be aborted then, and a suspension would hang.
void CutoverDisk::watch_room() {
    const auto now = cutover.host().clock.now();
    if (now - room_seen_ < room_poll) return;
    room_seen_ = now;
    auto& storage = cutover.storage();
    if (!data_pool_) {
        const auto copy = storage.inspect(request.destination).value_or(ImageInfo{});
        data_pool_ = pool_with_data(request.destination.pool, copy.data_pool);
    }
    const auto space = storage.space(*data_pool_);
    if (space.below_nearfull == 0) {
        throw Error(code::no_space, "an OSD of " + data_pool_->name + " is nearfull",
                    "Free space there, or raise Ceph's nearfull ratio. Then move again.");
    }
    if (space.free > std::min((space.used + space.free) / spare_share, most_spare_bytes)) return;
    throw Error(code::no_space,
                fmt::format("{} has only {} free, and a mirror that filled that could not be ended",
                            data_pool_->name, format_size(space.free)),
                "Free space in that pool, or raise its quota. Then move again.");
}

const Claim& CutoverDisk::claim() {
    if (!holds_claim()) return local_;
    auto& storage = cutover.storage();
    if (!stored_) stored_ = StoredClaim::read(storage, request);
    if (!stored_) return local_ = {.request = request, .holder = Holder::nobody, .rescued = true};
    const auto& clients = cutover.record().clients;
    if ((*stored_)->holder == Holder::agent && (*stored_)->clients != clients) {
        // The resumer may have been at work: see `withdraw_name`.
        for (const auto& client : (*stored_)->clients) {
            if ((*stored_)->may_withdraw() && std::ranges::count(clients, client) == 0)
                storage.blocklist({client});
        }
        change_claim([&](Claim& claim) { claim.clients = clients; });
    }
    return **stored_;
}

void CutoverDisk::change_claim(const std::function<void(Claim&)>& edit) {
    if (!holds_claim()) return edit(local_);
    if (!stored_) claim();
    if (!stored_ || (*stored_)->holder != Holder::agent)
        throw Error(code::claim_lost, "someone else has taken the cutover over");
    try {
        stored_->change(cutover.storage(), edit);
    } catch (const Error&) {
        reread_claim();
        throw;
    }
}

void CutoverDisk::note_snapshot_below(const Disk& disk) {
    const auto below = disk.path_below(request.terms.overlay.image.path());
    if (!below || below == request.relocation.from.path() || claim().on_snapshot ||
        claim().holder != Holder::agent)
        return;
    change_claim([](Claim& claim) { claim.on_snapshot = true; });
}

void CutoverDisk::note_qemu_on(const ImageRef& image) {
    if (!try_to_note_qemu_on(image)) throw_lapsed_watch();
}

bool CutoverDisk::try_to_note_qemu_on(const ImageRef& image) {
    const auto watchers = cutover.storage().watchers(image);
    if (watchers.empty()) return false;
    note_qemu(image.pool.cluster, watchers);
    return true;
}

void CutoverDisk::note_qemu(const std::string& cluster, const std::vector<std::string>& addresses) {
    // A rescuer must blocklist these connections, so the claim lists them before the work goes on.
    change_claim([&](Claim& claim) {
        for (const auto& address : addresses) {
            const CephClient client{cluster, address};
            if (std::ranges::count(claim.qemu, client) == 0) claim.qemu.push_back(client);
        }
        claim.opening = false;
    });
}

void CutoverDisk::close_claim() {
    if (!holds_claim()) return change_claim([](Claim& claim) { claim.holder = Holder::nobody; });
    cutover.reach_destinations();
    if (claim().holder != Holder::agent) return;
    // The claim is read again afterwards, whether or not the close succeeds.
    std::exchange(stored_, std::nullopt).value().close(cutover.storage(), effects_);
}

void CutoverDisk::rescue(Side defined) {
    if (!holds_claim()) {
        // Nothing was written, so either image would do.
        local_.data = request.terms.proceed ? DataIn::destination : DataIn::source;
        return close_claim();
    }
    cutover.reach_destinations();
    // This lists the agent's connections in the claim, so that they are not taken for QEMU's.
    claim();
    reread_claim();
    // A pivot changes the definition. A commit, or a copy in the background, leaves the two sides
    // different even without one. A libvirtd that has died since may have missed it.
    const bool may_lag = claim().data == DataIn::leaving || request.terms.background;
    const bool unpivoted = may_lag && unpivoted_in_ == cutover.host().hypervisor.session() &&
                           defined == (request.overlay.id.empty() ? Side::source : Side::overlay);
    Rescue{cutover.storage(), cutover.host().clock, effects_, {}, false, unpivoted}.run(request);
}

void CutoverDisk::note_no_pivot_missed() { unpivoted_in_ = cutover.host().hypervisor.session(); }

void CutoverDisk::recheck_source() {
    const auto [watchers, info] = watchers_and_info(cutover.storage(), request.source);
    if (watchers.empty()) throw_lapsed_watch();
    require(!holds_claim() || watchers == std::vector{request.watcher},
            "the source's watchers changed");
    require(info && fingerprint(*info, request) == request.source_fingerprint,
            "the source's size, snapshots or settings changed");
}

void CutoverDisk::fence_source() {
    effect("fence", [&] {
        require(Source::of(request).naming(cutover.storage()) != Naming::neither,
                "the source was renamed or removed");
        fence(cutover.storage(), request);
    });
}

void CutoverDisk::require_room() {
    if (cutover.storage().space(request.source.pool).free > 0) return;
    throw Error(code::busy, request.source.pool.name + " is full",
                "Raise its quota, or free space there with `poolshift purge`.");
}

void CutoverDisk::recheck_destination(std::size_t watchers) {
    const auto [present, info] = watchers_and_info(cutover.storage(), request.destination);
    require(!holds_claim() || present.size() == watchers, "the destination's watchers changed");
    require(info && fingerprint(*info, request) == request.destination_fingerprint,
            "the destination changed");
}

void CutoverDisk::require_no_job() const {
    require_no_domain_job();
    auto& hypervisor = cutover.host().hypervisor;
    if (hypervisor.job_progress(request.disk) || hypervisor.find_layer_commit(request.disk.domain))
        throw_busy();
}

void CutoverDisk::require_no_domain_job() const {
    if (cutover.host().hypervisor.has_domain_job(request.disk.domain)) throw_busy();
}

void CutoverDisk::require_past_writes(const ImageRef& image, DiskFormat format) {
    if (request.terms.tombstone ||
        cutover.storage().last_write(image, format) <= cutover.storage().time_of_day())
        return;
    throw Error(code::busy, "this host's clock is behind that of a host which wrote to the disk",
                "Synchronise the hosts' clocks.");
}

OriginalDisk CutoverDisk::read_original() const {
    auto original = cutover.host().hypervisor.original_disk(request.disk);
    // Otherwise someone's snapshot would be saved as the disk to put back, and may be gone by then.
    if (original != record.original)
        require(side_of(live_in(cutover.guest().domain()).source) != Side::elsewhere,
                "the disk was given another image");
    return original;
}

void CutoverDisk::note_persistent_xml() {
    const auto domain = cutover.guest().domain();
    const auto* defined = domain.disk(Definition::persistent, request.disk.target);
    if (defined != nullptr && side_of(*defined) == Side::overlay) return;
    auto present = read_original().persistent;
    if (std::exchange(record.original.persistent, present) != present) cutover.save();
}

void CutoverDisk::require_target_answers(const Domain& domain) {
    const auto* live = domain.disk(Definition::live, request.disk.target);
    if (request.terms.background && live != nullptr && live->job &&
        target_of(*live->job) == Side::destination)
        require_answer(cutover.storage(), request.destination);
}

void CutoverDisk::abort_job() {
    require_target_answers(cutover.guest().domain());
    cutover.guest().on_this_run([&](const Domain& domain) {
        const auto& job = live_in(domain).job;
        require(job && target_of(*job) != Side::elsewhere, "the block copy failed or was aborted");
        change_qemu("abort-job", [&](BlockJobs& jobs) { jobs.abort_job(request.disk); });
    });
    job_started = false;
}

void CutoverDisk::change_qemu(std::string_view name, const std::function<void(BlockJobs&)>& call) {
    const bool doubted = std::exchange(libvirt_in_doubt, true);
    unused_images_closed = false;
    try {
        effect(name, [&] { call(cutover.host().hypervisor); });
    } catch (const Error& error) {
        // It is not known how far the call came, so it is not simply made again.
        throw Error(error.code() == code::libvirt_error ? code::libvirt_error : code::interrupted,
                    error.what(), error.problem().remedy);
    }
    libvirt_in_doubt = doubted;
}

}  // namespace poolshift::agent
