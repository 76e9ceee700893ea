/* For tests/walks: calls into a library's hand-written assembly, which has few unwind rules or
 * none. With no library, it calls the C library. */
#include "../workload.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#if defined(WITH_GMP)
#include <gmp.h>

KEEP static void work(void)
{
    mpz_t a, b, c;

    mpz_inits(a, b, c, NULL);
    for (unsigned long power = 30; power < 1500; power = power * 3 / 2) {
        mpz_ui_pow_ui(a, 12345, power / 4);
        mpz_ui_pow_ui(b, 7, power / 2);
        mpz_mul(c, a, b);
        mpz_add(c, c, a);
        mpz_mul_2exp(c, c, 13);
        mpz_tdiv_qr(a, c, c, b);
        mpz_gcd(c, a, b);
    }
    mpz_clears(a, b, c, NULL);
}
#elif defined(WITH_OPENSSL)
#include <openssl/evp.h>

KEEP static void work(void)
{
    static unsigned char key[32], text[2048], sealed[sizeof(text)];
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;

    EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, key, key);
    EVP_EncryptUpdate(context, sealed, &size, text, sizeof(text));
    EVP_CIPHER_CTX_free(context);
}
#else
static volatile double sink;

static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

KEEP static void work(void)
{
    char(*texts)[40] = malloc(20 * sizeof(*texts));

    for (int i = 0; i < 20; i++)
        snprintf(texts[i], sizeof(*texts), "%g %5d %s %lx", sin(i), i, "text", 1UL << i);
    qsort(texts, 20, sizeof(*texts), compare);
    sink = strtod(texts[0], NULL);
    free(texts);
}
#endif

int main(void)
{
    char byte;

    work();
    puts("ready\n[]");
    fflush(stdout);
    while (read(0, &byte, 1) == 1)
        work();
    return 0;
}
