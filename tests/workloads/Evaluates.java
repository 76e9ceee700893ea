import java.util.*;
import net.starlark.java.eval.*;
import net.starlark.java.syntax.*;

/** Works in Java, then in Bazel's Starlark interpreter, with none of the rest of Bazel. */
public class Evaluates {
    static final String SCRIPT = String.join("\n",
        "def count():",
        "    for _ in range(20000):",
        "        pass",
        "def outer():",
        "    count()",
        "outer()");
    static volatile int sink;

    static void evaluate() throws Exception {
        StarlarkThread thread = new StarlarkThread(Mutability.create(), StarlarkSemantics.DEFAULT);
        Starlark.execFile(ParserInput.fromString(SCRIPT, "script.star"), FileOptions.DEFAULT,
            net.starlark.java.eval.Module.create(), thread);
    }

    static void burn() {
        for (int i = 0; i < 20000; i++) sink = i;
    }

    static StackTraceElement[] descend(int depth, long end) {
        if (depth > 1) return descend(depth - 1, end);
        while (System.nanoTime() < end) burn();
        return new Throwable().getStackTrace();
    }

    public static void main(String[] arguments) throws Exception {
        long nanoseconds = Long.parseLong(arguments[0]) * 1000000;
        List<String> calls = new ArrayList<>();

        evaluate();
        System.out.println("ready");
        System.in.read();
        for (StackTraceElement call : descend(20, System.nanoTime() + nanoseconds))
            calls.add(0, "\"Evaluates.".concat(call.getMethodName()).concat("\""));
        for (long end = System.nanoTime() + nanoseconds; System.nanoTime() < end;) evaluate();
        System.out.println(calls);
    }
}
