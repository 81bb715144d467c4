//! To Odraz and back to Kafka, twice, with records of every kind.

use super::data::*;
use super::kafkas::guarded;
use super::pair::*;
use crate::failback::support::has_rescue_topic;

for_releases!(behind_a_fence: V4_4; V2_8, V3_9);
for_releases!(without_an_authorizer: V4_4; V2_8, V3_9);

const READS_COMMITTED: [(&str, &str); 1] = [("isolation.level", "read_committed")];

/// A plain topic and a compacted one, with one mixture in them.
fn filled_topics(kafka: &KafkaCluster) -> Outcome<[String; 2]> {
    let plain = kafka.unique_topic("orders", PARTITIONS, &[]);
    let compacted = format!("{plain}-latest");
    kafka.create_topic(&compacted, PARTITIONS, &[("cleanup.policy", "compact")]);
    write_mixture(&kafka.direct_bootstrap(), &[&plain, &compacted])?;
    Ok([plain, compacted])
}

fn behind_a_fence(release: Release) -> Outcome {
    let kafka = guarded(release);
    let [plain, compacted] = filled_topics(kafka)?;
    let pair = Pair::as_user(kafka, &plain, "mirror");
    let unfenced = pair.kafka_state().acls;
    for is_first in [true, false] {
        move_here(&pair, &compacted, is_first)?;
        let fence = pair.kafka_state().acls;
        for topic in [&plain, &compacted] {
            pair.assert_application_is_fenced(topic);
            let denies = |user| fence.contains(&acl(&format!("DENY {user} WRITE Topic:{topic}")));
            assert_eq!(["app", "mirror", "*"].map(denies), [true, false, false], "{fence:?}");
        }
        move_back(&pair, &compacted)?;
        assert_eq!(pair.kafka_state().acls, unfenced);
    }
    Ok(())
}

fn without_an_authorizer(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let [plain, compacted] = filled_topics(&kafka)?;
    let pair = Pair::unguarded(&kafka, &plain, &[]);
    for is_first in [true, false] {
        move_here(&pair, &compacted, is_first)?;
        move_back(&pair, &compacted)?;
    }
    Ok(())
}

/// Switches over, and writes both before write-back starts and while it runs.
fn move_here(pair: &Pair, compacted: &str, makes_holes: bool) -> Outcome {
    let (plain, here, there) = (pair.topic.as_str(), pair.here(), pair.there());
    let counts =
        |isolation| [plain, compacted].map(|topic| read_all(&there, topic, PARTITIONS, isolation).len());
    let (before, mirrored) = (counts("read_committed"), fetch_all_batches(&there, plain, 0));
    let uncommitted_before = counts("read_uncommitted");
    pair.switch_over();
    let left_by_cleaner = if makes_holes { write_holes(&pair.node, compacted)? } else { 0 };
    write_mixture(&here, &[plain, compacted])?;
    pair.write_back();

    // Unlike an admin, a member commits this cluster's leader epochs, which would stall a consumer at Kafka.
    let mut reader = member(&java(), &here, &pair.group(), plain, &READS_COMMITTED);
    reader.read_to_end()?;
    reader.commit()?;
    drop(reader);
    write_mixture(&here, &[plain, compacted])?;

    pair.assert_current();
    let added = [2 * MIXTURE_RECORDS, 2 * MIXTURE_RECORDS + left_by_cleaner];
    assert_eq!(counts("read_committed"), [0, 1].map(|index| before[index] + added[index]));
    assert_eq!(counts("read_uncommitted"), [0, 1].map(|index| uncommitted_before[index] + added[index]));
    assert_same_batches(&fetch_all_batches(&there, plain, 0)[..mirrored.len()], &mirrored);
    assert_eq!(
        pair.kafka.admin().group_offsets(&pair.group())?,
        pair.node.admin().group_offsets(&pair.group())?
    );
    pair.assert_verified();
    Ok(())
}

/// Switches back with records and a commit that nothing has waited for.
fn move_back(pair: &Pair, compacted: &str) -> Outcome {
    let (plain, here, admin) = (pair.topic.as_str(), pair.here(), pair.node.admin());
    let groups = [pair.group(), format!("{plain}-audit")];
    let last = [0, 1].map(|partition| pair.write_here(plain, partition, 0..10));
    admin.alter_group_offsets(&groups[1], &[(plain, 0, last[0][4]), (plain, 1, last[1][9])])?;
    let commits = [admin.group_offsets(&groups[0])?, admin.group_offsets(&groups[1])?];
    let records = committed_records(&here, plain, PARTITIONS);
    pair.switch_back();

    assert_same_records(&committed_records(&pair.there(), plain, PARTITIONS), &records);
    for (group, commits) in groups.iter().zip(&commits) {
        let mut unread = records.clone();
        unread.retain(|record| record.offset >= commits[&(plain.to_owned(), record.partition)]);
        assert!((1..records.len()).contains(&unread.len()));
        let resumed = member(&java(), &pair.there(), group, plain, &READS_COMMITTED).read_to_end()?;
        assert_same_records(&without_epochs(resumed), &unread);
    }

    pair.assert_mirrors_again();
    assert_same_topic(&pair.there(), &here, plain, PARTITIONS);
    pair.assert_verified();
    assert!(!has_rescue_topic(&here, plain) && !has_rescue_topic(&here, compacted));
    for (group, commits) in groups.iter().zip(&commits) {
        assert_eq!(&admin.group_offsets(group)?, commits, "the cut has moved {group}");
    }
    Ok(())
}
