const std = @import("std");

noinline fn sumLengths(arguments: []const [*:0]u8) usize {
    const Nested = struct {
        fn getLength(text: [*:0]const u8) usize {
            return std.mem.len(text);
        }
    };
    var total: usize = 0;
    for (arguments) |argument| total += Nested.getLength(argument);
    return total;
}

pub fn main() void {
    std.debug.print("{d}\n", .{sumLengths(std.os.argv)});
}
