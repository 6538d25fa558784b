# Perl commands that appear hung and then succeed. The first argument selects the case.
use v5.36;
use Fcntl qw(:flock);
use POSIX qw(WNOHANG);

my $DURATION_SECONDS = 8;

sub call_with_timeout ($function) {
    local $SIG{ALRM} = sub { die "timeout\n" };
    alarm $DURATION_SECONDS;
    eval { $function->() };
    die "expected a timeout, got '$@'\n" if $@ ne "timeout\n";
}

sub start_child ($function) {
    my $child = fork // die "fork: $!\n";
    return $child if $child;
    $function->();
    exit 0;
}

sub run_alarm_loop {
    call_with_timeout(sub { 1 while 1 });
}

sub run_time_loop {
    1 while time - $^T < $DURATION_SECONDS;
}

sub run_alarm_interrupts_own_flock {
    open my $first,  '>', 'lock' or die "open: $!\n";
    open my $second, '>', 'lock' or die "open: $!\n";
    flock $first, LOCK_EX or die "flock: $!\n";
    call_with_timeout(sub { flock $second, LOCK_EX });
}

sub run_file_existence_loop {
    my $child = start_child(sub { sleep $DURATION_SECONDS; mkdir 'done' });
    1 until -e 'done';
    waitpid $child, 0;
}

sub run_mutual_pipe_read {
    pipe my $request_reader,  my $request_writer  or die "pipe: $!\n";
    pipe my $response_reader, my $response_writer or die "pipe: $!\n";
    my $child = start_child(sub { close $request_writer; readline $request_reader });
    close $response_writer;
    call_with_timeout(sub { readline $response_reader });
    close $request_writer;
    waitpid $child, 0;
}

sub run_sleep_until_child_signal {
    my $parent = $$;
    local $SIG{USR1} = sub { };
    my $child = start_child(sub { sleep $DURATION_SECONDS; kill USR1 => $parent });
    sleep;
    waitpid $child, 0;
}

sub run_unreaped_children {
    start_child(sub { }) for 1 .. 5;
    select undef, undef, undef, $DURATION_SECONDS;
    1 while wait > 0;
}

sub run_throttled_child {
    my $child = start_child(sub { 1 while time - $^T < $DURATION_SECONDS });
    until (waitpid $child, WNOHANG) {
        kill STOP => $child;
        select undef, undef, undef, 0.9;
        kill CONT => $child;
        select undef, undef, undef, 0.05;
    }
}

my $name     = shift // '';
my $function = main->can("run_$name") or die "unknown case: $name\n";
$function->();
