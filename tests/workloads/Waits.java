/** Only waits. Any Java can run it. */
public class Waits {
    public static void main(String[] arguments) throws Exception {
        System.out.println("ready");
        System.in.read();
    }
}
