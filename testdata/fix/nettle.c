/* The hashes, ciphers and AEADs that Nettle lists, on 256 bytes. */
#include "workload.h"
#include <nettle/nettle-meta.h>
#include <string.h>

/* These have no assembly, and take most of the steps. */
static bool is_slow(const char *name)
{
    return strstr(name, "twofish") || strstr(name, "md2") || strstr(name, "gost") || strstr(name, "streebog");
}

uint64_t run_workload(const char *)
{
    alignas(64) static uint8_t context[16384], data[256], key[64] = {1, 2, 3};
    for (auto hash = nettle_get_hashes(); *hash; hash++) {
        if (is_slow((*hash)->name))
            continue;
        (*hash)->init(context);
        (*hash)->update(context, sizeof data, data);
        (*hash)->digest(context, (*hash)->digest_size, data);
    }
    for (auto cipher = nettle_get_ciphers(); *cipher; cipher++) {
        if (is_slow((*cipher)->name))
            continue;
        (*cipher)->set_encrypt_key(context, key);
        (*cipher)->encrypt(context, sizeof data, data, data);
        (*cipher)->set_decrypt_key(context, key + 1);
        (*cipher)->decrypt(context, sizeof data, data, data);
    }
    for (auto aead = nettle_get_aeads(); *aead; aead++) {
        (*aead)->set_encrypt_key(context, key);
        (*aead)->set_nonce(context, key);
        (*aead)->encrypt(context, sizeof data, data, data);
        (*aead)->digest(context, (*aead)->digest_size, data);
    }
    return update_checksum(0, data, sizeof data);
}
