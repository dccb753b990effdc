#pragma once

// The code that reads disk XML and the code that changes it share these helpers.

#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "poolshift/model/attachment.hpp"

namespace poolshift::xml {

/// Keeps white space and comments, so that writing the document again changes nothing else.
pugi::xml_document parse(std::string_view text);
std::string to_text(pugi::xml_node node);

pugi::xml_node find_disk(pugi::xml_node domain, const std::string& target);
/// Returns an empty path unless the element is the <source> of an RBD network disk.
DiskSource read_source(pugi::xml_node source);
std::vector<Monitor> read_monitors(pugi::xml_node source);
/// libvirt accepts <auth> and <encryption> both beside a disk's <source> and inside it.
pugi::xml_node beside_or_inside(pugi::xml_node disk, const char* name);

}  // namespace poolshift::xml
