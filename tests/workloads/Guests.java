import com.oracle.truffle.api.CallTarget;
import com.oracle.truffle.api.frame.VirtualFrame;
import com.oracle.truffle.api.nodes.RootNode;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.*;
import org.graalvm.polyglot.*;

/**
 * Runs guest.py in two contexts that take turns on one thread. The second is never compiled beyond
 * the first tier. Each line of input is a command and a number, and gets a line of JSON.
 */
public class Guests {
    static final String[] FUNCTIONS = {"nested", "generated", "recursive", "größe"};
    static final int[] ROUNDS = {2500, 1000};
    static volatile Object garbage;

    /** A function of another language, which has no name of its own. */
    static class Summing extends RootNode {
        Summing() {
            super(null);
        }

        public Object execute(VirtualFrame frame) {
            int total = 0;
            for (int number = 0; number < 100000; number++) total = (total * 31 + number) % 9973;
            return total;
        }
    }

    static class Calling extends RootNode {
        final String name = "calls <b>";
        final CallTarget callee = new Summing().getCallTarget();

        Calling() {
            super(null);
        }

        public Object execute(VirtualFrame frame) {
            return callee.call();
        }
    }

    static long clock() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static Engine.Builder engine(String log) {
        return Engine.newBuilder().allowExperimentalOptions(true).option("log.file", log)
            .option("engine.TraceCompilation", "true").option("engine.CompilerThreads", "1")
            .option("engine.CompileOnly", "burn,step,inner,middle,numbers,visit,nested,generated,recursive,größe");
    }

    static Context open(Engine engine, Source source) {
        Context context = Context.newBuilder("python").engine(engine).allowAllAccess(true)
            .option("python.NoSiteFlag", "true").build();
        context.eval(source);
        return context;
    }

    static Value function(Context context, String name) {
        return context.getBindings("python").getMember(name);
    }

    /** The CPU time of each function and of each context, and the collections so far. */
    static Object work(Context[] contexts, long end) {
        long[] byFunction = new long[FUNCTIONS.length], byContext = new long[contexts.length];
        while (clock() < end) {
            for (int turn = 0; turn < contexts.length; turn++) {
                for (int index = 0; index < FUNCTIONS.length; index++) {
                    Value function = function(contexts[turn], FUNCTIONS[index]);
                    long start = clock();
                    function.execute(ROUNDS[turn]);
                    long used = clock() - start;
                    byFunction[index] += used;
                    byContext[turn] += used;
                }
            }
            garbage = new byte[400_000];
        }
        long collections = 0;
        for (var collector : ManagementFactory.getGarbageCollectorMXBeans())
            collections += collector.getCollectionCount();
        return List.of(Arrays.toString(byFunction), Arrays.toString(byContext), collections);
    }

    public static void main(String[] words) throws Exception {
        Engine[] engines = {
            engine("first.log").build(),
            engine("second.log").option("engine.Mode", "latency").option("engine.OSR", "false").build(),
        };
        Source source = Source.newBuilder("python", new File(words[0])).build();
        Context[] contexts = {open(engines[0], source), open(engines[1], source)};
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext();) {
            String command = input.next();
            double number = Double.parseDouble(input.next());
            long end = clock() + (long) (number * 1e9);
            Object answer = 0;
            if (command.equals("work")) {
                answer = work(contexts, end);
            } else if (command.equals("rounds")) {
                for (int round = 0; round < number; round++)
                    for (String name : FUNCTIONS) function(contexts[0], name).execute(ROUNDS[0]);
            } else if (command.equals("other")) {
                for (CallTarget target = new Calling().getCallTarget(); clock() < end;) target.call();
            } else if (command.equals("replace")) {
                contexts[1].close();
                answer = clock() - end;
                contexts[1] = open(engines[1], source);
                System.gc();
            } else {
                answer = function(contexts[0], command).execute((int) number).asString();
            }
            System.out.println(answer);
        }
    }
}
