#include "poolshift/hypervisor/disk_xml.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// As libvirt 9.0 prints a guest whose disk is being copied.
const std::string domain = R"(<domain type='qemu' id='7'>
  <name>a &amp; b</name>
  <description>  spaces  </description>
  <devices>
    <disk type='network' device='disk'>
      <driver name='qemu' type='raw' cache='writeback' discard='unmap'/>
      <auth username='cinder'>
        <secret type='ceph' uuid='1111'/>
      </auth>
      <source protocol='rbd' name='slow/volume' index='1'>
        <host name='127.0.0.1' port='6789'/>
        <config file='/etc/ceph/old.conf'/>
      </source>
      <mirror type='network' job='copy' ready='yes'>
        <format type='raw'/>
        <source protocol='rbd' name='fast/volume' index='2'/>
        <backingStore/>
      </mirror>
      <target dev='vda' bus='virtio'/>
      <iotune>
        <write_iops_sec>100</write_iops_sec>
      </iotune>
      <encryption format='luks'>
        <secret type='passphrase' uuid='2222'/>
      </encryption>
    </disk>
    <disk type='file' device='disk'>
      <source file='/local.qcow2'/>
      <backingStore type='network'>
        <source protocol='rbd' name='slow/base'/>
      </backingStore>
      <target dev='vdb' bus='virtio'/>
    </disk>
    <disk type='file' device='cdrom'>
      <target dev='hda' bus='ide'/>
    </disk>
  </devices>
</domain>)";

const ClusterMap clusters{{"ceph", {{"127.0.0.1", "6789"}}}};

Disk first_disk(const std::string& text) {
    return xml::read_domain(text, Definition::live).disks.at(0);
}

TEST(DiskXml, ShowsEveryDiskThatHasRbdAnywhereInItsChain) {
    const auto read = xml::read_domain(domain, Definition::live);
    EXPECT_EQ(read.name, "a & b");
    EXPECT_EQ(read.run, 7);
    ASSERT_EQ(read.disks.size(), 2U);
    const auto& disk = read.disks[0];
    EXPECT_EQ(disk.source, (DiskSource{"slow/volume", {{"127.0.0.1", "6789"}}, {}, 1}));
    EXPECT_EQ(disk.credentials, (Credentials{"cinder", "1111"}));
    EXPECT_EQ(disk.job, (BlockJob{"copy", true, {.path = "fast/volume", .node = 2}}));
    EXPECT_TRUE(disk.encrypted);
    EXPECT_EQ(read.disks[1].all_sources(), std::vector<DiskSource>{{"slow/base"}});
}

TEST(DiskXml, ACopysDestinationRepeatsTheMonitorsTheAuthAndTheEncryption) {
    const auto element =
        xml::copy_destination(xml::disk_element(domain, "vda"), {ImageSpec::parse("fast/<'&\">")});
    const auto disk = first_disk("<domain><devices>" + element + "</devices></domain>");
    EXPECT_EQ(disk.source, (DiskSource{"fast/<'&\">", {{"127.0.0.1", "6789"}}}));
    EXPECT_EQ(disk.credentials, (Credentials{"cinder", "1111"}));
    EXPECT_TRUE(disk.encrypted);
    EXPECT_TRUE(mentions(element, "<backingStore/>"));
}

TEST(DiskXml, AStatusFileLosesOnlyTheMirrorsOfJobsThatHaveEnded) {
    const std::string status = R"(<domstatus><domain><uuid>1</uuid><devices>
      <disk><mirror job='copy'/></disk><disk><mirror job=''><source/></mirror><target/></disk>
      </devices></domain></domstatus>)";
    const auto mended = xml::without_ended_mirrors(status, "1").value_or("");
    EXPECT_TRUE(mentions(mended, R"(<disk><mirror job="copy"/></disk><disk><target/></disk>)"));
    EXPECT_EQ(xml::without_ended_mirrors(mended, "1"), std::nullopt);
    EXPECT_EQ(xml::without_ended_mirrors(status, "2"), std::nullopt);
}

TEST(DiskXml, AnOverlayLeavesTheOtherDisksOut) {
    const auto request =
        xml::overlay_snapshot(domain, {{"vda", {ImageSpec::parse("slow/overlay")}}});
    EXPECT_TRUE(mentions(
        request,
        R"(snapshot="external" type="network"><driver type="qcow2"/><source protocol="rbd" name="slow/overlay">)"));
    EXPECT_TRUE(
        mentions(request, R"(<disk name="vdb" snapshot="no"/><disk name="hda" snapshot="no"/>)"));
}

TEST(DiskXml, MovingToAnotherClusterReplacesMonitorsConfigAndCredentialsOnly) {
    const Location far{
        ImageSpec::parse("far::fast/new"), {{"::1", "3300"}}, Credentials{"other", "3333"}};
    const auto moved =
        xml::relocate(domain, {ImageSpec::parse("slow/volume"), far, clusters}).value_or("");
    auto expected = first_disk(domain);
    expected.source.path = "fast/new";
    expected.source.monitors = far.monitors;
    expected.credentials = far.credentials;
    EXPECT_EQ(first_disk(moved), expected);
    EXPECT_FALSE(mentions(moved, "old.conf"));
    EXPECT_TRUE(mentions(moved, "<description>  spaces  </description>"));
    EXPECT_FALSE(xml::relocate(domain, {ImageSpec::parse("far::slow/volume"), far, clusters}));
}

TEST(DiskXml, ASourceIsRestoredFromOurOverlayButNotFromAnImageThatSomeoneChose) {
    const auto original = xml::disk_element(domain, "vda");
    const auto with = [](const std::string& path) {
        return xml::relocate(domain,
                             {ImageSpec::parse("slow/volume"), {ImageSpec::parse(path)}, clusters})
            .value_or("");
    };
    const auto restored =
        xml::restore_source(with("slow/" + MoveNames("1a").overlay(1)), original, {"slow/volume"});
    auto expected = first_disk(domain);
    expected.source.node.reset();
    EXPECT_EQ(first_disk(restored.value_or("")), expected);
    EXPECT_FALSE(xml::restore_source(with("slow/chosen"), original, {"slow/volume"}));
    EXPECT_FALSE(xml::restore_source(domain, original, {"slow/volume"}));
}

TEST(DiskXml, ThatIsCutShortIsAnErrorAndNotADomainWithoutDisks) {
    EXPECT_EQ(problem_of([] { xml::read_domain(domain.substr(0, 200), Definition::live); }).code,
              "bad-xml");
}

TEST(DiskXml, ListsAFileBelowAnOverlayThatHasASnapshotOnTop) {
    const auto* const text = R"(<domain><devices>
        <disk type='file'><source file='/second'/><target dev='vda'/>
          <backingStore type='network'><source protocol='rbd' name='fast/poolshift-01-overlay-1'/>
            <backingStore type='file'><source file='/first'/>
              <backingStore type='network'><source protocol='rbd' name='slow/volume'/>
        </backingStore></backingStore></backingStore></disk></devices></domain>)";
    const auto disk = xml::read_domain(text, Definition::live).disks.at(0);
    EXPECT_EQ(disk.path_below("fast/poolshift-01-overlay-1"), "");
    EXPECT_EQ(disk.path_below("slow/volume"), std::nullopt);
}

TEST(Relocate, TakesAnOverlayOutFromUnderSomeonesSnapshotAndOutOfItsRecord) {
    const auto layers = [](const std::string& root) {
        return "<" + root + R"(><devices><disk type='file'><source file='/top'/><target dev='vda'/>
            <backingStore type='network'><format type='qcow2'/>
              <source protocol='rbd' name='fast/poolshift-01-overlay-1'/>
              <backingStore type='network'><format type='raw'/>
                <source protocol='rbd' name='slow/x'><host name='near'/></source>
              </backingStore></backingStore></disk></devices></)" +
               root + ">";
    };
    const Relocation off{ImageSpec::parse("fast/poolshift-01-overlay-1"),
                         {ImageSpec::parse("slow/x")}};
    const auto text = xml::relocate(layers("domain"), off).value();
    EXPECT_EQ(xml::read_domain(text, Definition::persistent).disks.at(0).backing,
              (std::vector<DiskSource>{{"slow/x", {{"near"}}}}));
    EXPECT_FALSE(mentions(text, "qcow2"));
    const auto snapshot = "<domainsnapshot>" + layers("inactiveDomain") + "</domainsnapshot>";
    EXPECT_FALSE(mentions(xml::relocate(snapshot, off).value(), "overlay"));
}

}  // namespace
}  // namespace poolshift::testing
