// libFuzzer's target for every parser. The first byte chooses one. Each must read its input or
// refuse it with an Error, and what it has read must survive being written and read again.

#include <array>
#include <cstdlib>

#include "agents/host/cutover/record.hpp"
#include "coordinator/cli/input/lists.hpp"
#include "coordinator/fleet/enrolment.hpp"
#include "coordinator/journal/backup.hpp"
#include "coordinator/records/batch_record.hpp"
#include "coordinator/records/window.hpp"
#include "lib/ceph/data/qcow2.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/http/http.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift {
namespace {

void require(bool holds) {
    if (!holds) std::abort();
}

void write_at(int level) { adopt_level({level, level, level, fleet_level().generation + 1}); }

void at_each_level(const std::string& text) {
    for (int level = supported_levels().oldest; level <= supported_levels().newest; ++level) {
        write_at(level);
        relevel(text);
    }
}

template <class Value, Reading reading = Reading::exact>
void document(const std::string& text) {
    // An older level leaves fields out.
    write_at(supported_levels().newest);
    const auto value = decode<Value>(text, reading);
    require(decode<Value>(encode(value)) == value);
}

template <class Spec>
void spec(const std::string& text) {
    const auto written = to_string(Spec::parse(text));
    require(to_string(Spec::parse(written)) == written);
}

void domain(const std::string& text) {
    for (const auto& disk : xml::read_domain(text, Definition::live).disks) {
        xml::copy_destination(xml::disk_element(text, disk.target), {ImageSpec::parse("a/b")});
    }
}

/// A guest can write anything into a disk that is a qcow2 file.
void qcow2(const std::string& text) {
    const ceph::Qcow2 disk({text.size(), [&](std::uint64_t offset, std::span<char> into) {
                                text.copy(into.data(), into.size(), offset);
                            }});
    require(disk.used_bytes() <= text.size());
    const auto end = std::min(disk.size(), 4 * disk.table_span());
    for (std::uint64_t offset = 0; offset < end; offset += disk.table_span()) {
        const auto parts = disk.allocated(offset);
        for (const auto& part : std::span(parts).first(std::min<std::size_t>(parts.size(), 4)))
            require(part.end() <= disk.size() && disk.read(part).size() == part.length);
    }
}

void route(const std::string& text) {
    const http::Request request{"POST", text};
    request.match("POST /v1/moves/*/cancel");
    request.query("limit");
}

constexpr std::array<void (*)(const std::string&), 21> parsers{
    spec<ImageSpec>,
    spec<PoolSpec>,
    spec<Url>,
    domain,
    route,
    document<MoveRequest, Reading::request>,
    document<BatchRequest, Reading::request>,
    document<MoveRecord>,
    document<agent::CutoverRecord>,
    document<Heartbeat>,
    document<Claim>,
    at_each_level,
    qcow2,
    [](const std::string& text) {
        find_in_guard_file(text, {"pool/space/image", {{"127.0.0.1"}}});
    },
    [](const std::string& text) { cli::parse_list(text); },
    [](const std::string& text) { check_backup(text); },
    [](const std::string& text) { parse_token(text); },
    [](const std::string& text) { CutoverWindow::parse(text); },
    [](const std::string& text) { format_duration(parse_duration(text)); },
    [](const std::string& text) { format_size(parse_size(text)); },
    [](const std::string& text) { parse_time(text); }};

}  // namespace
}  // namespace poolshift

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        if (size > 0)
            poolshift::parsers.at(data[0] % poolshift::parsers.size())({data + 1, data + size});
    } catch (const poolshift::Error& error) {
        poolshift::require(!error.code().empty());
    }
    return 0;
}
