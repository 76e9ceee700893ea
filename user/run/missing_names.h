/* Says what would name the hot native frames that have no names. */
#pragma once

#include "profile/profile.h"

void missing_names_advise(const struct profile *profile);
