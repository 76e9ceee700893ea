/* The part of a unit's DWARF that -gsplit-dwarf leaves in a .dwo file. */
#pragma once

#include <elfutils/libdw.h>

/* The unit that has the functions: `unit` itself, unless that is a skeleton whose .dwo is found. */
Dwarf_Die split_dwarf_unit(Dwarf_Die *unit);
