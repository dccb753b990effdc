#pragma once

// Programs that keep their own record of where a disk is, and would not follow a move.

#include <span>
#include <string_view>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// A mark that a manager does not leave is empty. The two patterns are fnmatch's extended globs.
struct Manager {
    std::string_view name{};
    /// The start of the XML namespace of its <metadata>.
    std::string_view xml_namespace{};
    /// A part of what it writes into <sysinfo>.
    std::string_view sysinfo{};
    const char* domains = "";
    const char* images = "";
    /// What its own record needs after a move, as a sentence.
    std::string_view needs{};
    /// `--behind-openstack` covers its images.
    bool of_openstack = false;
};

inline constexpr std::string_view nova = "Nova";

std::span<const Manager> managers();
/// By the marks in its XML, or else by its name. Null if it has none.
const Manager* manager_of(const Domain& domain);
/// The manager that an image's name suggests, or null.
const Manager* manager_of(const ImageSpec& image);

}  // namespace poolshift
