#include "poolshift/model/level_2.hpp"

#include "poolshift/model/messages.hpp"

namespace poolshift {
namespace {

using json::Value;

/// Names the objects in a document that differ between the levels.
enum class Part {
    request,
    claim,
    batch,
    move_request,
    move,
    route,
    plan,
    order,
    copy,
    disk,
    heartbeat_reply,
    status,
    retired,
    qemu
};

template <class Visit>
void for_each_part(std::string_view kind, Value& document, const Visit& visit) {
    if (kind == "cutover-request") visit(Part::request, document);
    if (kind == "cutover-status") visit(Part::status, document);
    if (kind == "retired") visit(Part::retired, document);
    if (kind == "claim") {
        visit(Part::claim, document);
        visit(Part::request, document.at("request"));
    }
    if (kind == "heartbeat-reply") visit(Part::heartbeat_reply, document);
    if (kind == "guest-cutover") {
        for (auto& disk : document.at("disks")) {
            visit(Part::request, disk.at("request"));
            visit(Part::status, disk.at("status"));
        }
        if (document.contains("qemu")) visit(Part::qemu, document["qemu"]);
    }
    if (kind == "host-report") {
        for (auto& domain : document.at("domains")) {
            for (auto& disk : domain.at("disks")) visit(Part::disk, disk);
        }
    }
    if (kind == "batch" || kind == "move") {
        for (auto& order : document.at("orders")) visit(Part::order, order);
    }
    if (kind == "batch") {
        visit(Part::batch, document.at("request"));
        visit(Part::move_request, document["request"].at("move"));
    }
    if (kind != "move") return;
    visit(Part::move_request, document.at("request"));
    visit(Part::move, document);
    visit(Part::route, document.at("route"));
    visit(Part::plan, document["route"].at("plan"));
    visit(Part::copy, document.at("copy"));
    if (!document.contains("attempt")) return;
    auto& attempt = document["attempt"];
    visit(Part::request, attempt.at("request"));
    visit(Part::status, attempt.at("status"));
    if (!attempt.contains("readers")) return;
    for (auto& reader : attempt["readers"]) visit(Part::status, reader.at("status"));
}

/// Returns the fields that level 2 demands and level 3 has dropped, with their idle values.
Value dropped_from(Part part) {
    switch (part) {
        case Part::request: return {{"base", 0}};
        case Part::move: return {{"work_snapshots", 0}, {"throttle_step", 0}};
        case Part::copy:
            return {{"offset", 0},
                    {"seeded", false},
                    {"watchers", Value::array()},
                    {"round", ""},
                    {"rounds", 0}};
        case Part::disk:
            return {{"limits",
                     {{"write_iops", 0},
                      {"write_bytes", 0},
                      {"total_iops", 0},
                      {"total_bytes", 0},
                      {"read_iops", 0},
                      {"read_bytes", 0}}}};
        case Part::qemu: return {{"clients", Value::array()}};
        case Part::heartbeat_reply: return {{"throttles", Value::array()}};
        default: return Value::object();
    }
}

/// Level 2 calls this field `seal`.
const char* renamed_in(Part part) { return part == Part::status ? "proof" : "digest"; }

void rename_field(Part part, Value& object, const char* from, const char* to) {
    if ((part != Part::status && part != Part::retired) || !object.contains(from)) return;
    object[to] = object[from];
    object.erase(from);
}

/// Returns the optional fields of level 3 that a reader can do without. Level 2 stores them among
/// the extra fields, which version 0.2 ignores.
std::vector<const char*> added_to(Part part) {
    if (part == Part::claim) return {"overlay_versions", "on_snapshot", "committing"};
    if (part == Part::route) return {"reused_settings", "replaced", "earlier_readers"};
    if (part == Part::plan) return {"work"};
    if (part == Part::order) return {"note"};
    if (part == Part::retired) return {"replaced"};
    if (part == Part::batch) return {"attached", "cluster", "bandwidth"};
    if (part == Part::move_request) return {"reconnect", "prove"};
    return {};
}

/// Version 0.2 could not give a source its name back from behind a tombstone, and would take any
/// other work for a move.
bool needs_level_3(std::string_view kind, Value& document) {
    if (kind == "move" && json::has_ended(document)) return false;
    if (kind == "guest-cutover" && document.at("phase") == "ended") return false;
    bool needs = false;
    for_each_part(kind, document, [&](Part part, const Value& object) {
        needs = needs || (part == Part::request && object.at("terms").at("tombstone") == true) ||
                (part == Part::plan && object.contains("work"));
    });
    return needs;
}

/// Converts a move on which level 1's engine has worked.
void leave_level_1(Value& move) {
    move.erase("throttle");
    // The copy was made from work snapshots, so it is compared again.
    if (auto& copy = move.at("copy");
        copy.value("seeded", false) || !copy.value("round", "").empty()) {
        copy["dirty"] = true;
        copy["target"] = no_snapshot;
    }
    if (!move.contains("attempt") || move["attempt"].at("request").contains("terms")) return;
    move["attempt"]["request"]["terms"] = json::write(CutoverTerms{});
    // This engine did not lead that cutover, so it does not trust what the record says of it.
    if (!json::has_ended(move)) move["restored"] = true;
}

}  // namespace

void from_level_2(std::string_view kind, Value& document) {
    if (kind == "move") leave_level_1(document);
    for_each_part(kind, document, [](Part part, Value& object) {
        const auto dropped = dropped_from(part);
        for (const auto& field : dropped.items()) object.erase(field.key());
        rename_field(part, object, "seal", renamed_in(part));
        if (part == Part::request) object.at("terms")["tombstone"] = false;
        if (added_to(part).empty() || !object.contains(extra_key)) return;
        for (const char* key : added_to(part)) {
            if (object[extra_key].contains(key)) object[key] = object[extra_key][key];
        }
        object.erase(extra_key);
    });
}

int to_level_2_or_3(int level, std::string_view kind, Value& document) {
    // No downgrade rewrites the claim that a retired source keeps.
    const bool lasts = kind == "claim" && document.at("holder") == "nobody";
    if (!lasts && (level == 3 || needs_level_3(kind, document))) return 3;
    if (kind == "fleet") {
        // Version 0.2 does not know this role.
        std::erase_if(document.at("invitations").get_ref<Value::object_t&>(),
                      [](const auto& one) { return one.second.at("role") == "operator"; });
    }
    for_each_part(kind, document, [](Part part, Value& object) {
        object.update(dropped_from(part));
        rename_field(part, object, renamed_in(part), "seal");
        if (part == Part::request) {
            for (const char* key : {"tombstone", "background", "reopen"})
                object.at("terms").erase(key);
        }
        for (const char* key : added_to(part)) {
            if (!object.contains(key)) continue;
            object[extra_key][key] = object[key];
            object.erase(key);
        }
    });
    return 2;
}

}  // namespace poolshift
