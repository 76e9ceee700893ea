// Allocates in three ways, and prints the bytes of each by the JVM's own counter.
import java.lang.management.ManagementFactory;

public class Allocates {
    static class Order {
        long price, amount, customer;
    }

    static volatile Object sink;

    static void orders() {
        for (int i = 0; i < 1000; i++)
            sink = new Order();
    }

    static void buffers() {
        for (int i = 0; i < 10; i++)
            sink = new byte[2000];
    }

    static void tables() {
        sink = new long[2500];
    }

    public static void main(String[] arguments) throws Exception {
        var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        Runnable[] steps = {Allocates::orders, Allocates::buffers, Allocates::tables};
        long[] bytes = new long[steps.length];
        long id = Thread.currentThread().getId();

        System.out.println("ready");
        System.in.read();
        for (int step = 0; step < steps.length; step++) {
            long before = threads.getThreadAllocatedBytes(id);
            for (int i = 0; i < 20000; i++)
                steps[step].run();
            bytes[step] = threads.getThreadAllocatedBytes(id) - before;
        }
        System.out.printf("{\"orders\": %d, \"buffers\": %d, \"tables\": %d}%n", bytes[0], bytes[1], bytes[2]);
    }
}
