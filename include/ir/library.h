/* libLLVM, which is loaded lazily, at the first IR input. */
#pragma once

typedef struct IrLibrary IrLibrary;

/*
 * Loads the library `name`, or the newest that dlopen finds if `name` is null. Never returns null:
 * check ir_library_get_error. Call it once, before starting any thread that forks.
 */
[[nodiscard]] IrLibrary *ir_library_load(const char *name);
/* Returns the load error, including a suggested fix, or null. `library` owns the string. */
const char *ir_library_get_error(const IrLibrary *library);
void ir_library_free(IrLibrary *library); /* `library` may be null */
