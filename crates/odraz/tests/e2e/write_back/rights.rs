//! The rights that write-back needs at Kafka. Each that is missing is named.

use super::data::write_transaction;
use super::kafkas::*;
use super::pair::*;

for_releases!(missing_right_is_named_before_anything_changes: V4_4; V2_8, V3_9);
for_releases!(right_that_is_taken_away_blocks_until_it_is_back: V4_4; V2_8, V3_9);

fn missing_right_is_named_before_anything_changes(release: Release) -> Outcome {
    let kafka = guarded(release);
    let topic = filled_topic(kafka, "denied", 10);
    let pair = Pair::as_user(kafka, &topic, "newcomer");
    pair.switch_over();
    pair.write_here(&topic, 0, 10..20);
    let lacks = [
        (vec![write_right("newcomer", &topic)], "Write"),
        (marker_rights("newcomer").into(), "ClusterAction"),
    ];
    for (rights, name) in lacks {
        revoke(&pair.there(), &rights);
        assert_refused(&pair.run("write-back", &["--dry-run"]), &[name]);
        pair.assert_start_is_refused(&[name]);
        grant(&pair.there(), &rights);
    }
    pair.write_back();
    pair.assert_current();
    Ok(())
}

fn right_that_is_taken_away_blocks_until_it_is_back(release: Release) -> Outcome {
    let kafka = guarded(release);
    let topic = filled_topic(kafka, "revoked", 10);
    let pair = Pair::as_user(kafka, &topic, "demoted");
    pair.switch_over();
    pair.write_back();
    pair.assert_current();
    let lacks =
        [(vec![write_right("demoted", &topic)], "Write"), (marker_rights("demoted").into(), "ClusterAction")];
    for (rights, name) in lacks {
        revoke(&pair.there(), &rights);
        write_transaction(&pair.here(), &topic)?;
        let behind = pair.write_here(&topic, 0, 10..20)[0];
        pair.assert_halts(&topic, BLOCKED, &[name]);
        assert!(pair.kafka_end(&topic) < behind);
        grant(&pair.there(), &rights);
        pair.await_no_lag(&topic, 0);
        pair.assert_current();
    }
    Ok(())
}

#[test]
fn topic_that_everyone_may_write_to_needs_the_principals_to_fence() {
    let kafka = guarded(Release::V4_4);
    let topic = filled_topic(kafka, "public", 10);
    let pair = Pair::as_user(kafka, &topic, "mirror");
    grant(&pair.there(), &[format!("ALLOW * WRITE Topic:{topic}")]);
    // No ACL names it now, so only the list can get it fenced.
    revoke(&pair.there(), &[format!("ALLOW app ALL Topic:{topic}*")]);
    pair.switch_over();
    pair.assert_start_is_refused(&["write.back.fenced.principals"]);

    pair.node.alter("write.back.fenced.principals=User:app");
    pair.write_back();
    pair.write_here(&topic, 0, 10..20);
    pair.assert_current();
    pair.assert_application_is_fenced(&topic);
    pair.switch_back();
    pair.assert_mirrors_again();
}
