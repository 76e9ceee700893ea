import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Proxy;
import java.util.*;
import java.util.function.IntUnaryOperator;
import java.util.stream.Collectors;

/** usage: Shapes MODE [SIZE] */
public class Shapes {
    static final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    static final List<String> truth = new ArrayList<>();
    static volatile Object kept;
    static volatile int sink;
    static double size;

    static double clock() {
        return threads.getCurrentThreadCpuTime() / 1e9;
    }

    static int spin(int turns) {
        int sum = 1;
        for (int i = 0; i < turns; i++) sum = sum * 31 + i % 7; // the hot line
        return sum;
    }

    static double burn(double seconds) {
        double start = clock();
        while (clock() - start < seconds) sink = spin(50000);
        return clock() - start;
    }

    static boolean isWarmingUp;

    static void witness() {
        if (!isWarmingUp) {
            List<StackTraceElement> calls = Arrays.asList(new Throwable().getStackTrace());
            Collections.reverse(calls);
            truth.add(calls.stream().limit(calls.size() - 1)
                .map(c -> String.format("[\"%s.%s\", %d]", c.getClassName(), c.getMethodName(), Math.max(c.getLineNumber(), 0)))
                .collect(Collectors.joining(",", "[", "]")));
            burn(0.05);
        }
    }

    static void inner() { witness(); }
    static void outer() { inner(); }
    Shapes() { witness(); }
    static native void throughC();

    static void calls() {
        outer();
        new Shapes();
        List.of(1).forEach(item -> witness());
        throughC();
    }

    /** Each call is seen interpreted, and then compiled with its callees inlined. */
    static void shapes() {
        System.load(System.getProperty("library"));
        calls();
        isWarmingUp = true;
        for (int i = 0; i < 300000; i++) calls();
        isWarmingUp = false;
        calls();
        System.out.println(truth);
    }

    static double large() { return burn(size * 0.05); }

    static double allocating() {
        double start = clock();
        while (clock() - start < size * 0.02) {
            Map<String, int[]> map = new HashMap<>();
            for (int i = 0; i < 1000; i++) map.put("key" + i, Arrays.copyOf(new int[50], 60));
            kept = map;
        }
        return clock() - start;
    }

    /** Each new class makes the compiled loop wrong, so it is thrown away and compiled again. */
    static double recompiled() {
        double start = clock();
        while (clock() - start < size * 0.03) {
            IntUnaryOperator fresh = (IntUnaryOperator) Proxy.newProxyInstance(new ClassLoader() {},
                new Class<?>[] {IntUnaryOperator.class}, (proxy, method, given) -> spin(20));
            for (int i = 0; i < 20000; i++) sink = fresh.applyAsInt(i);
        }
        return clock() - start;
    }

    static void shares() throws Exception {
        double[] used = new double[3];
        Thread worker = new Thread(() -> {
            for (int round = 0; round < 10; round++) {
                used[0] += large();
                used[1] += allocating();
                used[2] += recompiled();
            }
        }, "a worker with a long name, 作業者");
        worker.start();
        worker.join();
        System.gc();
        System.out.printf(Locale.ROOT, "{\"large\": %f, \"allocating\": %f, \"recompiled\": %f}%n", used[0], used[1], used[2]);
    }

    static void deep(int depth) {
        if (depth > 1) deep(depth - 1);
        else burn(1e9);
    }

    public static void main(String[] arguments) throws Exception {
        size = arguments.length > 1 ? Double.parseDouble(arguments[1]) : 0;
        System.out.println("ready");
        if (arguments[0].equals("deep")) deep((int) size);
        System.in.read();
        if (arguments[0].equals("shapes")) shapes();
        else shares();
    }
}
