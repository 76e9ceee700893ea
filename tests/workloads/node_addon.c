/* An addon with one function, which calls the function that it is given. */
#include <stddef.h>

typedef void *handle;

int napi_get_cb_info(handle env, handle call, size_t *count, handle *arguments, handle *self,
                     void **data);
int napi_call_function(handle env, handle self, handle function, size_t count,
                       const handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t length,
                         handle (*function)(handle, handle), void *data, handle *result);

static handle call_back(handle env, handle call)
{
    handle function = NULL, self = NULL, result = NULL;
    size_t count = 1;

    napi_get_cb_info(env, call, &count, &function, &self, NULL);
    napi_call_function(env, self, function, 0, NULL, &result);
    return result;
}

handle napi_register_module_v1(handle env, handle exports)
{
    napi_create_function(env, NULL, 0, call_back, NULL, &exports);
    return exports;
}
