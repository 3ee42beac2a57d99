#include "file_index.h"

#include "file_set.h"

void file_index_add(InputFileIndex *file_index, const char *key, const char *path)
{
    vec_push(&file_index->entries, (InputFileIndexEntry){mem_strdup(key), mem_strdup(path)});
}

static int compare_entries(const void *first, const void *second)
{
    const InputFileIndexEntry *a = first;
    const InputFileIndexEntry *b = second;
    const int order = strcmp(a->key, b->key);
    return order ? order : strcmp(a->path, b->path);
}

void file_index_sort(InputFileIndex *file_index)
{
    if (file_index->entries.count > 0)
        qsort(file_index->entries.items, file_index->entries.count, sizeof(InputFileIndexEntry),
              compare_entries);
}

const char *file_index_find(const InputFileIndex *file_index, const char *key, size_t match_index)
{
    if (!file_index)
        return nullptr;
    const InputFileIndexEntry *items = file_index->entries.items;
    size_t low = 0;
    for (size_t high = file_index->entries.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    low += match_index;
    return low < file_index->entries.count && strcmp(items[low].key, key) == 0 ? items[low].path
                                                                               : nullptr;
}

void file_index_deinit(InputFileIndex *file_index)
{
    vec_each (entry, &file_index->entries) {
        free(entry->key);
        free(entry->path);
    }
    vec_free(&file_index->entries);
    file_set_free(file_index->visited_files);
}
