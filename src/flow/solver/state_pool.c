/* Hashes and serializes states. */
#include "flow/state.h"

static uint64_t hash_value(uint64_t hash, AbstractValue value)
{
    constexpr uint64_t MULTIPLIER = 0x9e3779b97f4a7c15;
    hash = (hash ^ ((uint64_t)value.base << 32 | (uint32_t)value.offset)) * MULTIPLIER;
    return hash ^ hash >> 32;
}

uint64_t state_hash(const AbstractState *state)
{
    uint64_t hash = state->summary.unmodified;
    for (RegisterSet remaining = state->summary.known; remaining; remaining &= remaining - 1)
        hash = hash_value(hash + remaining, state->registers[__builtin_ctzll(remaining)]);
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        hash = hash_value(hash_value(hash, state->slots[i].address), state->slots[i].content);
    return hash + state->summary.untracked;
}

constexpr size_t SUMMARY_WORDS = sizeof(StateSummary) / sizeof(uint64_t);

static void mark_unchanged(AbstractState *state)
{
    state->dirty = 0;
    state->known_at_save = STACK_BIT | state->summary.known | state->summary.unmodified;
}

/* `count` is small, and gcc compiles a single memcpy to `rep movs`, which has a high startup cost.
 */
static void copy_slots(void *destination, const void *source, size_t count)
{
    for (size_t offset = 0; offset < count * sizeof(StackSlot); offset += sizeof(StackSlot))
        memcpy((char *)destination + offset, (const char *)source + offset, sizeof(StackSlot));
}

StateId state_save(AbstractState *state, StatePool *pool)
{
    const StateId id = (StateId)pool->count;
    if (!state->summary.frame_id)
        state->summary.frame_id = id + 1;
    vec_reserve(pool, pool->count + sizeof *state / sizeof *pool->items);
    uint64_t *word = pool->items + id;
    memcpy(word, &state->summary, sizeof state->summary);
    word += SUMMARY_WORDS;
    for (RegisterSet remaining = state->summary.known; remaining; remaining &= remaining - 1)
        memcpy(word++, &state->registers[__builtin_ctzll(remaining)], sizeof(AbstractValue));
    copy_slots(word, state->slots, state->summary.slot_count);
    pool->count = (size_t)(word - pool->items) + 2 * (size_t)state->summary.slot_count;
    mark_unchanged(state);
    return id;
}

void state_load(AbstractState *state, const StatePool *pool, StateId id)
{
    const uint64_t *word = pool->items + id;
    memcpy(&state->summary, word, sizeof state->summary);
    word += SUMMARY_WORDS;
    for (RegisterSet remaining = state->summary.known; remaining; remaining &= remaining - 1)
        memcpy(&state->registers[__builtin_ctzll(remaining)], word++, sizeof(AbstractValue));
    copy_slots(state->slots, word, state->summary.slot_count);
    mark_unchanged(state);
}
