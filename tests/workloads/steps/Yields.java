import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.util.ArrayList;
import java.util.List;
import jdk.internal.vm.Continuation;
import jdk.internal.vm.ContinuationScope;

/** As Steps, for what a virtual thread is made of: its frames go to the heap and come back. */
public class Yields {
    static final ContinuationScope SCOPE = new ContinuationScope("steps");
    static final RuntimeException ERROR = new RuntimeException();
    static final List<List<String>> stacks = new ArrayList<>();
    static boolean noting;

    static void note() {
        StackTraceElement[] trace = new Throwable().getStackTrace();
        List<String> stack = new ArrayList<>();
        for (int i = trace.length - 1; i > 0; i--)
            if (trace[i].getClassName().equals("Yields"))
                stack.add("[\"" + trace[i].getMethodName() + "\", " + trace[i].getLineNumber() + "]");
        stacks.add(stack);
    }

    static void pause() {
        if (noting) note();
        Continuation.yield(SCOPE);
    }

    static void thrower() {
        pause();
        throw ERROR;
    }

    static void inner() {
        pause();
        thrower();
    }

    static void middle() {
        pause();
        inner();
    }

    static void outer() {
        try {
            middle();
        } catch (RuntimeException error) {
            pause();
        }
    }

    /** A large stack comes back a few frames at a time, and a small one at once. */
    static void deep(int depth) {
        if (depth > 0) deep(depth - 1);
        else while (true) outer();
    }

    static void scenario(Continuation continuation) {
        for (int i = 0; i < 4; i++) continuation.run();
    }

    public static void main(String[] words) throws Exception {
        FileInputStream input = new FileInputStream(FileDescriptor.in);
        Continuation continuation = new Continuation(SCOPE, () -> deep(Integer.parseInt(words[1])));
        int turns = Integer.parseInt(words[0]);
        for (int turn = 0; turn <= turns; turn++) {
            noting = turn == 0;
            if (turn == turns) {
                System.out.println("ready\n" + stacks);
                input.read();
            }
            scenario(continuation);
        }
        input.read();
    }
}
