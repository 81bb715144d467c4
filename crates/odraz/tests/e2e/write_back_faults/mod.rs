//! Write-back under load, while seeded faults strike Kafka, Odraz and the link between them.

mod clusters;
mod copy;
mod faults;
mod ledger;
mod load;
mod run;

use self::faults::{CHEAP_MIX, FULL_MIX};
use self::run::run;

fn number_from(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable} is `{text}`; give a whole number")))
}

fn seed() -> u64 {
    number_from("ODRAZ_WRITE_BACK_SEED").unwrap_or(1)
}

#[test]
fn no_record_moves_when_calls_to_kafka_are_lost() {
    run(1, seed(), CHEAP_MIX, 8);
}

#[test]
#[ignore = "full matrix"]
fn no_record_moves_through_200_faults_on_both_sides() {
    run(3, seed(), FULL_MIX, number_from("ODRAZ_WRITE_BACK_FAULTS").unwrap_or(200) as usize);
}
