#pragma once

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "poolshift/model/effects.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift::testing {

/// Gives each effect the failpoints `before-NAME` and `after-NAME`. A file of that name in
/// $POOLSHIFT_FAILPOINTS arms one, once, and is renamed to `FAILPOINT.hit` when it is reached:
///
///   kill   the process ends with SIGKILL
///   error  the effect fails, with an unknown outcome
///   hold   the thread waits until the `.hit` file is removed
class Failpoints : public Effects {
private:
    void before(std::string_view name) override { reach("before-" + std::string(name)); }
    void after(std::string_view name) override { reach("after-" + std::string(name)); }

    static void reach(const std::string& name) {
        const char* folder = secure_getenv("POOLSHIFT_FAILPOINTS");
        if (folder == nullptr) return;
        const auto hit = std::filesystem::path(folder) / (name + ".hit");
        std::string action;
        std::ifstream(hit.parent_path() / name) >> action;
        if (action.empty() || std::rename((hit.parent_path() / name).c_str(), hit.c_str()) != 0)
            return;
        log::warning("failpoint", name + ": " + action);
        if (action == "kill") static_cast<void>(std::raise(SIGKILL));
        if (action == "error")
            throw Error({"failpoint"}, "failpoint " + name, "", Outcome::unknown);
        while (std::filesystem::exists(hit)) real_clock().sleep(Millis(2));
    }
};

}  // namespace poolshift::testing
