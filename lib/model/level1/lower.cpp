// What level 2 has added to the formats, and so what is left out of a document for level 1.

#include "poolshift/model/json.hpp"

namespace poolshift {
namespace {

bool lower_move(json::Value& move) {
    if (move.contains("attempt") && move["attempt"]["request"].contains("terms")) {
        const auto& state = move["state"];
        if (state != "complete" && state != "failed" && state != "cancelled") return false;
        auto& attempt = move["attempt"];
        attempt.erase("readers");
        attempt["request"].erase("terms");
        attempt["status"].erase("overlay_ms");
        attempt["status"].erase("awaiting");
    }
    move.erase("overlay_ms");
    return true;
}

void lower_host_report(json::Value& report) {
    for (auto& domain : report["domains"]) {
        for (auto& disk : domain["disks"]) {
            disk.erase("qcow2");
            disk.erase("unflushed");
        }
    }
}

}  // namespace

bool json::lower_to_level_1(std::string_view kind, Value& document) {
    if (kind == "claim" || kind == "guest-cutover") return false;
    if (kind == "cutover-request") return !document.contains("terms");
    if (kind == "cutover-status")
        return !document.contains("overlay_ms") && !document.contains("awaiting");
    if (kind == "move") return lower_move(document);
    if (kind == "host-report") lower_host_report(document);
    if (kind == "batch") document["request"].erase("guest");
    return true;
}

}  // namespace poolshift
