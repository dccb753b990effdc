#include "coordinator/cli/input/clusters.hpp"

#include <fmt/core.h>

#include "poolshift/model/image.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::cli {

std::optional<std::string> whole_cluster(std::string_view text) {
    text = trim(text);
    if (!text.ends_with("::")) return std::nullopt;
    text.remove_suffix(2);
    check_name("cluster", text);
    return std::string(text);
}

void add_mapping(std::map<std::string, std::string>& pools, std::string_view text) {
    const auto sides = split(text, "=");
    if (sides.size() != 2 || text.find("::") != std::string_view::npos)
        throw Error(code::bad_request, fmt::format("'{:.100}' is not POOL=POOL", text),
                    "Give --map two pools' names, without their clusters.");
    const std::string from(trim(sides[0]));
    const std::string to(trim(sides[1]));
    for (const auto& name : {from, to}) check_name("pool", name);
    if (pools.emplace(from, to).first->second != to)
        throw Error(code::bad_request, "--map gives " + from + " two destinations");
}

}  // namespace poolshift::cli
