#include "tests/fakes/fake_host.hpp"

#include <algorithm>

namespace poolshift::testing {
namespace {

void require(bool holds, const char* why) {
    if (!holds) throw Error("libvirt-error", why);
}

}  // namespace

FakeHost::FakeHost(FakeCeph& ceph, const ImageSpec& image)
    : ceph_(ceph), persistent_{image.path()} {}

FakeHost::Node FakeHost::open(const std::string& path) {
    const auto spec = ImageSpec::parse(path);
    require(ceph_.named(spec) != nullptr, "QEMU cannot open the image");
    ceph_.named(spec)->watchers[address()] = Time::max();
    qemu_.value().open.push_back(ceph_.names.at(spec));
    return {path, ceph_.names.at(spec)};
}

void FakeHost::close_unused() {
    auto& qemu = qemu_.value();
    std::erase_if(qemu.open, [&](const std::string& id) {
        if (std::ranges::count(qemu.chain, id, &Node::id) > 0 ||
            (qemu.mirror && qemu.mirror->id == id))
            return false;
        ceph_.images.at(id).watchers.erase(address());
        return true;
    });
}

bool FakeHost::start(bool start_paused) {
    const auto chain = saved_.empty() ? persistent_ : saved_;
    if (alive() || !content() || std::ranges::any_of(chain, guard_refuses)) return false;
    ++run_;
    auto& qemu = qemu_.emplace(Qemu{});
    for (const auto& path : chain) qemu.chain.push_back(open(path));
    if (saved_.empty()) limits = {};
    live_ = chain;
    saved_.clear();
    paused = start_paused;
    return true;
}

void FakeHost::kill_qemu(Millis watch_lingers) {
    for (const auto& id : qemu_.value().open)
        ceph_.images.at(id).watchers[address()] = ceph_.world.now() + watch_lingers;
    qemu_.reset();
    job_.reset();
    lost = false;
}

/// A job's target lags behind, and catches up when the job is drained or pivoted.
void FakeHost::write(std::size_t block, int value) {
    auto& qemu = qemu_.value();
    auto& top = ceph_.images.at(qemu.chain.front().id);
    (qemu.chain.size() > 1 ? top.clusters[block] : top.head.at(block)) = value;
}

void FakeHost::abort_any_job() {
    if (!job_ || lost) return;
    job_.reset();
    qemu_.value().mirror.reset();
    close_unused();
}

Blocks FakeHost::read(const std::vector<Node>& chain) {
    Blocks blocks = ceph_.images.at(chain.back().id).head;
    for (const auto& [block, value] : ceph_.images.at(chain.front().id).clusters)
        blocks.at(block) = value;
    return blocks;
}

std::optional<Blocks> FakeHost::content() {
    if (qemu_) return read(qemu_->chain);
    std::vector<Node> chain;
    for (const auto& path : saved_.empty() ? persistent_ : saved_) {
        const auto name = ceph_.names.find(ImageSpec::parse(path));
        if (name == ceph_.names.end()) return std::nullopt;
        chain.push_back({path, name->second});
    }
    return read(chain);
}

Domain FakeHost::describe() const {
    const bool active = alive() && !lost;
    const auto state = paused ? DomainState::paused : DomainState::running;
    Domain domain{"uuid", "guest", active ? state : DomainState::stopped, active ? run_ : -1, true};
    const auto add = [&](Definition definition, const Chain& chain) {
        if (chain.empty()) return;
        Disk disk{.definition = definition, .target = "vda", .source = {chain.front()}};
        if (chain.size() > 1) disk.backing = {{chain.back()}};
        if (definition == Definition::live) disk.job = job_;
        if (definition != Definition::persistent) disk.limits = limits;
        domain.disks.push_back(disk);
    };
    add(Definition::live, active ? live_ : Chain());
    add(Definition::persistent, persistent_);
    add(Definition::saved, saved_);
    return domain;
}

void FakeHost::call(std::string_view what) {
    ceph_.world.step(what);
    if (!libvirtd_up()) throw Error(code::unreachable, "libvirtd is down");
}

FakeHost::Qemu& FakeHost::running(std::string_view what) {
    call(what);
    require(alive() && !lost, "the domain is not running");
    return qemu_.value();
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

DiskSource FakeHost::ask_qemu(const DiskRef& /*disk*/) {
    return {running("query-block").chain.front().path};
}

void FakeHost::close_strays(const DiskRef& /*disk*/, const std::vector<std::string>& /*paths*/) {
    running("close strays").mirror.reset();
    close_unused();
}

std::optional<std::string> FakeHost::secret(const Credentials& /*credentials*/) {
    return std::nullopt;
}

void FakeHost::suspend(const std::string& /*uuid*/) {
    running("suspend");
    paused = true;
    call("suspended");
}

void FakeHost::resume(const std::string& /*uuid*/) {
    const auto& qemu = running("resume");
    if (qemu.chain.front().path != live_.front() || persistent_ != live_) {
        throw Violation{"the guest was resumed on an image that its definitions do not name"};
    }
    paused = false;
    call("resumed");
}

void FakeHost::save(const std::string& /*uuid*/) {
    running("save");
    saved_ = live_;
    kill_qemu({});
    call("saved");
}

void FakeHost::restore(const std::string& /*uuid*/) {
    call("restore");
    require(start(paused), "the domain cannot start");
    call("restored");
}

void FakeHost::set_limits(const DiskRef& /*disk*/, const IoLimits& wanted) {
    call("set limits");
    require(alive() || !saved_.empty(), "the domain is not running");
    limits = wanted;
    call("limits set");
}

void FakeHost::add_overlay(const DiskRef& /*disk*/, const ImageSpec& overlay) {
    auto& qemu = running("add overlay");
    const auto node = open(overlay.path());
    die_maybe();
    qemu.chain.insert(qemu.chain.begin(), node);
    die_maybe();
    live_.insert(live_.begin(), node.path);
    persistent_.insert(persistent_.begin(), node.path);
    call("overlay added");
}

void FakeHost::start_copy(const DiskRef& /*disk*/, const OriginalDisk& /*original*/,
                          const Location& to, CopyDepth depth, std::uint64_t /*bandwidth*/) {
    auto& qemu = running("start copy");
    require(!qemu.mirror, "the disk has a job");
    const auto node = open(to.image.path());
    die_maybe();
    qemu.mirror = node;
    if (depth == CopyDepth::whole) ceph_.images.at(node.id).head = read(qemu.chain);
    die_maybe();
    job_ = BlockJob{"copy", true, {node.path}};
    call("copy started");
}

void FakeHost::start_commit(const DiskRef& /*disk*/) {
    auto& qemu = running("start commit");
    require(!qemu.mirror && qemu.chain.size() == 2, "there is nothing to commit");
    qemu.mirror = qemu.chain.back();
    job_ = BlockJob{"active-commit", true, {qemu.mirror->path}};
    call("commit started");
}

std::optional<JobProgress> FakeHost::job_progress(const DiskRef& /*disk*/) {
    auto& qemu = running("read job");
    if (!job_ || !qemu.mirror) return std::nullopt;
    // Only the top of the chain is copied, so a shallow copy needs a destination that is right.
    auto& target = ceph_.images.at(qemu.mirror->id).head;
    const auto& top = ceph_.images.at(qemu.chain.front().id);
    if (qemu.chain.size() == 1) target = top.head;
    for (const auto& [block, value] : top.clusters) target.at(block) = value;
    return JobProgress{1, 1};
}

void FakeHost::pivot(const DiskRef& disk) {
    require(job_progress(disk).has_value(), "there is no job");
    die_maybe();
    auto& qemu = qemu_.value();
    qemu.chain = {std::exchange(qemu.mirror, {}).value()};
    job_.reset();
    die_as_job_ends();
    if (persistent_ == live_ && !skips_persistent) persistent_ = {qemu.chain.front().path};
    live_ = {qemu.chain.front().path};
    close_unused();
    call("pivoted");
}

void FakeHost::abort_job(const DiskRef& /*disk*/) {
    running("abort job");
    require(job_.has_value(), "there is no job");
    abort_any_job();
    die_as_job_ends();
    call("job aborted");
}

OriginalDisk FakeHost::original_disk(const DiskRef& /*disk*/) {
    running("read disk");
    return {live_.front(), persistent_.front()};
}

void FakeHost::restore_disk(const DiskRef& disk, const OriginalDisk& original,
                            const std::optional<Relocation>& relocation) {
    call("restore disk");
    if (!original.persistent.empty()) persistent_ = {original.persistent};
    if (!saved_.empty()) saved_ = {original.live};
    if (relocation) repoint(disk.domain, *relocation);
}

void FakeHost::repoint(const std::string& /*uuid*/, const Relocation& relocation) {
    call("define");
    for (auto* chain : {&persistent_, &saved_}) {
        if (*chain == Chain{relocation.from.path()}) *chain = {relocation.to.image.path()};
    }
    call("defined");
}

}  // namespace poolshift::testing
