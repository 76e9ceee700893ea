import java.util.ArrayList;

/** Grows its heap, lets most of it go, and waits to be looked at. */
public class GrowAndShrink {
    static final ArrayList<byte[]> kept = new ArrayList<>();

    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < 3000; i++) kept.add(new byte[100_000]);
        kept.subList(300, kept.size()).clear();
        System.gc();
        System.out.println("done");
        System.in.read();
    }
}
