// Usage: Holds rest|serve [COUNT]. Holds objects in several ways. A service also makes garbage, has
// a bounded cache and leaks; for each line that it reads, it prints how many orders it has.
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.util.*;

public class Holds {
    static class Order {
        final Line[] lines = {new Line(), new Line()};
        final String customer;

        Order(int number) {
            customer = "secret" + number;
        }
    }

    static class Line {
        long price;
    }

    static class Link {
        Link rest;
    }

    static class Local {}

    static class PerThread {}

    static class Soft {}

    static final Map<Integer, Order> TABLE = new HashMap<>();
    static final Map<Integer, byte[]> CACHE = new LinkedHashMap<>() {
        protected boolean removeEldestEntry(Map.Entry<Integer, byte[]> eldest) {
            return size() > 1000;
        }
    };
    static final ThreadLocal<Object> OWN = new ThreadLocal<>();
    static WeakReference<Object> weak;
    static SoftReference<Object> soft;
    static Link chain;
    static volatile Object garbage;

    static Object[] many(java.util.function.Supplier<Object> make) {
        return java.util.stream.Stream.generate(make).limit(3000).toArray();
    }

    static void serve() throws Exception {
        for (int number = 0;; number++) {
            for (int i = 0; i < 200; i++)
                garbage = new byte[1000];
            CACHE.put(number, new byte[8000]);
            for (int i = 0; i < 100; i++)
                TABLE.put(TABLE.size(), new Order(TABLE.size()));
            if (number == 1000)
                System.out.println("ready");
            if (System.in.available() > 0 && System.in.read() == '\n')
                System.out.println(TABLE.size());
            Thread.sleep(number < 1000 ? 0 : 2);
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("serve"))
            serve();
        for (int number = 0; number < Integer.parseInt(arguments[1]); number++)
            TABLE.put(number, new Order(number));
        for (int i = 0; i < 3000; i++) {
            Link link = new Link();
            link.rest = chain;
            chain = link;
        }
        Object[] local = many(Local::new);
        OWN.set(many(PerThread::new));
        soft = new SoftReference<>(many(Soft::new));
        weak = new WeakReference<>(TABLE.get(0));
        System.out.println("ready");
        System.in.read();
        garbage = local;
    }
}
