import java.util.*;
import java.util.stream.Collectors;

/** Virtual threads that wait deep in their calls, and work as they return. For JDK 21 or later. */
public class Virtual {
    static final Set<String> truth = Collections.synchronizedSet(new TreeSet<>());
    static volatile Object kept;
    static volatile long sink;
    static volatile boolean isNoting = true;

    static void burn() {
        long sum = 1;
        for (int i = 0; i < 200000; i++) sum = sum * 31 + i % 7;
        sink = sum;
    }

    static void witness() {
        if (isNoting) {
            List<StackTraceElement> calls = Arrays.asList(new Throwable().getStackTrace());
            Collections.reverse(calls);
            truth.add(calls.stream().filter(c -> c.getClassName().equals("Virtual"))
                .map(c -> String.format("[\"Virtual.%s\", %d]", c.getMethodName(), c.getLineNumber()))
                .collect(Collectors.joining(",", "[", "]")));
        }
        burn();
    }

    /** Some of these arguments are passed on the stack. */
    static long wide(int depth, long a, long b, long c, long d, long e, long f, long g) {
        long sum = descend(depth - 1);
        return sum + a + b + c + d + e + f + g;
    }

    static long descend(int depth) {
        long sum = 0;
        if (depth == 0) Thread.yield();
        else sum = depth % 4 == 0 ? wide(depth, 1, 2, 3, 4, 5, 6, 7) : descend(depth - 1);
        if (depth % 10 == 3) Thread.yield();
        if (depth % 10 < 2) witness();
        return sum;
    }

    static void handle(int depth, int turns) {
        for (int turn = 0; turn < turns; turn++) {
            descend(depth);
            kept = new byte[100000];
        }
    }

    static void named(int turns) { handle(100, turns); }
    static void unnamed(int turns) { handle(30, turns); }

    static long run(int turns) throws InterruptedException {
        Thread first = Thread.ofVirtual().name("a handler, 作業者").start(() -> named(turns));
        Thread second = Thread.ofVirtual().start(() -> unnamed(3 * turns));
        first.join();
        second.join();
        return second.threadId();
    }

    public static void main(String[] words) throws Exception {
        run(1);
        isNoting = false;
        System.out.println("ready");
        System.in.read();
        long number = run(Integer.parseInt(words[0]));
        for (int i = 0; i < 400; i++) burn();
        System.out.printf("{\"unnamed\": \"%d\", \"stacks\": %s}%n", number, truth);
    }
}
