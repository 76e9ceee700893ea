/* two_pythons FIRST SECOND CHOICE SCRIPT: loads two copies of libpython, and starts only one. */
#include <dlfcn.h>
#include <stddef.h>

int main(int count, char **arguments)
{
    if (count != 5)
        return 2;

    void *copies[] = {dlopen(arguments[1], RTLD_NOW), dlopen(arguments[2], RTLD_NOW)};
    void *chosen = copies[arguments[3][0] == '1'];

    if (!copies[0] || !copies[1])
        return 1;
    ((void (*)(void))dlsym(chosen, "Py_Initialize"))();
    return ((int (*)(const char *))dlsym(chosen, "PyRun_SimpleString"))(arguments[4]);
}
