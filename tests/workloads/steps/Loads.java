/** Loads each library that it is given. */
public class Loads {
    static void load(String path) {
        System.load(path);
    }

    public static void main(String[] paths) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (String path : paths)
            load(path);
        Thread.sleep(1000); // The tracer needs the process, to find the last library.
    }
}
