#pragma once

#include <string_view>

#include "poolshift/support/log.hpp"

namespace poolshift {

/// Brackets each named change that a move makes to Ceph, a host or a record. The programs log
/// them; the tests' builds subclass this to inject faults at the same points.
class Effects {
public:
    virtual ~Effects() = default;

    template <class Function>
    void run(std::string_view move, std::string_view name, Function&& function) {
        log::debug(log::job(move), name);
        before(name);
        function();
        after(name);
    }

private:
    virtual void before(std::string_view /*name*/) {}
    virtual void after(std::string_view /*name*/) {}
};

}  // namespace poolshift
