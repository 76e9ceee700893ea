/* Embeds Lua. `states`: 50 states take turns on 4 threads, and one leaks. `plain`: one call with no
 * protection. `pool`: a state whose allocator never calls malloc. */
#include "workload.h"

#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define STATES 50
#define THREADS 4
#define ROUNDS 20
#define LEAKING 7
#define POOL_SIZE (256 << 20)

#if LUA_VERSION_NUM >= 505
#define POOL_SEED , 0
#else
#define POOL_SEED
#endif

static const char script[] = "kept = {}\n"
                             "local function spin(turns) for i = 1, turns do end end\n"
                             "function work(turns, bytes)\n"
                             "  kept[#kept + 1] = string.rep('x', bytes) .. #kept\n"
                             "  coroutine.wrap(function() spin(turns) end)()\n"
                             "  spin(turns)\n"
                             "end\n";

static struct {
    pthread_mutex_t lock;
    lua_State *lua;
    double seconds;
} states[STATES];

static atomic_int next_job;

static lua_State *prepare(lua_State *lua)
{
    luaL_openlibs(lua);
    if (luaL_loadbuffer(lua, script, strlen(script), "@job.lua") || lua_pcall(lua, 0, 0, 0))
        abort();
    return lua;
}

static void push_work(lua_State *lua, int turns, int bytes)
{
    lua_getglobal(lua, "work");
    lua_pushinteger(lua, turns);
    lua_pushinteger(lua, bytes);
}

KEEP void *run_jobs(void *unused)
{
    for (int job; (job = next_job++) < STATES * ROUNDS;) {
        int index = job % STATES;

        pthread_mutex_lock(&states[index].lock);

        double start = cpu_seconds();

        push_work(states[index].lua, index < 3 ? 1500000 : 60000,
                  index == LEAKING ? 1 << 20 : 100 * index);
        if (lua_pcall(states[index].lua, 2, 0, 0))
            abort();
        states[index].seconds += cpu_seconds() - start;
        pthread_mutex_unlock(&states[index].lock);
    }
    return unused;
}

static void run_states(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < STATES; i++)
        states[i].lua = states[i].lua ?: prepare(luaL_newstate());
    for (int i = 0; i < 3; i++)
        lua_close(prepare(luaL_newstate()));
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_jobs, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < STATES; i++) {
        lua_State *lua = states[i].lua;

        printf("%s[\"%p\", %f, %d]", i ? "," : "[", (void *)lua, states[i].seconds,
               lua_gc(lua, LUA_GCCOUNT, 0) * 1024 + lua_gc(lua, LUA_GCCOUNTB, 0));
    }
    puts("]");
    fflush(stdout);
    getchar();
}

static void *from_pool(void *pool, void *old, size_t old_size, size_t size)
{
    char **top = pool, *block = size ? *top : NULL;

    *top += (size + 15) & -16;
    return old && size ? memcpy(block, old, old_size < size ? old_size : size) : block;
}

int main(int count, char **words)
{
    static char pool[POOL_SIZE] __attribute__((aligned(16)));
    char *top = pool;

    if (count != 2)
        return 2;
    /* Some are older than the attach. */
    for (int i = 0; i < STATES / 2; i++)
        states[i].lua = prepare(luaL_newstate());

    lua_State *lua =
        strcmp(words[1], "pool") ? states[0].lua : prepare(lua_newstate(from_pool, &top POOL_SEED));

    wait_for_start();
    if (strcmp(words[1], "states") == 0) {
        run_states();
    } else {
        /* The first call lets the tracer find the state. */
        for (int bytes = 0; bytes <= 10 << 20; bytes += 10 << 20) {
            push_work(lua, 10000000, bytes);
            lua_call(lua, 2, 0);
        }
    }
    return 0;
}
