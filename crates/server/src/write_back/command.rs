//! Starts and stops write-backs, for a command or for a topic that has appeared here.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_metadata::cluster::require_write_back_level;
use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::topic_admin::holding_mirror;
use odraz_metadata::write_back::{self, Stage};
use odraz_metadata::{Draft, Image, Topic};
use odraz_settings::{Patterns, TopicSettings};
use odraz_wire::write_back::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::groups::require_group_rights;
use super::plan::{Plan, plan};
use super::rpc::{Step, ask_all};
use super::{admin, fence};
use crate::mirror::list_source_topics;
use crate::node::Node;
use crate::switchover::remote::Remote;
use crate::switchover::some_of;

pub async fn write_back(node: &Arc<Node>, request: &WriteBackRequest) -> Result<WriteBackResponse, ApiError> {
    let (mirror, chosen) = (&request.mirror_name, parse_patterns(&request.topic_patterns)?);
    let image = node.update(|draft| Ok(draft.image().clone())).await?;
    image.mirror(mirror)?;
    require_write_back_level(&image)?;
    let stop = |draft: &mut Draft| write_back::stop(draft, mirror, &chosen, node.env.wall_ms());
    let stopped = match request.action {
        WriteBackAction::DryRun | WriteBackAction::Start => {
            return start(node, &image, request, &chosen).await;
        }
        WriteBackAction::DryRunOfStop => stop(&mut Draft::new(&image))?,
        WriteBackAction::Stop => node.update(stop).await?,
    };
    if request.action == WriteBackAction::Stop && !stopped.is_empty() {
        info!(
            event = "write_back_stopped",
            mirror,
            "mirror {mirror} no longer writes back {}",
            some_of(&stopped)
        );
    }
    let change = "stop appending its records and committing its groups' offsets".to_owned();
    let topics = stopped.iter().filter_map(|name| image.topic(name));
    let topics =
        Vec::from_iter(topics.map(|topic| WriteBackPlan { changes: vec![change.clone()], ..shown(topic) }));
    let notice =
        "retention and compaction here no longer wait for Kafka. Any fence there stays. To lift it, run for each \
        TOPIC: `kafka-acls.sh --list --topic TOPIC:odraz-fence`, and for each PRINCIPAL that it lists, and 'User:*': \
        `kafka-acls.sh --remove --operation Write --operation Alter --deny-principal PRINCIPAL --topic TOPIC --topic \
        TOPIC:odraz-fence`"
        .to_owned();
    Ok(WriteBackResponse {
        notices: Vec::from_iter(topics.first().map(|_| notice)),
        topics,
        ..Default::default()
    })
}

fn shown(topic: &Topic) -> WriteBackPlan {
    WriteBackPlan {
        topic_name: topic.name().to_owned(),
        partition_count: topic.partitions.len() as i32,
        ..Default::default()
    }
}

fn refused(topic: &Topic, error: &ApiError) -> WriteBackPlan {
    WriteBackPlan { error_code: error.code, error_message: Some(error.message.clone()), ..shown(topic) }
}

async fn start(
    node: &Arc<Node>,
    image: &Image,
    request: &WriteBackRequest,
    chosen: &Patterns,
) -> Result<WriteBackResponse, ApiError> {
    let (mirror, mut response) = (&request.mirror_name, WriteBackResponse::default());
    write_back::require_no_switchover(image, mirror)?;
    let linked = image.topics_of(mirror).filter(|topic| chosen.matches(topic.name()));
    let mut all: Vec<_> = linked.chain(write_back::unlinked(image, mirror, chosen)?).cloned().collect();
    all.sort_by(|a, b| a.name().cmp(b.name()));
    let (topics, held): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|topic| holding_mirror(topic).is_none() && topic.record.fence.holder.is_none());
    let (named, passed): (Vec<_>, Vec<_>) = held
        .iter()
        .partition(|topic| topics.is_empty() || chosen.items().iter().any(|item| item == topic.name()));
    response.topics.extend(named.into_iter().map(|topic| {
        let name = topic.name();
        let problem = format!(
            "{name} is read-only here; move it first with `odraz mirror switchover {mirror} --topics {name}`"
        );
        refused(topic, &ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
    }));
    if !passed.is_empty() {
        let names = Vec::from_iter(passed.iter().map(|topic| topic.name()));
        response.notices.push(format!("what is still read-only here is left out: {}", some_of(&names)));
    }
    if topics.is_empty() {
        return Ok(response);
    }
    if image.mirror(mirror)?.record.source_cluster_id.is_none() {
        list_source_topics(node, &Remote::of(node, mirror)?.source).await?;
    }
    let (remote, mut plans) = (Remote::of(node, mirror)?, Vec::new());
    for (topic, planned) in topics.iter().zip(plan(node, &remote, &topics).await?) {
        let Ok(plan) = planned.inspect_err(|error| response.topics.push(refused(topic, error))) else {
            continue;
        };
        let (recreation_cause, changes) = (plan.recreation_cause.clone(), plan.changes.clone());
        let mut listed = WriteBackPlan { recreation_cause, changes, ..shown(topic) };
        if let Some(cause) = plan
            .recreation_cause
            .as_ref()
            .filter(|_| request.action == WriteBackAction::Start && !request.may_recreate)
        {
            listed.error_code = ErrorCode::INVALID_CLUSTER_MIRROR_STATE;
            listed.error_message = Some(format!(
                "{cause}. With --yes, what only Kafka has is saved here, and its topic is recreated"
            ));
        }
        response.topics.push(listed);
        plans.push(plan);
    }
    response.topics.sort_by(|a, b| a.topic_name.cmp(&b.topic_name));
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name().to_owned()));
    let mut groups = ask_all(node, image, (mirror, &names), Step::ListGroups).await?.groups;
    groups.retain(|group| {
        group.has_own_offsets || group.has_members || plans.iter().any(|it| it.recreation_cause.is_some())
    });
    require_group_rights(&remote, &Vec::from_iter(groups.into_iter().map(|group| group.id))).await?;
    response.notices.extend(notices(node, &plans));
    response.later_changes = vec![
        "commit the offsets that groups have in these topics here".to_owned(),
        "add the partitions that these topics gain here".to_owned(),
        format!(
            "create, fence and write back the topics that are created here and match {}",
            some_of(chosen.items())
        ),
    ];
    if request.action == WriteBackAction::Start
        && response.topics.iter().all(|topic| !topic.error_code.is_error())
    {
        apply(node, &remote, plans, Some(chosen)).await?;
    }
    Ok(response)
}

fn notices(node: &Node, plans: &[Plan]) -> Vec<String> {
    let mut open = BTreeMap::<&String, Vec<&str>>::new();
    for (plan, gap) in plans.iter().filter_map(|plan| Some((plan, plan.fence.gap.as_ref()?))) {
        open.entry(gap).or_default().push(plan.topic.name());
    }
    let open = open.into_iter().map(|(gap, names)| {
        format!(
            "other writers can reach {} at Kafka, and one stray write ends a partition's write-back: {gap}",
            some_of(&names)
        )
    });
    let is_stamped = |topic: &&Arc<Topic>| {
        TopicSettings::resolve(&topic.record.configs.0, &node.settings.raw).log_append_time
    };
    let stamped =
        Vec::from_iter(plans.iter().map(|plan| &plan.topic).filter(is_stamped).map(|topic| topic.name()));
    let stamped = (!stamped.is_empty()).then(|| {
        format!(
            "the times that LogAppendTime gives the records of {} here are create times at Kafka",
            some_of(&stamped)
        )
    });
    open.chain(stamped).collect()
}

/// `patterns` are those of a command. Without them, the mirror must still be writing back.
pub(super) async fn apply(
    node: &Node,
    remote: &Remote,
    mut plans: Vec<Plan>,
    patterns: Option<&Patterns>,
) -> Result<(), ApiError> {
    let mirror = &remote.source.name;
    fence::apply(remote, &Vec::from_iter(plans.iter().map(|plan| (plan.topic.name(), &plan.fence)))).await?;
    plans.retain(|plan| plan.write_back.is_some());
    for planned in plans.iter_mut().filter_map(|plan| plan.write_back.as_mut()) {
        if planned.stage == Stage::Writing && planned.producer_id < 0 {
            planned.producer_id = admin::new_producer_id(remote).await?;
        }
    }
    let record = |draft: &mut Draft| {
        match patterns {
            Some(patterns) => write_back::add_patterns(draft, mirror, patterns)?,
            None if write_back::is_on(draft.image(), mirror) => {}
            None => return Ok(()),
        }
        let mut planned = plans.iter().filter_map(|plan| Some((plan, plan.write_back.as_ref()?)));
        planned.try_for_each(|(plan, planned)| {
            write_back::start(draft, mirror, &plan.topic, plan.kafka_id, planned)
        })
    };
    node.update(record).await?;
    if !plans.is_empty() {
        let names = Vec::from_iter(plans.iter().map(|plan| plan.topic.name()));
        info!(event = "write_back_started", mirror, "mirror {mirror} writes back {}", some_of(&names));
    }
    Ok(())
}
