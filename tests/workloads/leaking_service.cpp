// Usage: leaking_service small|large|rare|none. Two threads serve requests beside garbage and a
// bounded cache, and leak. For each line that it reads, it prints what it has leaked, what it has
// allocated as garbage, and its CPU time for a request.
#include <atomic>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <deque>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define KEEP __attribute__((noinline))

static std::atomic<long> leaked, garbage, requests;
static void *volatile last;

KEEP static size_t parse(long number)
{
    std::vector<std::string> words;
    size_t sum = 0;

    words.reserve(100);
    for (long i = 0; i < 100; i++)
        words.emplace_back(40 + (number + i * 7) % 200, 'x');
    garbage += words.capacity() * sizeof(std::string);
    for (const std::string &word : words) {
        garbage += word.size() + 1;
        for (int round = 0; round < 20; round++)
            sum += std::hash<std::string>()(word) >> round;
    }
    return sum;
}

// Some of its blocks have the size of those that leak.
KEEP static void remember(std::deque<std::string> &cache, long number)
{
    cache.emplace_back(number % 2 ? 4095 : 1000 + number * 37 % 3000, 'c');
    memcpy(cache.back().data(), &number, sizeof(number));
    if (cache.size() > 200)
        cache.pop_front();
}

KEEP static void leak(size_t size, int count)
{
    for (int i = 0; i < count; i++)
        last = memset(new char[size], 1, size);
    leaked += static_cast<long>(size) * count;
}

static void serve(std::string mode)
{
    std::deque<std::string> cache;

    for (long number = 0;; number++) {
        last = reinterpret_cast<void *>(parse(number));
        remember(cache, number);
        if (mode == "small")
            leak(96, 40);
        else if (mode == "large")
            leak(4096, 1);
        else if (mode == "rare" && number % 20 == 0)
            leak(200000, 1);
        requests++;
        usleep(500);
    }
}

int main(int, char **arguments)
{
    std::thread(serve, arguments[1]).detach();
    std::thread(serve, arguments[1]).detach();
    while (requests < 500)
        usleep(1000);
    puts("ready");
    fflush(stdout);
    for (clock_t before = clock(); getchar() != EOF; before = clock()) {
        double seconds = static_cast<double>(clock() - before) / CLOCKS_PER_SEC;

        printf("%ld %ld %.9f\n", leaked.exchange(0), garbage.exchange(0),
               seconds / requests.exchange(0));
        fflush(stdout);
    }
    _exit(0);
}
