//! Dry runs change nothing, and the real run does what they listed.

use super::kafkas::guarded;
use super::pair::*;
use crate::transactions_support::create;

#[test]
fn dry_runs_change_nothing_and_list_what_is_then_changed() -> Outcome {
    let kafka = guarded(Release::V4_4);
    let topic = filled_topic(kafka, "planned", 10);
    let (pair, own) = (Pair::as_user(kafka, &topic, "mirror"), format!("{topic}-own"));
    pair.switch_over();
    pair.node.admin().grow_topic(&topic, 2)?;
    create(&pair.here(), &own, 1, &[]);
    for (topic, partition) in [(&topic, 0), (&topic, 1), (&own, 0)] {
        pair.write_here(topic, partition, 10..20);
    }
    commit(&pair.node.admin(), &pair.group(), &topic, 15);

    let before = pair.kafka_state();
    let (printed, plans) = (pair.run("write-back", &["--dry-run"]).success(), pair.plans());
    assert_eq!(Vec::from_iter(plans.keys()), [&topic, &own]);
    for plan in plans.values() {
        assert_eq!((plan.error_code, &plan.recreation_cause), (ErrorCode::NONE, &None), "{plan:?}");
        assert_mentions(&printed, &Vec::from_iter(plan.changes.iter().map(String::as_str)));
    }
    assert_eq!(pair.written_back(), [].into());
    assert_eq!(pair.kafka_state(), before);

    pair.write_back();
    pair.assert_current();
    let (after, listed_for) = (pair.kafka_state(), |name: &str| plans[name].changes.join("\n"));
    assert_mentions(&listed_for(&own), &["creat"]);
    assert_mentions(&listed_for(&topic), &["partition", "User:app", "User:*"]);
    for acl in after.acls.symmetric_difference(&before.acls) {
        // The others only mark these as a fence.
        if plans.contains_key(&acl.resource_name) {
            assert_mentions(&listed_for(&acl.resource_name), &[&acl.principal]);
        }
    }
    assert_eq!(after.topics[&topic].id, before.topics[&topic].id);
    assert_eq!(committed(kafka.admin(), &pair.group(), &topic), Some(15));

    let repeated = pair.plans();
    assert!(repeated.values().all(|plan| plan.changes.is_empty()), "{repeated:?}");
    pair.write_back();
    pair.run("write-back", &["--stop", "--dry-run"]).success();
    assert_mentions(&pair.run("switchover", &["--back", "--dry-run"]).success(), &[&topic, &own]);
    assert_eq!(pair.kafka_state(), after);
    pair.write_here(&topic, 0, 20..30);
    pair.assert_current();
    Ok(())
}
