//! Each target on its seeds, on seeded mutations of them, and on every input that once made it fail.

use std::path::{Path, PathBuf};
use std::{fs, panic};

use odraz_fuzz::{TARGETS, Target};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

fn in_package(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn files_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
}

fn mutated(seed: &[u8], random: &mut StdRng) -> Vec<u8> {
    const EXTREMES: [i64; 4] = [-1, i64::MIN, i64::MAX, i32::MAX as i64];
    let mut input = seed.to_vec();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=input.len());
        let (removed, inserted) = match random.random_range(0..6) {
            0 => (1, vec![random.random()]),
            1 | 2 => (1, vec![random.random_range(0..4)]),
            3 => (8, EXTREMES.choose(random).unwrap().to_be_bytes().into()),
            4 => (random.random_range(1..9), Vec::new()),
            _ => (0, input[random.random_range(0..=at)..at].iter().copied().take(16).collect()),
        };
        input.splice(at..input.len().min(at + removed), inserted);
    }
    input
}

fn check(name: &str, mutations: usize) {
    let Target { run, seeds, .. } = TARGETS.iter().find(|target| target.name == name).unwrap();
    let (seeds, mut random) = (seeds(), StdRng::seed_from_u64(1));
    let failures = files_in(&in_package("failures").join(name)).map(|path| fs::read(path).unwrap());
    let mutants = (0..mutations).map(|_| mutated(seeds.choose(&mut random).unwrap(), &mut random));
    for input in seeds.iter().cloned().chain(failures).chain(mutants) {
        if panic::catch_unwind(|| run(&input)).is_err() {
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("failed-{name}"));
            fs::write(&path, input).unwrap();
            panic!("fix the fault, and keep {} in tools/fuzz/failures/{name}", path.display());
        }
    }
}

macro_rules! checks {
    ($($target:ident: $mutations:literal,)*) => {
        $(#[test]
        fn $target() {
            check(stringify!($target), $mutations);
        })*

        #[test]
        fn every_target_is_checked_here_and_has_a_wrapper() {
            assert!(TARGETS.iter().map(|target| target.name).eq([$(stringify!($target)),*]));
            assert!(TARGETS.iter().all(|it| in_package(&format!("../../fuzz/targets/{}.rs", it.name)).exists()));
        }
    };
}

checks! {
    messages: 20_000,
    batches: 2000,
    log: 400,
    state: 3000,
    settings: 1500,
    patterns: 200,
    logins: 500,
}

#[test]
fn every_api_of_the_wire_crate_is_fuzzed() {
    let sources = ["", "messages"].map(|dir| files_in(&in_package("../../crates/wire/src").join(dir)));
    let text: String = sources.into_iter().flatten().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_eq!(
        odraz_fuzz::messages::api_names().count(),
        text.matches("Request => ").count(),
        "add it to messages/apis.rs"
    );
}
