/* ELF images that a program mapped from its own file, without the dynamic loader. */
#pragma once

#include "process/modules.h"

/* Adds the ELF images that a program maps from inside a module's file, as Dart's do. */
void modules_add_appended_images(Modules *modules);
