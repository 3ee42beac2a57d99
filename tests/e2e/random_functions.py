"""Generates C++ functions with switches, exceptions and calls that never return. The source includes no header."""

import random

PRELUDE = """
extern "C" [[noreturn]] void abort();
[[noreturn]] void fail_in_other_module(long);
long call_out(long, ...);
double scale(double);
void use_buffer(void *);
struct Triple { long values[3]; };
Triple make_triple(long);
struct Cleanup { long value; ~Cleanup(); };
[[noreturn, gnu::noinline, gnu::cold]] static void fail_locally(long code) { call_out(code); abort(); }
[[gnu::noinline]] static void throw_value(long value) { throw value; }
"""

# In both lists, A and B are variables and N is a constant. Each S is a nested statement.
SIMPLE_STATEMENTS = [
    "A += call_out(B);", "A ^= call_out(B, N) * B;", "A = call_out(A, B, a, b, c, d, N, A, B, N, c);",
    "x = scale(x) + x * A;", "A += make_triple(B).values[1];", "if (A == N) abort();",
    "if (A > N) fail_in_other_module(B);", "if (A < -N) fail_locally(B);", "if (A == B) throw_value(N);",
    "if (B == N) throw A;", "if (A == N) return call_out(B);", "if (!B) return A;", "A = callback(B);",
    "if (A == N) return callback(B);", "{ char buffer[N * 8]; use_buffer(buffer); }"]
COMPOUND_STATEMENTS = [
    "if (A & N) { S } else { S }", "while (call_out(A) > N) { S }", "{ Cleanup cleanup{A}; S S }",
    "try { A += call_out(N); S } catch (long thrown) { B += thrown; S }",
    "try { A += call_out(N); } catch (...) { S throw; }"]
PROLOGUES = [""] * 12 + ["use_buffer(__builtin_alloca(a));", "char sized[b]; use_buffer(sized);",
                         "alignas(64) char aligned[64]; use_buffer(aligned);", "char large[70000]; use_buffer(large);",
                         "if (__builtin_expect(a < 3, 1)) return b;"]


def generate_switch(generator):
    cases = "".join(f"case {value}: {generate_statement(generator, 0)} {generator.choice(['break;'] * 4 + [''])}\n"
                    for value in generator.sample(range(9), 6))
    default = generator.choice(["", "default: abort();", "default: __builtin_unreachable();"])
    return f"switch ({generator.choice(['a', '(int)b', 'c & 15', '(unsigned char)d'])}) {{\n{cases}{default} }}"


def generate_statement(generator, depth):
    if depth and generator.random() < 0.25:
        return generate_switch(generator)
    template = generator.choice(COMPOUND_STATEMENTS if depth and generator.random() < 0.6 else SIMPLE_STATEMENTS)
    operands = dict(zip("AB", generator.sample("abcd", 2)), N=str(generator.randrange(1, 200)))
    return "".join(generate_statement(generator, depth - 1) if character == "S" else operands.get(character, character)
                   for character in template)


def generate_functions(seed, function_count):
    generator = random.Random(seed)
    return PRELUDE + "".join(f"""
long function{index}(long a, long b, long c, long d, double x, long (*callback)(long))
{{
    {generator.choice(PROLOGUES)}
    {generate_statement(generator, 2)}
    {generate_statement(generator, 0)}
    return {generator.choice(["a", "a + b + c + d", "call_out(c)", "b + (x > 1)"])};
}}
""" for index in range(function_count))
