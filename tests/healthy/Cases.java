import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

/** JVM commands that appear hung and then succeed. The first argument selects the case. */
public final class Cases {
    private static final long DURATION_MILLISECONDS = 8000;
    private static volatile boolean finished;

    private interface Action {
        void run() throws Exception;
    }

    private static final class SlowInitializer {
        static final long VALUE = computeValue();

        static long computeValue() {
            return new CompletableFuture<Long>()
                    .completeOnTimeout(1L, DURATION_MILLISECONDS, TimeUnit.MILLISECONDS)
                    .join();
        }
    }

    private static Thread createThread(Action action) {
        Thread thread = new Thread(() -> {
            try {
                action.run();
            } catch (Exception exception) {
                exception.printStackTrace();
                Runtime.getRuntime().halt(1);
            }
        });
        thread.setDaemon(true);
        return thread;
    }

    private static void callAfterDelay(Action action) {
        createThread(() -> {
            Thread.sleep(DURATION_MILLISECONDS);
            action.run();
        }).start();
    }

    private static void enterMonitors(Object first, Object second, Phaser barrier) {
        synchronized (first) {
            barrier.arriveAndAwaitAdvance();
            synchronized (second) {
                finished = true;
            }
        }
    }

    private static void lockBoth(ReentrantLock first, ReentrantLock second, Phaser barrier) {
        first.lock();
        barrier.arriveAndAwaitAdvance();
        try {
            second.lockInterruptibly();
            second.unlock();
        } catch (InterruptedException expected) {
            finished = true;
        } finally {
            first.unlock();
        }
    }

    private static void runNanotimeLoop() {
        long start = System.nanoTime();
        while (System.nanoTime() - start < DURATION_MILLISECONDS * 1_000_000) {}
    }

    private static void runVolatileSpin() {
        callAfterDelay(() -> finished = true);
        while (!finished) {
            Thread.onSpinWait();
        }
    }

    private static void runDaemonMonitorDeadlock() throws Exception {
        Object first = new Object();
        Object second = new Object();
        Phaser barrier = new Phaser(2);
        createThread(() -> enterMonitors(first, second, barrier)).start();
        createThread(() -> enterMonitors(second, first, barrier)).start();
        Thread.sleep(DURATION_MILLISECONDS);
    }

    // The JVM itself reports this cycle as a deadlock until the watchdog interrupts it.
    private static void runDeadlockInterrupted() {
        ReentrantLock first = new ReentrantLock();
        ReentrantLock second = new ReentrantLock();
        Phaser barrier = new Phaser(2);
        Thread mainThread = Thread.currentThread();
        createThread(() -> lockBoth(second, first, barrier)).start();
        callAfterDelay(() -> {
            while (ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) {
                Thread.sleep(100);
            }
            mainThread.interrupt();
        });
        lockBoth(first, second, barrier);
    }

    private static void runSlowClassInitializer() {
        createThread(() -> finished = SlowInitializer.VALUE > 0).start();
        finished = SlowInitializer.VALUE > 0;
    }

    private static void runSlowShutdownHook() {
        Runtime.getRuntime().addShutdownHook(
                createThread(() -> Thread.sleep(DURATION_MILLISECONDS)));
        System.exit(0);
    }

    private static void runExitFromTimer() throws Exception {
        callAfterDelay(() -> System.exit(0));
        Thread.currentThread().join();
    }

    private static void runLatchTimeout() throws Exception {
        new CountDownLatch(1).await(DURATION_MILLISECONDS, TimeUnit.MILLISECONDS);
    }

    private static void runAcceptUntilClosed() throws Exception {
        ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
        callAfterDelay(server::close);
        try {
            server.accept();
        } catch (java.net.SocketException expected) {
            finished = true;
        }
    }

    private static void runProcessWait() throws Exception {
        new ProcessBuilder("sleep", Long.toString(DURATION_MILLISECONDS / 1000)).start().waitFor();
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "nanotime_loop" -> runNanotimeLoop();
            case "volatile_spin" -> runVolatileSpin();
            case "daemon_monitor_deadlock" -> runDaemonMonitorDeadlock();
            case "deadlock_interrupted" -> runDeadlockInterrupted();
            case "slow_class_initializer" -> runSlowClassInitializer();
            case "slow_shutdown_hook" -> runSlowShutdownHook();
            case "exit_from_timer" -> runExitFromTimer();
            case "latch_timeout" -> runLatchTimeout();
            case "accept_until_closed" -> runAcceptUntilClosed();
            case "process_wait" -> runProcessWait();
            default -> throw new IllegalArgumentException("unknown case: " + arguments[0]);
        }
    }
}
