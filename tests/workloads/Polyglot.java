import org.graalvm.polyglot.Context;
import org.graalvm.polyglot.Engine;

/** Holds 10 MB and 50 MB in two Python contexts. Each line of input moves it on a step. */
public class Polyglot {
    static volatile Object garbage;

    /** Truffle's own figure, which it gives to instruments only. */
    static long heapSize(Context context) throws Exception {
        var receiver = Context.class.getDeclaredField("receiver");
        receiver.setAccessible(true);
        Object inner = receiver.get(context);
        var calculate = inner.getClass().getDeclaredMethod("calculateHeapSize", long.class, java.util.concurrent.atomic.AtomicBoolean.class);
        calculate.setAccessible(true);
        return (long) calculate.invoke(inner, Long.MAX_VALUE, new java.util.concurrent.atomic.AtomicBoolean());
    }

    static Context holding(Engine engine, int megabytes) {
        Context context = Context.newBuilder("python").engine(engine).build();
        context.eval("python", "kept = [bytearray(1000) for _ in range(" + megabytes + "000)]");
        return context;
    }

    static void step(String said) throws Exception {
        System.out.println(said);
        System.in.read();
    }

    public static void main(String[] arguments) throws Exception {
        step("ready");
        Engine engine = Engine.create();
        Context small = holding(engine, 10), large = holding(engine, 50);
        step("[" + heapSize(small) + ", " + heapSize(large) + "]");
        while (System.in.available() == 0) {
            garbage = new byte[1000];
            System.gc();
        }
        System.in.read();
        step("calm");
        small.close();
        step("closed");
        large.close();
    }
}
