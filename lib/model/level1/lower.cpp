// What level 2 has added to the formats, and so what is left out of a document for level 1.

#include "poolshift/model/json.hpp"

namespace poolshift {
namespace {

/// Level 1 refuses only OpenStack's disks, so its one override stands for both.
void lower_move_request(json::Value& request) {
    if (request.value("behind_manager", false)) request["behind_openstack"] = true;
    for (const char* key : {"behind_manager", "vacating", "undo", "keep_parent"})
        request.erase(key);
    if (request.contains("hand_over")) request["hand_over"].erase("asks_first");
}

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
    lower_move_request(move["request"]);
    move["route"].erase("reused");
    move.erase("unasked");
    move.erase("refusal");
    return true;
}

void lower_source(json::Value& source) {
    source.erase("via");
    source.erase("node");
}

void lower_host_report(json::Value& report) {
    report.erase("last_seen");
    for (auto& domain : report["domains"]) {
        domain.erase("manager");
        for (auto& disk : domain["disks"]) {
            disk.erase("qcow2");
            disk.erase("unflushed");
            lower_source(disk["source"]);
            std::ranges::for_each(disk["backing"], lower_source);
            if (disk.contains("job")) lower_source(disk["job"]["target"]);
        }
    }
}

void lower_batch(json::Value& batch) {
    // Level 1 has no days and no zone. Without its window, a batch must not go on unasked.
    if (const std::string window = batch["request"]["window"];
        window.find(':') != std::string::npos &&
        window.find_first_not_of("0123456789:- \t") != std::string::npos) {
        batch["request"]["window"] = "";
        batch["paused"] = true;
    }
    auto& request = batch["request"];
    // A retry at level 1 would take the dependents there too, or ask nobody first, and now refuses
    // instead.
    if ((request.value("dependents", false) || request["move"].contains("hand_over")) &&
        request["move"].value("type", "").empty())
        request["move"].erase("to");
    for (const char* key : {"guest", "dependents", "undo", "left_out"}) request.erase(key);
    lower_move_request(request["move"]);
}

void lower_guard_list(json::Value& list) {
    for (auto& entry : list["entries"]) entry.erase("claimed");
}

void drop_extras(json::Value& value) {
    // A user's own key of that name has a string.
    if (value.contains(extra_key) && value[extra_key].is_object()) value.erase(extra_key);
    if (value.is_structured()) std::ranges::for_each(value, drop_extras);
}

bool lower(std::string_view kind, json::Value& document) {
    if (kind == "claim" || kind == "qemu-note" || kind == "guest-cutover" || kind == "host" ||
        kind == "missed-move")
        return false;
    if (kind == "cutover-request") return !document.contains("terms");
    if (kind == "cutover") return !document["request"].contains("terms");
    if (kind == "cutover-status")
        return !document.contains("overlay_ms") && !document.contains("awaiting");
    if (kind == "move") return lower_move(document);
    if (kind == "host-report") lower_host_report(document);
    if (kind == "batch") lower_batch(document);
    if (kind == "guard-entry") document.erase("claimed");
    if (kind == "guard-list") lower_guard_list(document);
    if (kind == "heartbeat-reply" && document.contains("guard"))
        lower_guard_list(document["guard"]);
    if (kind == "host-health") {
        for (auto& use : document["uses"]) use.erase("parent");
    }
    static const std::multimap<std::string_view, const char*> added{
        {"access-request", "parent"}, {"authority", "link"},         {"authority", "previous"},
        {"fleet", "maintenance"},     {"heartbeat", "trusts"},       {"heartbeat-reply", "renew"},
        {"move-key", "agreement"},    {"move-key", "batch"},         {"retired", "at"},
        {"retired", "seal"},          {"retired", "overwritten_by"}, {"retired", "undid"}};
    for (auto [key, end] = added.equal_range(kind); key != end; ++key) document.erase(key->second);
    if (kind == "audit") {
        document["report"].erase("checked");
        document["report"].erase("unchecked");
    }
    return true;
}

}  // namespace

bool json::lower_to_level_1(std::string_view kind, Value& document) {
    if (!lower(kind, document)) return false;
    drop_extras(document);
    return true;
}

}  // namespace poolshift
