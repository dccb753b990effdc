#include "tests/fakes/fake_host.hpp"

#include <algorithm>

namespace poolshift::testing {
namespace {

void require(bool holds, const char* why) {
    if (!holds) throw Error(code::libvirt_error, why);
}

}  // namespace

FakeHost::FakeHost(FakeCeph& ceph, const std::vector<ImageSpec>& images, std::string name)
    : ceph_(ceph), name_(std::move(name)) {
    for (const auto& image : images)
        drives_.push_back({std::string("vd") + char('a' + drives_.size()), {image.path()}});
}

FakeHost::Drive& FakeHost::drive(const std::string& target) {
    return *std::ranges::find(drives_, target, &Drive::target);
}

FakeHost::Node FakeHost::open(Drive& drive, const std::string& path) {
    const auto spec = ceph_.image_at(path);
    require(ceph_.named(spec) != nullptr, "QEMU cannot open the image");
    Node node{path, ceph_.names.at(spec), ++nodes_, address()};
    if (std::ranges::count(drive.qemu.images, node.id, &Node::id) > 0)
        node.address += "+" + std::to_string(node.number);
    ceph_.named(spec)->watchers[node.address] = Time::max();
    return drive.qemu.images.emplace_back(node);
}

void FakeHost::close_unused(Drive& drive) {
    auto& qemu = drive.qemu;
    std::erase_if(qemu.images, [&](const Node& node) {
        if (std::ranges::count(qemu.chain, node.number, &Node::number) > 0 ||
            (qemu.mirror && qemu.mirror->number == node.number))
            return false;
        ceph_.images.at(node.id).watchers.erase(node.address);
        ceph_.images.at(node.id).lock_owner.clear();
        return true;
    });
}

bool FakeHost::start(bool start_paused) {
    if (alive()) return false;
    // libvirt has read the XML before it runs the guard, which may take a while.
    std::vector<Chain> chains;
    for (const auto& one : drives_) chains.push_back(saved() ? one.saved : one.persistent);
    for (const auto& chain : chains) {
        if (std::ranges::any_of(chain, guard_refuses)) return false;
    }
    for (const auto& chain : chains) {
        const auto absent = [&](const auto& path) { return !ceph_.named(ceph_.image_at(path)); };
        if (alive() || std::ranges::any_of(chain, absent)) return false;
    }
    ++run_;
    for (std::size_t index = 0; index < drives_.size(); ++index) {
        auto& one = drives_[index];
        for (const auto& path : chains[index]) one.qemu.chain.push_back(open(one, path));
        one.live = chains[index];
        for (const auto& node : one.qemu.chain) one.nodes[node.path] = node.number;
        one.saved.clear();
    }
    alive_ = true;
    paused = start_paused;
    return true;
}

void FakeHost::kill_qemu(Millis watch_lingers) {
    for (auto& one : drives_) {
        const bool clean = watch_lingers == Millis(0);
        for (const auto& node : one.qemu.images) {
            ceph_.images.at(node.id).watchers[node.address] = ceph_.world.now() + watch_lingers;
            if (clean) ceph_.images.at(node.id).lock_owner.clear();
        }
        // The guest's flushes do not reach a job's target.
        if (one.qemu.mirror && !clean) ceph_.images.at(one.qemu.mirror->id).head = one.qemu.flushed;
        one.qemu = {};
        one.job.reset();
    }
    alive_ = lost = backing_up = false;
}

void FakeHost::write(std::size_t disk, std::size_t block, int value) {
    const auto& qemu = drives_.at(disk).qemu;
    auto& top = ceph_.images.at(qemu.chain.front().id);
    (qemu.chain.size() > 1 ? top.clusters[block] : top.head.at(block)) = value;
    top.written = ceph_.stamp();
    ++top.version;
    if (top.has_lock && qemu.chain.size() == 1) top.lock_owner = qemu.chain.front().address;
    if (qemu.mirror && qemu.synchronous) ceph_.put(qemu.mirror->id, block, value);
}

/// Only the top of the chain is copied, so a shallow copy needs a destination that is right.
void FakeHost::catch_up(Drive& drive) {
    const auto& qemu = drive.qemu;
    const auto& top = ceph_.images.at(qemu.chain.front().id);
    const auto& target = qemu.mirror.value().id;
    if (qemu.chain.size() > 2 && target == qemu.chain[1].id) {
        for (const auto& [block, value] : top.clusters)
            ceph_.images.at(target).clusters[block] = value;
        return;
    }
    for (std::size_t block = 0; qemu.chain.size() == 1 && block < top.head.size(); ++block)
        ceph_.put(target, block, top.head.at(block));
    for (const auto& [block, value] : top.clusters) ceph_.put(target, block, value);
}

void FakeHost::flush(Drive& drive) {
    if (drive.qemu.mirror) drive.qemu.flushed = ceph_.images.at(drive.qemu.mirror->id).head;
}

void FakeHost::abort_any_job(std::size_t disk) {
    auto& one = drives_.at(disk);
    if (!one.job || lost) return;
    one.job.reset();
    one.qemu.mirror.reset();
    close_unused(one);
}

ImageSpec FakeHost::cover_of(std::size_t disk) {
    return {{.name = "backups"}, "snapshot-" + std::to_string(disk)};
}

/// A neighbour's call works only while libvirt is right about the disk, and it has no job.
bool FakeHost::is_known(const Drive& drive) const {
    return alive() && !lost && libvirtd_up() && !backing_up && !drive.job && !drive.qemu.mirror &&
           std::ranges::equal(drive.qemu.chain, drive.live, {}, &Node::path) &&
           drive.qemu.chain.front().number == drive.nodes.at(drive.live.front());
}

bool FakeHost::cover(std::size_t disk) {
    auto& one = drives_.at(disk);
    if (!is_known(one) || ceph_.named(cover_of(disk)) != nullptr) return false;
    // A domain whose pivots are not stored has no snapshot stored either, whoever moves its disk.
    if (skips_persistent && one.persistent.front() != one.live.front()) return false;
    ceph_.add(cover_of(disk));
    const auto node = open(one, cover_of(disk).path());
    one.qemu.chain.insert(one.qemu.chain.begin(), node);
    one.nodes[node.path] = node.number;
    // libvirt changes the persistent XML only if that names the same image.
    if (one.persistent.front() == one.live.front())
        one.persistent.insert(one.persistent.begin(), node.path);
    one.live.insert(one.live.begin(), node.path);
    return true;
}

void FakeHost::take_out(Drive& drive, std::size_t layer) {
    auto& chain = drive.qemu.chain;
    const auto node = chain.at(layer);
    auto& below = ceph_.images.at(chain.at(layer + 1).id);
    for (const auto& [block, value] : ceph_.images.at(node.id).clusters) {
        (layer + 2 < chain.size() ? below.clusters[block] : below.head.at(block)) = value;
        below.written = ceph_.stamp();
        ++below.version;
    }
    chain.erase(chain.begin() + std::ptrdiff_t(layer));
    std::erase(drive.live, node.path);
    std::erase(drive.persistent, node.path);
    close_unused(drive);
}

bool FakeHost::uncover(std::size_t disk) {
    auto& one = drives_.at(disk);
    if (!is_known(one) || one.live.front() != cover_of(disk).path()) return false;
    take_out(one, 0);
    ceph_.images.erase(ceph_.names.extract(cover_of(disk)).mapped());
    return true;
}

bool FakeHost::begin_backup() {
    if (!std::ranges::all_of(drives_, [&](const Drive& one) { return is_known(one); }))
        return false;
    return backing_up = true;
}

Blocks FakeHost::read(const std::vector<Node>& chain) {
    Blocks blocks = ceph_.images.at(chain.back().id).head;
    for (auto layer = chain.rbegin(); layer != chain.rend(); ++layer) {
        for (const auto& [block, value] : ceph_.images.at(layer->id).clusters)
            blocks.at(block) = value;
    }
    return blocks;
}

std::optional<Blocks> FakeHost::content(std::size_t disk) {
    const auto& one = drives_.at(disk);
    if (alive()) return read(one.qemu.chain);
    std::vector<Node> chain;
    for (const auto& path : saved() ? one.saved : one.persistent) {
        const auto name = ceph_.names.find(ceph_.image_at(path));
        if (name == ceph_.names.end()) return std::nullopt;
        chain.push_back({path, name->second});
    }
    return read(chain);
}

Domain FakeHost::describe() const {
    const bool active = alive() && !lost;
    const auto state = paused ? DomainState::paused : DomainState::running;
    Domain domain{name_ + "uuid", name_ + "guest", active ? state : DomainState::stopped,
                  active ? run_ : -1, true};
    for (const auto& one : drives_) {
        const auto add = [&](Definition definition, const Chain& chain) {
            if (chain.empty()) return;
            const bool live = definition == Definition::live;
            Disk disk{.definition = definition, .target = one.target, .read_only = read_only};
            for (const auto& path : chain) {
                (disk.source.path.empty() ? disk.source : disk.backing.emplace_back()) =
                    ceph_.source_at(path, live ? std::optional(one.nodes.at(path)) : std::nullopt);
            }
            if (live) disk.job = one.job;
            domain.disks.push_back(disk);
        };
        add(Definition::live, active ? one.live : Chain());
        add(Definition::persistent, one.persistent);
        add(Definition::saved, one.saved);
    }
    return domain;
}

void FakeHost::call(std::string_view what) {
    in_call = true;
    ceph_.world.step(what);
    if (!libvirtd_up()) throw Error(code::unreachable, "libvirtd is down");
}

void FakeHost::require_running(std::string_view what) {
    call(what);
    require(alive() && !lost, "the domain is not running");
}

FakeHost::Drive& FakeHost::running(const DiskRef& disk, std::string_view what) {
    require_running(what);
    return drive(disk.target);
}

void FakeHost::die_maybe() {
    if (!dies()) return;
    down_until = ceph_.world.now() + std::chrono::seconds(3);
    throw Error(code::unreachable, "libvirtd died");
}

void FakeHost::die_as_job_ends() {
    try {
        die_maybe();
    } catch (const Error&) {
        lost = loses_domain();
        throw;
    }
}

std::vector<Domain> FakeHost::domains() {
    call("list domains");
    return {describe()};
}

std::optional<Domain> FakeHost::domain(const std::string& /*uuid*/) { return domains().front(); }

void FakeHost::await_earlier_calls(const DiskRef& /*disk*/) { call("barrier"); }

DiskSource FakeHost::ask_qemu(const DiskRef& disk) {
    const auto& top = running(disk, "query-block").qemu.chain.front();
    return ceph_.source_at(top.path, top.number);
}

void FakeHost::end_forgotten_jobs(const DiskRef& disk) {
    auto& one = running(disk, "end forgotten jobs");
    if (!one.job) one.qemu.mirror.reset();
}

void FakeHost::close_unused_images(const DiskRef& disk, const std::vector<std::string>& /*paths*/) {
    close_unused(running(disk, "close strays"));
}

std::optional<std::string> FakeHost::secret(const Credentials& /*credentials*/) {
    return std::nullopt;
}

void FakeHost::suspend(const std::string& uuid) {
    require_running("suspend");
    if (find_layer_commit(uuid)) throw Violation{"the guest was suspended beside a layer's commit"};
    paused = true;
    for (auto& one : drives_) flush(one);
    call("suspended");
}

void FakeHost::resume(const std::string& /*uuid*/) {
    call("resume");
    require((alive() && !lost) || saved(), "the domain is not running");
    paused = false;
    call("resumed");
}

void FakeHost::save(const std::string& /*uuid*/) {
    require_running("save");
    require(!backing_up, "the domain has a job");
    require(!saves_fail, "no space left on device");
    for (const auto& one : drives_) require(!one.job, "the domain has a block job");
    for (auto& one : drives_) one.saved = one.live;
    kill_qemu({});
    call("saved");
}

void FakeHost::restore(const std::string& /*uuid*/) {
    call("restore");
    require(start(paused), "the domain cannot start");
    call("restored");
}

void FakeHost::add_overlays(const std::string& /*uuid*/, const std::vector<NewOverlay>& overlays) {
    require_running("add overlays");
    require(!backing_up, "the domain has a job");
    std::vector<std::pair<Drive*, Node>> nodes;
    for (const auto& overlay : overlays) {
        auto& one = drive(overlay.target);
        nodes.emplace_back(&one, open(one, overlay.location.image.path()));
    }
    die_maybe();
    for (auto& [one, node] : nodes) one->qemu.chain.insert(one->qemu.chain.begin(), node);
    die_maybe();
    for (auto& [one, node] : nodes) {
        if (one->persistent.front() == one->live.front())
            one->persistent.insert(one->persistent.begin(), node.path);
        one->live.insert(one->live.begin(), node.path);
        one->nodes[node.path] = node.number;
    }
    call("overlays added");
}

void FakeHost::start_copy(const DiskRef& disk, const OriginalDisk& /*original*/, const Location& to,
                          const CopyOptions& options) {
    auto& one = running(disk, "start copy");
    require(!one.qemu.mirror && !backing_up, "the disk has a job");
    const auto node = open(one, to.image.path());
    if (node.id == one.qemu.chain.back().id && (one.qemu.chain.size() == 1 || !options.shallow))
        throw Violation{"a write is lost: a disk is copied onto itself"};
    die_maybe();
    one.qemu.mirror = node;
    one.qemu.synchronous = options.synchronous;
    if (options.shallow) catch_up(one);
    // A whole copy begins by zeroing its target, and goes on when it is next looked at.
    for (std::size_t block = 0; !options.shallow && block < Blocks().size(); ++block)
        ceph_.put(node.id, block, 0);
    flush(one);
    die_maybe();
    one.job = BlockJob{"copy", options.shallow, ceph_.source_at(node.path, node.number)};
    call("copy started");
}

void FakeHost::start_commit(const DiskRef& disk, unsigned node) {
    auto& one = running(disk, "start commit");
    require(!one.qemu.mirror && !backing_up && one.qemu.chain.size() > 1,
            "there is nothing to commit");
    require(one.nodes.at(one.live.front()) == node, "that layer is not the top");
    one.qemu.mirror = one.qemu.chain.at(1);
    one.qemu.synchronous = false;
    flush(one);
    one.job = BlockJob{"active-commit", true, {one.qemu.mirror->path}};
    call("commit started");
}

void FakeHost::commit_layer(const DiskRef& disk, unsigned node) {
    auto& one = running(disk, "commit layer");
    const auto& chain = one.qemu.chain;
    require(!one.qemu.mirror && !backing_up && chain.size() == 3 && chain[1].number == node,
            "there is no such layer");
    take_out(one, 1);
    call("layer committed");
}

std::optional<std::string> FakeHost::find_layer_commit(const std::string& /*uuid*/) {
    return ceph_.world.now() < layer_commit_until ? std::optional("vdz") : std::nullopt;
}

bool FakeHost::has_domain_job(const std::string& /*uuid*/) {
    require_running("read domain's job");
    return backing_up;
}

/// A job that is not synchronous lags behind until it is looked at.
std::optional<JobProgress> FakeHost::job_progress(const DiskRef& disk) {
    auto& one = running(disk, "read job");
    if (backing_up) return JobProgress{0, 1, false};
    if (!one.job || !one.qemu.mirror) return std::nullopt;
    catch_up(one);
    if (!std::exchange(one.job->ready, true)) flush(one);
    return JobProgress{1, 1};
}

void FakeHost::pivot(const DiskRef& disk) {
    require(job_progress(disk).has_value(), "there is no job");
    die_maybe();
    auto& one = drive(disk.target);
    auto& chain = one.qemu.chain;
    const auto target = std::exchange(one.qemu.mirror, {}).value();
    chain.erase(chain.begin(), std::ranges::find(chain, target.number, &Node::number));
    if (chain.empty()) chain = {target};
    one.job.reset();
    die_as_job_ends();
    Chain paths;
    for (const auto& node : chain) paths.push_back(node.path);
    if (one.persistent == one.live && !skips_persistent) one.persistent = paths;
    one.live = paths;
    one.nodes[one.live.front()] = one.qemu.chain.front().number;
    close_unused(one);
    call("pivoted");
}

void FakeHost::abort_job(const DiskRef& disk) {
    const auto& one = running(disk, "abort job");
    if (backing_up) throw Violation{"someone else's backup was aborted"};
    require(one.job.has_value(), "there is no job");
    abort_any_job(std::size_t(&one - drives_.data()));
    die_as_job_ends();
    call("job aborted");
}

OriginalDisk FakeHost::original_disk(const DiskRef& disk) {
    const auto& one = running(disk, "read disk");
    return {one.live.front(), one.persistent.front()};
}

void FakeHost::restore_disk(const DiskRef& disk, const OriginalDisk& original,
                            const std::optional<Relocation>& relocation) {
    call("restore disk");
    auto& one = drive(disk.target);
    // As in the real XML, an image that is none of the cutover's is left.
    const auto restore = [&](Chain& chain, const std::string& path) {
        if (path.empty() || chain.empty() || chain.front().starts_with("backups/")) return;
        if (chain.size() > 1 || relocation) chain = {path};
    };
    restore(one.persistent, original.persistent);
    restore(one.saved, original.live);
    if (relocation) repoint_drives(*relocation);
    call("disk restored");
}

void FakeHost::repoint_drives(const Relocation& relocation) {
    for (auto& one : drives_) {
        for (auto* chain : {&one.persistent, &one.saved}) {
            const auto layer = std::ranges::find(*chain, relocation.from.path());
            if (layer == chain->end()) continue;
            chain->erase(layer, chain->end());
            chain->push_back(relocation.to.image.path());
        }
    }
}

void FakeHost::repoint(const std::string& /*uuid*/, const Relocation& relocation) {
    call("define");
    repoint_drives(relocation);
    call("defined");
}

}  // namespace poolshift::testing
