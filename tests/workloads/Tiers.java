import java.lang.invoke.*;
import java.util.Scanner;

/** The test keeps its three like methods in three tiers. Each line of input is a command. */
public class Tiers {
    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 0));
    static final MethodHandle VALUE = SITE.dynamicInvoker();
    static volatile int result;

    static void cold() {
        int total = 0;
        for (int i = 0; i < 2000; i++) total = (total * 31 + i) % 9973;
        result = total;
    }

    static void warm() {
        int total = 0;
        for (int i = 0; i < 10000; i++) total = (total * 31 + i) % 9973;
        result = total;
    }

    static void hot() {
        int total = 0;
        for (int i = 0; i < 10000; i++) total = (total * 31 + i) % 9973;
        result = total;
    }

    static void change(boolean isDue) {
        if (isDue) SITE.setTarget(MethodHandles.constant(int.class, result + 1));
    }

    /** It is compiled for the value of the moment, and that then changes under it. */
    static void relies(boolean isDue) throws Throwable {
        change(isDue);
        result = (int) VALUE.invokeExact();
    }

    public static void main(String[] words) throws Throwable {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNext(); System.out.println("done")) {
            boolean works = input.next().equals("work");
            for (int round = input.nextInt(); round > 0; round--) {
                for (int call = 20000; !works && call >= 0; call--) relies(call == 0);
                if (works) {
                    cold();
                    warm();
                    hot();
                }
            }
        }
    }
}
