/** Two threads that each hold the monitor that the other wants. */
public class Deadlock {
    static void transfer(Object source, Object target) {
        synchronized (source) {
            try {
                Thread.sleep(100);
            } catch (InterruptedException interrupted) {
                return;
            }
            synchronized (target) {
                System.out.println("never");
            }
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Object first = new Object(), second = new Object();
        Thread one = new Thread(() -> transfer(first, second), "worker-A");
        new Thread(() -> transfer(second, first), "worker-B with a long name").start();
        one.start();
        Thread.sleep(300);
        System.out.println("ready");
        one.join();
    }
}
