import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import net.starlark.java.eval.*;
import net.starlark.java.eval.Module;
import net.starlark.java.syntax.FileOptions;
import net.starlark.java.syntax.ParserInput;

/** For tests/walks: runs steps.star in Bazel's own interpreter. The first turn notes its stacks. */
public class StarlarkSteps {
    static final List<List<String>> stacks = new ArrayList<>();

    static void note(StarlarkThread thread, String message) {
        List<String> stack = new ArrayList<>();
        for (StarlarkThread.CallStackEntry call : thread.getCallStack())
            if (call.location.line() > 0)
                stack.add("[\"" + call.name + "\", " + call.location.line() + "]");
        stacks.add(stack);
    }

    /** Bazel 7 has a constructor for this, and Bazel 9 a function. */
    static StarlarkThread newThread() throws Exception {
        Class<?>[] types = {Mutability.class, StarlarkSemantics.class};
        Object[] arguments = {Mutability.create(), StarlarkSemantics.DEFAULT};
        try {
            return StarlarkThread.class.getConstructor(types).newInstance(arguments);
        } catch (NoSuchMethodException missing) {
            return (StarlarkThread) StarlarkThread.class.getMethod("createTransient", types).invoke(null, arguments);
        }
    }

    public static void main(String[] words) throws Exception {
        FileInputStream input = new FileInputStream(FileDescriptor.in);
        StarlarkThread thread = newThread();
        Module module = Module.create();
        int turns = Integer.parseInt(words[1]);
        thread.setPrintHandler(StarlarkSteps::note);
        Starlark.execFile(ParserInput.readFile(words[0]), FileOptions.DEFAULT, module, thread);
        Object scenario = module.getGlobal("scenario");
        for (int turn = 0; turn <= turns; turn++) {
            if (turn == turns) {
                System.out.println("ready\n" + stacks);
                input.read();
            }
            try {
                Starlark.call(thread, scenario, List.of(turn == 0), Map.of());
            } catch (EvalException failure) {
                // That is how each turn ends.
            }
        }
        input.read();
    }
}
