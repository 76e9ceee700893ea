import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.util.ArrayList;
import java.util.List;

/** For tests/walks: one turn notes its own stacks, and the last is stepped through. */
public class Steps {
    static final RuntimeException ERROR = new RuntimeException();
    static final List<List<String>> stacks = new ArrayList<>();
    static boolean noting;

    static void note() {
        StackTraceElement[] trace = new Throwable().getStackTrace();
        List<String> stack = new ArrayList<>();
        for (int i = trace.length - 1; i > 0; i--)
            stack.add("[\"" + trace[i].getMethodName() + "\", " + trace[i].getLineNumber() + "]");
        stacks.add(stack);
    }

    static int leaf(int number) {
        if (noting) note();
        return number + 1;
    }

    static void thrower() {
        if (noting) note();
        throw ERROR;
    }

    static void middle() {
        leaf(1);
        thrower();
    }

    static void scenario() {
        try {
            middle();
        } catch (RuntimeException error) {
            if (noting) note();
        }
        leaf(2);
    }

    public static void main(String[] words) throws Exception {
        FileInputStream input = new FileInputStream(FileDescriptor.in);
        int turns = Integer.parseInt(words[0]);
        for (int turn = 0; turn <= turns; turn++) {
            noting = turn == 0;
            if (turn == turns) {
                System.out.println("ready\n" + stacks);
                input.read();
            }
            scenario();
        }
        input.read();
    }
}
