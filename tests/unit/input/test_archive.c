#include "../../../src/input/ar_archive.h"
#include "../testing.h"
#include "base/memory.h"

#include <ar.h>
#include <stdio.h>

typedef struct {
    uint8_t data[1024];
    size_t size;
} ArchiveBuffer;

#define APPEND_MEMBER(buffer, name, text) append_member(buffer, name, text, sizeof(text) - 1)

static void append_member(ArchiveBuffer *buffer, const char *name, const char *bytes, size_t size)
{
    if (buffer->size == 0)
        buffer->size = (size_t)sprintf((char *)buffer->data, ARMAG);
    buffer->size +=
        (size_t)sprintf((char *)buffer->data + buffer->size, "%-48s%-10zu" ARFMAG, name, size);
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size + size % 2;
}

static void expect_member(Archive *archive, const char *name, const char *bytes)
{
    ArchiveMember member;
    assert_true(ar_read_next_member(archive, &member));
    assert_int_equal(member.name.size, strlen(name));
    assert_memory_equal(member.name.data, name, strlen(name));
    assert_int_equal(member.bytes.size, strlen(bytes));
    assert_memory_equal(member.bytes.data, bytes, strlen(bytes));
}

static const char *get_final_error(Archive archive)
{
    ArchiveMember member;
    while (ar_read_next_member(&archive, &member)) {
    }
    return archive.error;
}

static void reads_gnu_and_bsd_member_names(void **state)
{
    (void)state;
    ArchiveBuffer buffer = {};
    APPEND_MEMBER(&buffer, "//", "first-long-name.o/\nsecond-long-name.o/\n");
    APPEND_MEMBER(&buffer, "short.o/", "odd");
    APPEND_MEMBER(&buffer, "/19", "even");
    APPEND_MEMBER(&buffer, "#1/12", "__.SYMDEF\0\0\0index");
    APPEND_MEMBER(&buffer, "#1/8", "b s d.o\0text");
    Archive archive = ar_begin_iteration((Bytes){buffer.data, buffer.size}, false);
    expect_member(&archive, "short.o", "odd");
    expect_member(&archive, "second-long-name.o", "even");
    expect_member(&archive, "b s d.o", "text");
    assert_null(get_final_error(archive));
}

static void detects_every_truncation_of_indexed_archive(void **state)
{
    (void)state;
    ArchiveBuffer buffer = {};
    APPEND_MEMBER(&buffer, "/",
                  "\0\0\0\1\0\0\0\x8e"
                  "f\0");
    APPEND_MEMBER(&buffer, "a.o/", "aaaa");
    assert_int_equal(buffer.size, 0x8e);
    APPEND_MEMBER(&buffer, "b.o/", "bbb");
    assert_null(get_final_error(ar_begin_iteration((Bytes){buffer.data, buffer.size}, false)));
    for (size_t size = SARMAG + 1; size < buffer.size; size++)
        assert_non_null(get_final_error(ar_begin_iteration((Bytes){buffer.data, size}, false)));
}

static void rejects_out_of_bounds_name_offset(void **state)
{
    (void)state;
    ArchiveBuffer buffer = {};
    APPEND_MEMBER(&buffer, "//", "name.o/\n");
    APPEND_MEMBER(&buffer, "/8", "text");
    assert_non_null(get_final_error(ar_begin_iteration((Bytes){buffer.data, buffer.size}, false)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_gnu_and_bsd_member_names),
        cmocka_unit_test(detects_every_truncation_of_indexed_archive),
        cmocka_unit_test(rejects_out_of_bounds_name_offset),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
