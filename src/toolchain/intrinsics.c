#include "toolchain/intrinsics.h"

#include "base/memory.h"

#include <string.h>

constexpr uint64_t MAX_INLINE_COPY_SIZE = 32; /* x86-64 calls memcpy for more than this at -O0 */

/* Intrinsics lowered to a call to the C library, to a runtime, or to their function operand. */
/* clang-format off */
static const char *const call_intrinsics[] = {
    "memcpy", "memmove", "memset",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "sincos",
    "pow", "powi", "lround", "llround",
    "exp", "exp2", "exp10", "log", "log2", "log10", "ldexp", "frexp", "modf",
    "objc", "experimental.gc.statepoint", "experimental.patchpoint", "experimental.deoptimize",
    "coro.resume", "coro.destroy",
};
/* clang-format on */

/* The rest of `name` after `component` and its dot, or nullptr if `name` does not start with it. */
static const char *skip_component(const char *name, const char *component)
{
    const size_t length = strlen(component);
    if (strncmp(name, component, length) != 0 || (name[length] && name[length] != '.'))
        return nullptr;
    return name + length + (name[length] == '.');
}

IntrinsicLowering intrinsic_get_lowering(const char *callee, uint64_t length)
{
    const char *name = callee ? skip_component(callee, "llvm") : nullptr;
    if (!name || !*name)
        return LOWERED_TO_CALL;
    const char *constrained = skip_component(name, "experimental.constrained");
    for (size_t i = 0; i < COUNT_OF(call_intrinsics); i++) {
        const char *rest = skip_component(constrained ? constrained : name, call_intrinsics[i]);
        if (rest && !skip_component(rest, "inline") && !skip_component(rest, "clang"))
            return length <= MAX_INLINE_COPY_SIZE ? LOWERED_TO_MOVES : LOWERED_TO_CALL;
    }
    return LOWERED_TO_NO_CALL;
}
