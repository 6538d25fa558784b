//! Rust commands that appear hung and then succeed. The first argument selects the case.

use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{mpsc, Barrier, Condvar, Mutex, Once};
use std::time::{Duration, Instant};
use std::{env, hint, io::Write, thread};

const DURATION: Duration = Duration::from_secs(8);

fn call_after_delay(function: impl FnOnce() + Send + 'static) {
    thread::spawn(|| {
        thread::sleep(DURATION);
        function();
    });
}

fn run_instant_loop() {
    let start = Instant::now();
    while start.elapsed() < DURATION {
        hint::spin_loop();
    }
}

fn run_compare_exchange_loop() {
    static LOCKED: AtomicBool = AtomicBool::new(true);
    call_after_delay(|| LOCKED.store(false, Ordering::Release));
    while LOCKED
        .compare_exchange_weak(false, true, Ordering::Acquire, Ordering::Relaxed)
        .is_err()
    {
        hint::spin_loop();
    }
}

fn run_channel_disconnect() {
    let (sender, receiver) = mpsc::channel::<()>();
    call_after_delay(|| drop(sender));
    while receiver.try_recv() == Err(mpsc::TryRecvError::Empty) {
        thread::yield_now();
    }
}

fn run_detached_self_deadlock() {
    static MUTEX: Mutex<()> = Mutex::new(());
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let _first = MUTEX.lock();
        let _second = MUTEX.lock();
        sender.send(()).unwrap();
    });
    assert!(receiver.recv_timeout(DURATION).is_err());
}

fn run_condvar_timeout() {
    let mutex = Mutex::new(());
    let condition = Condvar::new();
    let result = condition.wait_timeout_while(mutex.lock().unwrap(), DURATION, |_| true);
    assert!(result.unwrap().1.timed_out());
}

fn run_slow_once() {
    let once = Once::new();
    let barrier = Barrier::new(3);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                barrier.wait();
                once.call_once(|| thread::sleep(DURATION));
            });
        }
    });
}

/// SO_SNDTIMEO bounds a write to a socket whose only reader is this thread.
fn run_socket_send_timeout() {
    let (mut writer, _reader) = UnixStream::pair().unwrap();
    writer.set_write_timeout(Some(DURATION)).unwrap();
    while writer.write(&[0; 1024]).is_ok() {}
}

fn run_try_wait_loop() {
    let mut child = Command::new("sleep")
        .arg(DURATION.as_secs().to_string())
        .spawn()
        .unwrap();
    while child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_micros(50));
    }
}

fn main() {
    match env::args().nth(1).unwrap_or_default().as_str() {
        "instant_loop" => run_instant_loop(),
        "compare_exchange_loop" => run_compare_exchange_loop(),
        "channel_disconnect" => run_channel_disconnect(),
        "detached_self_deadlock" => run_detached_self_deadlock(),
        "condvar_timeout" => run_condvar_timeout(),
        "slow_once" => run_slow_once(),
        "socket_send_timeout" => run_socket_send_timeout(),
        "try_wait_loop" => run_try_wait_loop(),
        name => panic!("unknown case: {name}"),
    }
}
