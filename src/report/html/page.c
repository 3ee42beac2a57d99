/*
 * Assembles the page from the files in page/ and the report's data.
 *
 * ccache 4.7 does not track #embed. It preprocesses any file that mentions __TIME__, as this
 * comment does, and so notices a change to an embedded file.
 */
#include "report/html.h"

#include "payload.h"
#include "report_data.h"

#include <nettle/sha2.h>

// clang-format off
static const unsigned char page_template[] = {
#embed "page/index.html" suffix(, 0)
};

static const unsigned char style_sheet[] = {
#embed "page/style.css" suffix(, 0)
};

/* A module comes after those that it imports. */
static const unsigned char modules[] = {
#embed "page/text.js" suffix(,)
#embed "page/dom.js" suffix(,)
#embed "page/report.js" suffix(,)
#embed "page/route.js" suffix(,)
#embed "page/filter.js" suffix(,)
#embed "page/address_map.js" suffix(,)
#embed "page/map_canvas.js" suffix(,)
#embed "page/map_view.js" suffix(,)
#embed "page/evidence.js" suffix(,)
#embed "page/causes.js" suffix(,)
#embed "page/metrics.js" suffix(,)
#embed "page/summary.js" suffix(,)
#embed "page/file_table.js" suffix(,)
#embed "page/file_view.js" suffix(,)
#embed "page/stacks.js" suffix(,)
#embed "page/flame_graph.js" suffix(,)
#embed "page/overview.js" suffix(,)
#embed "page/main.js" suffix(, 0)
};
// clang-format on

/* An inline module cannot import another, so the modules share one scope, without their imports. */
static char *link_modules(void)
{
    MemoryStream script;
    FILE *out = memory_stream_open(&script);
    const char *position = (const char *)modules;
    for (const char *import; (import = strstr(position, "\nimport "));) {
        fwrite(position, 1, (size_t)(import - position), out);
        position = strchrnul(import, ';');
        position += *position == ';';
    }
    fputs(position, out);
    memory_stream_close(&script);
    return script.text;
}

/* Writes the hash source by which a Content-Security-Policy allows the inline `text`. */
static void write_hash_source(FILE *out, const char *text)
{
    struct sha256_ctx context;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&context);
    sha256_update(&context, strlen(text), (const uint8_t *)text);
    sha256_digest(&context, sizeof digest, digest);
    fputs("'sha256-", out);
    payload_write_base64(out, (Bytes){digest, sizeof digest});
    fputc('\'', out);
}

static void write_payload(FILE *out, const char *id, const ByteBuffer *payload)
{
    fprintf(out, "<script type=\"application/octet-stream\" id=\"%s\">", id);
    payload_write_base64(out, buffer_get_bytes(payload));
    fputs("</script>\n", out);
}

static void write_payloads(FILE *out, const Report *report, TextStyle style, ExitStatus status)
{
    ByteBuffer data = encode_report_data(report, style, status);
    write_payload(out, "report-data", &data);
    vec_free(&data);
    for (size_t i = 0; i < report->files.count; i++) {
        const ByteBuffer *map = &report->files.items[i]->address_map;
        AUTO_FREE char *id = mem_printf("map-data-%zu", i);
        if (map->count > 0)
            write_payload(out, id, map);
    }
}

/* Writes the template from `*position` up to the next `placeholder`, and skips that. */
static void copy_template(FILE *out, const char **position, const char *placeholder)
{
    const char *found = strstr(*position, placeholder);
    fwrite(*position, 1, (size_t)(found - *position), out);
    *position = found + strlen(placeholder);
}

void write_html(FILE *out, const Report *report, TextStyle style, ExitStatus status)
{
    AUTO_FREE char *script = link_modules();
    const char *position = (const char *)page_template;
    copy_template(out, &position, "{{script_hash}}");
    write_hash_source(out, script);
    copy_template(out, &position, "{{style_hash}}");
    write_hash_source(out, (const char *)style_sheet);
    copy_template(out, &position, "{{style}}");
    fputs((const char *)style_sheet, out);
    copy_template(out, &position, "{{payloads}}");
    write_payloads(out, report, style, status);
    copy_template(out, &position, "{{script}}");
    fputs(script, out);
    fputs(position, out);
}
