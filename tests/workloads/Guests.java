import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.*;
import org.graalvm.polyglot.*;

/**
 * Runs guest.py in two contexts that take turns on one thread. A line of input has a number of
 * seconds to work for, after which it prints the CPU time of each function and each context. With 0
 * it prints the tracebacks. With -1 it closes the second context, opens another and collects.
 */
public class Guests {
    static final String[] FUNCTIONS = {"nested", "generated", "recursive", "größe"};
    static final int[] ROUNDS = {1000, 2500};
    static volatile Object garbage;

    static Context open(Engine engine, Source source) {
        Context context = Context.newBuilder("python").engine(engine).allowAllAccess(true).build();
        context.eval(source);
        return context;
    }

    static Value function(Context context, String name) {
        return context.getBindings("python").getMember(name);
    }

    static String work(Context[] contexts, double seconds) {
        var clock = ManagementFactory.getThreadMXBean();
        long[] byFunction = new long[FUNCTIONS.length], byContext = new long[contexts.length];
        long end = clock.getCurrentThreadCpuTime() + (long) (seconds * 1e9);
        while (clock.getCurrentThreadCpuTime() < end) {
            for (int turn = 0; turn < contexts.length; turn++) {
                for (int index = 0; index < FUNCTIONS.length; index++) {
                    Value function = function(contexts[turn], FUNCTIONS[index]);
                    long start = clock.getCurrentThreadCpuTime();
                    function.execute(ROUNDS[turn]);
                    long used = clock.getCurrentThreadCpuTime() - start;
                    byFunction[index] += used;
                    byContext[turn] += used;
                }
            }
            garbage = new byte[400_000];
        }
        long collections = 0;
        for (var collector : ManagementFactory.getGarbageCollectorMXBeans())
            collections += collector.getCollectionCount();
        return "[" + Arrays.toString(byFunction) + ", " + Arrays.toString(byContext) + ", " + collections + "]";
    }

    public static void main(String[] words) throws Exception {
        Engine engine = Engine.newBuilder().allowExperimentalOptions(true).build();
        Source source = Source.newBuilder("python", new File(words[0])).build();
        Context[] contexts = {open(engine, source), open(engine, source)};
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            double seconds = Double.parseDouble(input.nextLine());
            if (seconds < 0) {
                contexts[1].close();
                contexts[1] = open(engine, source);
                System.gc();
            }
            System.out.println(seconds == 0 ? function(contexts[0], "tracebacks").execute().asString() : work(contexts, seconds));
        }
    }
}
