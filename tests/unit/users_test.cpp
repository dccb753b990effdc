// Every way in which a domain names an image, and who manages it.

#include <fmt/core.h>

#include "coordinator/move/plan/monitor_names.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/model/managers.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Texts = std::vector<std::string>;

Domain domain_with(const std::string& part, const std::string& name = "web") {
    const xml::StoragePools pools = [](const std::string& pool) -> std::optional<std::string> {
        if (pool == "files") return "<pool type='dir'><source><name>p</name></source></pool>";
        if (pool != "ceph") return std::nullopt;
        return "<poolstate><pool type='rbd'><source><name>p</name></source></pool></poolstate>";
    };
    return xml::read_domain(fmt::format("<domain><name>{}</name>{}</domain>", name, part),
                            Definition::persistent, pools);
}

Texts named_in(const std::string& part) {
    Texts all;
    for (const auto& disk : domain_with(part).disks) {
        for (const auto& source : disk.all_sources())
            all.push_back(
                fmt::format("{} {}", source.path, source.via ? name_of(*source.via) : "network"));
    }
    return all;
}

std::string disk(const std::string& content) {
    return "<devices><disk>" + content + "</disk></devices>";
}
std::string option(const std::string& value) {
    return "<qemu:commandline><qemu:arg value='" + value + "'/></qemu:commandline>";
}

TEST(Disks, HaveSeveralIothreadsOnlyIfTheyListMoreThanOne) {
    const auto has_several = [](const std::string& threads) {
        const auto content = "<driver><iothreads>" + threads +
                             "</iothreads></driver><source protocol='rbd' name='p/a'/>";
        return domain_with(disk(content)).disks.at(0).extra.several_iothreads.has_value();
    };
    EXPECT_FALSE(has_several("<iothread id='1'/>"));
    EXPECT_TRUE(has_several("<iothread id='1'/><iothread id='2'/>"));
}

TEST(Users, AreFoundHoweverTheyNameAnImage) {
    const std::vector<std::pair<std::string, Texts>> cases{
        {disk("<source dev='/dev/rbd/p/a'/>"), {"p/a device"}},
        {disk("<source file='/dev//rbd/p/n/a@snap'/>"), {"p/n/a device"}},
        {disk("<source dev='/dev/rbd/p/a-part12'/>"), {"p/a-part12 device", "p/a device"}},
        {disk("<source protocol='rbd' name='p/a:b'/>"), {"p/a:b network"}},
        {disk("<source protocol='rbd' name='p/a:rbd_cache=1'/>"),
         {"p/a:rbd_cache=1 network", "p/a command-line"}},
        {disk("<source pool='ceph' volume='a'/>"), {"p/a storage-pool"}},
        {disk("<source file='/top'/><backingStore><source dev='/dev/rbd/p/a'/></backingStore>"),
         {"p/a device"}},
        {disk("<source file='/top'><dataStore><source protocol='rbd' "
              "name='p/a'/></dataStore></source>"),
         {"p/a network"}},
        {"<os><nvram type='network'><source protocol='rbd' name='p/a'/></nvram></os>",
         {"p/a firmware"}},
        {"<os><nvram>/dev/rbd/p/a</nvram></os>", {"p/a device"}},
        {option("file=rbd:p/a:id=cinder,if=virtio"), {"p/a command-line"}},
        {option("driver=raw,file.driver=rbd,file.pool=p,file.image=a"), {"p/a command-line"}},
        {option(R"({"driver": "rbd", "pool": "p", "namespace": "n", "image":"a"})"),
         {"p/n/a command-line"}},
        {option("file=/dev/rbd/p/a,if=virtio"), {"p/a device"}},
        {disk("<source pool='files' volume='a'/>"), {}},
        {disk("<source pool='absent' volume='a'/>"), {}},
        {disk("<source dev='/dev/sda'/>") + option("-nographic"), {}},
        {"<description>/dev/rbd/p/a</description>", {}}};
    for (const auto& [part, expected] : cases) EXPECT_EQ(named_in(part), expected) << part;
}

template <class Subject>
std::string_view manager_name(const Subject& subject) {
    const auto* manager = manager_of(subject);
    return manager == nullptr ? "" : manager->name;
}

TEST(Managers, AreKnownByTheirMarksInADomain) {
    for (const auto& [space, name] :
         {std::pair{"http://openstack.org/xmlns/libvirt/nova/1.1", "Nova"},
          {"http://cloudstack.apache.org/instance", "CloudStack"},
          {"http://opennebula.org/xmlns/libvirt/1.0", "OpenNebula"},
          {"http://ovirt.org/vm/1.0", "oVirt"},
          {"http://kubevirt.io", "KubeVirt"},
          {"http://libosinfo.org/xmlns/libvirt/domain/1.0", ""}}) {
        EXPECT_EQ(manager_name(
                      domain_with(fmt::format("<metadata><m:x xmlns:m='{}'/></metadata>", space))),
                  name);
    }
    EXPECT_EQ(
        manager_name(domain_with("<sysinfo><entry>CloudStack KVM Hypervisor</entry></sysinfo>")),
        "CloudStack");
    for (const auto& [domain, name] : {std::pair{"i-2-87-VM", "CloudStack"},
                                       {"one-12", "OpenNebula"},
                                       {"one-off", ""},
                                       {"", ""}})
        EXPECT_EQ(manager_name(domain_with("", domain)), name);
}

TEST(Managers, ThatOnlyANewerAgentKnowsStillCount) {
    EXPECT_NE(manager_of(Domain{.name = "web", .manager = "Later"}), nullptr);
}

TEST(Managers, AreSuggestedByAnImagesName) {
    const std::string uuid = "81cf0a52-3c1e-4b7a-9d2f-5e6a7b8c9d0e";
    for (const auto& [image, name] :
         std::vector<std::pair<std::string, const char*>>{{"volume-" + uuid, "Cinder"},
                                                          {uuid + "_disk.swap", "Nova"},
                                                          {uuid, "Glance or CloudStack"},
                                                          {"one-3-17-0", "OpenNebula"},
                                                          {"csi-vol-" + uuid, "ceph-csi"},
                                                          {"base-100-disk-0", "Proxmox"},
                                                          {"virtual-machine_web.block", "Incus"},
                                                          {"volume-81cf", ""},
                                                          {"vm-web-disk-0", ""}})
        EXPECT_EQ(manager_name(ImageSpec{{}, image}), name) << image;
}

TEST(Users, WhoseMonitorsResolveElsewhereAreAnotherClusters) {
    const HostReport host{"host"};
    const Domain domain{.name = "web"};
    const Disk stopped{Definition::persistent, "vda", {"p/a", {{"localhost"}}}};
    const std::vector<Attachment> users{{&host, &domain, &stopped}};
    EXPECT_EQ(check_monitor_names(users, {{"127.0.0.1"}}), std::nullopt);
    EXPECT_EQ(problem_of([&] { check_monitor_names(users, {{"192.0.2.1"}}); }).code,
              "unknown-cluster");
}

}  // namespace
}  // namespace poolshift::testing
