// The fake host and real libvirt pass the same tests.

#include <fcntl.h>
#include <fmt/core.h>
#include <libvirt/libvirt.h>
#include <sys/stat.h>

#include <future>

#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/support/handle.hpp"
#include "tests/contracts/lab.hpp"
#include "tests/fakes/fake_host.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// A running domain on the lab's first host. It has one disk, and nothing to boot.
class LabDomain {
public:
    explicit LabDomain(const ImageSpec& image) {
        const auto monitor = Monitor::parse(from_lab("LAB_MON"));
        const auto xml = fmt::format(
            "<domain type='qemu'><name>{}</name><memory unit='MiB'>32</memory>"
            "<os><type>hvm</type></os><devices><disk type='network'><driver type='raw'/>"
            "<auth username='cinder'><secret type='ceph' uuid='{}'/></auth>"
            "<source protocol='rbd' name='{}'><host name='{}' port='{}'/></source>"
            "<target dev='vda' bus='virtio'/></disk></devices></domain>",
            image.name, from_lab("LAB_SECRET_UUID"), image.path(), monitor.host, monitor.port);
        domain_.reset(virDomainDefineXML(connection_.get(), xml.c_str()));
        EXPECT_EQ(virDomainCreate(domain_.get()), 0);
    }
    LabDomain(const LabDomain&) = delete;
    LabDomain& operator=(const LabDomain&) = delete;

    ~LabDomain() {
        virDomainDestroy(domain_.get());
        virDomainUndefineFlags(domain_.get(), VIR_DOMAIN_UNDEFINE_MANAGED_SAVE);
    }

    std::string uuid() const {
        std::array<char, VIR_UUID_STRING_BUFLEN> text{};
        virDomainGetUUIDString(domain_.get(), text.data());
        return text.data();
    }

private:
    Handle<virConnectPtr, virConnectClose> connection_{
        virConnectOpen(from_lab("LAB_HOST_A").c_str())};
    Handle<virDomainPtr, virDomainFree> domain_;
};

struct HostContract : ::testing::TestWithParam<bool> {
    HostContract() {
        if (GetParam()) {
            disk.domain = real.emplace(from).uuid();
            host = open_libvirt(from_lab("LAB_HOST_A"));
        } else {
            auto made = std::make_unique<FakeHost>(fake, std::vector{from});
            made->start(false);
            disk.domain = made->describe().uuid;
            host = std::move(made);
        }
        original = host->original_disk(disk);
    }

    Domain domain() const { return host->domain(disk.domain).value(); }
    Disk in(Definition definition) const { return *domain().disk(definition, disk.target); }
    bool is_open(const ImageRef& image) const { return !storage->watchers(image).empty(); }

    BlockJob await_ready() const {
        for (int looks = 0; looks < 600 && !in(Definition::live).job.value().ready; ++looks) {
            host->job_progress(disk);
            real_clock().sleep(Millis(50));
        }
        return in(Definition::live).job.value();
    }

    World world;
    FakeCeph fake{world};
    std::unique_ptr<Storage> storage =
        GetParam() ? ceph::open_storage(lab_clusters()) : fake.connect();
    const ImageSpec from{{.name = "volumes"}, unique_name()};
    const ImageSpec to{from.pool, from.name + "-copy"};
    const ImageSpec above{from.pool, MoveNames("01").overlay(1) + from.name};
    const ImageRef source = storage->create({from, 1U << 20U, default_layout});
    const ImageRef destination = storage->create({to, 1U << 20U, default_layout});
    std::optional<LabDomain> real;
    std::unique_ptr<Hypervisor> host;
    DiskRef disk{.target = "vda"};
    OriginalDisk original;
};

TEST_P(HostContract, ASuspensionKeepsTheRunAndASaveBeginsAnotherThatIsStillPaused) {
    const auto run = domain().run;
    host->suspend(disk.domain);
    EXPECT_TRUE(domain().state == DomainState::paused && domain().run == run);
    host->save(disk.domain);
    EXPECT_FALSE(domain().active() || is_open(source));
    EXPECT_EQ(in(Definition::saved).source.path, from.path());
    host->restore(disk.domain);
    EXPECT_TRUE(domain().state == DomainState::paused && domain().run != run);
    host->resume(disk.domain);
    EXPECT_EQ(domain().state, DomainState::running);
}

TEST(Inventories, ThatHangKeepNoGuestSuspended) {
    const auto storage = ceph::open_storage(lab_clusters());
    const ImageSpec saved_disk{{.name = "volumes"}, unique_name()};
    const ImageSpec disk{saved_disk.pool, unique_name()};
    for (const auto& image : {saved_disk, disk})
        storage->create({image, 1U << 20U, default_layout});
    const LabDomain saved(saved_disk);
    const LabDomain running(disk);
    const auto host = open_libvirt(from_lab("LAB_HOST_A"));
    host->save(saved.uuid());
    host->suspend(running.uuid());
    // libvirtd hangs in opening a pipe, as it would on a dead file server.
    const auto file =
        fmt::format("{}/host-a/lib/qemu/save/{}.save", from_lab("LAB_DIR"), saved_disk.name);
    std::filesystem::remove(file);
    ASSERT_EQ(mkfifo(file.c_str(), S_IRWXU), 0);
    std::vector<std::future<void>> inventories;
    for (int count = 0; count < 8; ++count) {
        inventories.push_back(std::async(std::launch::async, [&] { host->domains(); }));
        real_clock().sleep(Millis(100));
    }
    auto resumed = std::async(std::launch::async, [&] { host->resume(running.uuid()); });
    EXPECT_EQ(resumed.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    EXPECT_EQ(inventories[0].wait_for(Millis(0)), std::future_status::timeout);
    const int writer = open(file.c_str(), O_RDWR | O_CLOEXEC);
    std::filesystem::remove(file);
    close(writer);
}

TEST_P(HostContract, AnAbortedCopyLeavesTheGuestOnItsSource) {
    EXPECT_FALSE(host->job_progress(disk) || host->has_domain_job(disk.domain));
    EXPECT_EQ(problem_of([&] { host->pivot(disk); }).code, code::libvirt_error);
    host->start_copy(disk, original, {to}, {});
    const auto job = await_ready();
    EXPECT_TRUE(job.ready && job.kind == "copy" && job.target.path == to.path());
    EXPECT_TRUE(host->job_progress(disk).value().pivots && is_open(destination));
    host->abort_job(disk);
    EXPECT_FALSE(in(Definition::live).job || is_open(destination));
    EXPECT_EQ(host->ask_qemu(disk).path, from.path());
}

TEST_P(HostContract, AnOverlayStandsInBothDefinitionsUntilItIsCommitted) {
    const auto overlay = storage->create_overlay(above, 1U << 20U, {});
    host->add_overlays(disk.domain, {{disk.target, {above}}});
    for (const auto definition : {Definition::live, Definition::persistent}) {
        EXPECT_EQ(in(definition).source.path, above.path());
        EXPECT_EQ(in(definition).backing.at(0).path, from.path());
    }
    EXPECT_TRUE(is_open(overlay) && is_open(source));
    const auto live = in(Definition::live);
    EXPECT_THROW(host->start_commit(disk, live.backing.at(0).node.value()), Error);
    host->start_commit(disk, live.source.node.value());
    EXPECT_EQ(await_ready().kind, "active-commit");
    host->pivot(disk);
    EXPECT_EQ(in(Definition::live).source.path, from.path());
    EXPECT_FALSE(is_open(overlay));
}

TEST_P(HostContract, APivotFromTheOverlayClosesTheOldChainAndKeepsTheOverlaysVersions) {
    const auto overlay = storage->create_overlay(above, 1U << 20U, {});
    host->add_overlays(disk.domain, {{disk.target, {above}}});
    host->start_copy(disk, original, {to}, {.shallow = true});
    await_ready();
    host->suspend(disk.domain);
    const auto take_digest = storage->prepare_digest(overlay);
    const auto at_commit_point = take_digest();
    host->pivot(disk);
    EXPECT_EQ(take_digest(), at_commit_point);
    EXPECT_EQ(host->ask_qemu(disk).path, to.path());
    EXPECT_TRUE(in(Definition::live).backing.empty());
    EXPECT_TRUE(is_open(destination) && !is_open(overlay) && !is_open(source));
    host->restore_disk(disk, original, Relocation{from, {to}, storage->clusters()});
    EXPECT_EQ(in(Definition::persistent).source.path, to.path());
}

TEST_P(HostContract, RepointingChangesOnlyThePersistentDefinition) {
    host->repoint(disk.domain, {from, {to}, storage->clusters()});
    EXPECT_EQ(in(Definition::persistent).source.path, to.path());
    EXPECT_EQ(in(Definition::live).source.path, from.path());
}

INSTANTIATE_TEST_SUITE_P(, HostContract, ::testing::Bool(),
                         [](const auto& one) { return one.param ? "Libvirt" : "Fake"; });

}  // namespace
}  // namespace poolshift::testing
