#include "rpm.h"

#include "archive_reader.h"
#include "digest.h"
#include "elf/image.h"
#include "rpm_payload.h"

constexpr uint64_t LEAD_SIZE = 96;
constexpr uint32_t SIGTAG_MD5 = 1004; /* of the main header and the payload */
constexpr uint32_t TAG_REQUIRENAME = 1049;
constexpr uint32_t TAG_PAYLOAD_DIGEST = 5092;
constexpr uint32_t TAG_PAYLOAD_DIGEST_ALGORITHM = 5093;
constexpr uint32_t TAG_PAYLOAD_DIGEST_ALT = 5097; /* of the uncompressed payload */
constexpr uint32_t ALGORITHM_SHA256 = 8;

static bool has_sha256(RpmHeader header)
{
    Cursor value;
    return rpm_header_find_tag(header, TAG_PAYLOAD_DIGEST, &value) &&
           (!rpm_header_find_tag(header, TAG_PAYLOAD_DIGEST_ALGORITHM, &value) ||
            cursor_read_u32(&value) == ALGORITHM_SHA256);
}

static bool has_string(RpmHeader header, uint32_t tag, const char *expected)
{
    Cursor value;
    for (uint32_t count = rpm_header_find_tag(header, tag, &value); count > 0 && !value.error;
         count--)
        if (strcmp(cursor_read_string(&value), expected) == 0)
            return true;
    return false;
}

/* rpm disables zstd's checksum, so only the header's digest detects corruption. */
static const char *verify_digest(const FileBuffer *buffer, RpmHeader signature, RpmHeader header,
                                 Bytes signed_part, Bytes payload)
{
    Cursor stored_digest;
    if (has_sha256(header)) {
        AUTO_FREE char *actual = digest_compute_hex(&nettle_sha256, buffer, payload);
        if (!has_string(header, TAG_PAYLOAD_DIGEST, actual) &&
            !has_string(header, TAG_PAYLOAD_DIGEST_ALT, actual))
            return "corrupt or truncated: the SHA-256 of the payload matches neither "
                   "RPMTAG_PAYLOADDIGEST nor RPMTAG_PAYLOADDIGESTALT";
    } else if (rpm_header_find_tag(signature, SIGTAG_MD5, &stored_digest)) {
        AUTO_FREE char *expected =
            build_id_format(cursor_read_bytes(&stored_digest, nettle_md5.digest_size));
        AUTO_FREE char *actual = digest_compute_hex(&nettle_md5, buffer, signed_part);
        if (strcmp(expected, actual) != 0)
            return "corrupt or truncated: the MD5 of the header and payload does not match "
                   "RPMSIGTAG_MD5";
    }
    return nullptr;
}

char *rpm_read_members(MemberList *members, const FileBuffer *buffer)
{
    Cursor cursor = cursor_create(buffer->bytes, LEAD_SIZE, true);
    const RpmHeader signature = rpm_header_read(&cursor);
    cursor_skip(&cursor, -cursor_get_offset(&cursor) % 8);
    Cursor signed_part = cursor;
    const RpmHeader header = rpm_header_read(&cursor);
    if (cursor.error)
        return mem_strdup("corrupt or truncated: cannot read the RPM header");
    const Bytes payload = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    const char *error_message =
        verify_digest(buffer, signature, header,
                      cursor_read_bytes(&signed_part, cursor_get_remaining(&signed_part)), payload);
    if (error_message)
        return mem_strdup(error_message);
    if (has_string(header, TAG_REQUIRENAME, "rpmlib(PayloadAlignment)"))
        return mem_strdup("unsupported: the payload is aligned (RPMTAG_PAYLOADALIGNMENT): use "
                          "`rpm2archive - <FILE | dwlint -`");

    DecompressionStream *stream = stream_open(buffer, payload, &members->quota->stream_bytes);
    const Bytes start = stream_peek_chunk(stream);
    const bool is_stripped =
        start.size >= strlen(RPM_STRIPPED_MAGIC) &&
        memcmp(start.data, RPM_STRIPPED_MAGIC, strlen(RPM_STRIPPED_MAGIC)) == 0;
    return stream_finish(stream, is_stripped
                                     ? rpm_payload_read_stripped(members, header, stream)
                                     : archive_reader_read_stream(members, stream, FORMAT_CPIO));
}
