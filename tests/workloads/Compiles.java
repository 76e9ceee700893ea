import java.io.OutputStream;
import java.nio.file.*;
import java.util.Random;
import javax.tools.ToolProvider;

/** Runs javac over and over. For each line of input, stops it somewhere and prints its stack. */
public class Compiles {
    static volatile String tid;

    static void compile(String[] files) {
        try {
            String own = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
            while (ToolProvider.getSystemJavaCompiler().run(null, OutputStream.nullOutputStream(), null, files) == 0)
                tid = own;
        } catch (java.io.IOException error) {
            error.printStackTrace();
        }
        System.exit(1);
    }

    /** It takes no lock that the stopped thread may hold, once its own classes are loaded. */
    static String stackOf(Thread thread) {
        StringBuilder text = new StringBuilder(String.valueOf(tid));
        for (StackTraceElement call : thread.getStackTrace())
            text.append(' ').append(call.getClassName()).append('.').append(call.getMethodName())
                .append(':').append(Math.max(call.getLineNumber(), 0));
        return text.toString();
    }

    @SuppressWarnings("removal")
    public static void main(String[] words) throws Exception {
        Thread worker = new Thread(() -> compile(words));
        Random random = new Random(1);
        worker.setDaemon(true);
        worker.start();
        while (tid == null) Thread.sleep(10);
        stackOf(worker);
        System.out.println("ready");
        while (System.in.read() > 0) {
            worker.resume();
            java.util.concurrent.locks.LockSupport.parkNanos(random.nextInt(2000000));
            worker.suspend();
            System.out.println(stackOf(worker));
        }
    }
}
