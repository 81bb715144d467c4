//! A seed is the whole input of a run. `cargo xtask test` runs this in the build that can seed tokio.
#![cfg(tokio_unstable)]

use std::process::Command;

fn replay_in_another_process(seed: u64) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_odraz-sim")).args(["--seed", &seed.to_string()]).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn seed_gives_the_same_trace_in_this_process_and_in_others() {
    let mut digests = Vec::new();
    for seed in 0..4 {
        let digest = odraz_sim::run(seed, false).digest;
        assert_eq!(odraz_sim::run(seed, false).digest, digest, "seed {seed}");
        let log = replay_in_another_process(seed);
        assert!(
            log.contains(&format!("trace {digest:016x}")),
            "seed {seed} runs otherwise when it is replayed"
        );
        assert!(log == replay_in_another_process(seed), "two replays of seed {seed} log different lines");
        assert!(!digests.contains(&digest), "two seeds give one trace");
        digests.push(digest);
    }
}
