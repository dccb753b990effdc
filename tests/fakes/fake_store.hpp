#pragma once

#include "agents/host/state_folder.hpp"
#include "poolshift/model/store.hpp"
#include "poolshift/support/error.hpp"
#include "tests/fakes/world.hpp"

namespace poolshift::testing {

/// One client, which always gets the lease.
class FakeStore : public Store {
public:
    explicit FakeStore(World& world) : world_(world) {}

    std::optional<std::string> get(const std::string& object, const std::string& key) override {
        const auto found = objects[object].find(key);
        return found == objects[object].end() ? std::nullopt : std::optional(found->second);
    }

    std::map<std::string, std::string> list(const std::string& object, const std::string& prefix,
                                            const std::string& after, std::size_t limit) override {
        std::map<std::string, std::string> page;
        const auto& keys = objects[object];
        for (auto one = after < prefix ? keys.lower_bound(prefix) : keys.upper_bound(after);
             one != keys.end() && one->first.starts_with(prefix) && page.size() < limit; ++one) {
            page.insert(*one);
        }
        reads += page.size();
        return page;
    }

    bool commit(const std::string& object, const Transaction& transaction) override {
        if (object == unavailable && ++refusals > 0)
            throw Error(code::unreachable, "timed out", "", Outcome::unknown);
        world_.step("journal write");
        if (get(object, revision_key).value_or("") != transaction.expected_revision) return false;
        auto& keys = objects[object];
        for (const auto& key : transaction.erase) keys.erase(key);
        for (const auto& [key, value] : transaction.set) keys[key] = value;
        keys[revision_key] = transaction.new_revision;
        world_.step("journal written");
        return true;
    }

    void set_timeout(std::chrono::seconds /*timeout*/) override {}
    bool acquire_lease(Millis /*duration*/) override { return true; }
    bool renew_lease(Millis /*duration*/) override { return true; }
    void release_lease() override {}

    std::map<std::string, std::map<std::string, std::string>> objects;
    std::size_t reads = 0;
    /// Writes to this object time out, and are counted.
    std::string unavailable;
    int refusals = 0;

private:
    World& world_;
};

class FakeFolder : public agent::StateFolder {
public:
    explicit FakeFolder(World& world) : world_(world) {}

    std::map<std::string, std::string> read(const std::string& prefix) override {
        auto chosen = files;
        std::erase_if(chosen, [&](const auto& file) { return !file.first.starts_with(prefix); });
        return chosen;
    }

    void write(const std::string& name, const std::string& content) override {
        world_.step("file write");
        if (world_.now() < full_until) throw Error(code::file_error, "no space left on device");
        files[name] = content;
        world_.step("file written");
    }

    void remove(const std::string& name) override { files.erase(name); }

    std::map<std::string, std::string> files;
    Time full_until{};

private:
    World& world_;
};

}  // namespace poolshift::testing
