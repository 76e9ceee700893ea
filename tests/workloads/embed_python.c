/* Python through its shared library. Built without PIC, this gets its own copy of PyCode_Type. */
extern char PyCode_Type[];
int Py_BytesMain(int count, char **arguments);

int main(int count, char **arguments)
{
    return PyCode_Type[0] == 'x' ? 1 : Py_BytesMain(count, arguments);
}
