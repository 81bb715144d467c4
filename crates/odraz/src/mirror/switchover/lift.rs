//! `odraz mirror switchover --lift-fence`, which talks to the source.

use odraz_settings::Patterns;
use odraz_wire::switchover::{HandOverRequest, HandOverStep, Ticket};

use crate::admin::Admin;
use crate::failure::Failure;
use crate::mirror::select::MirrorTopics;
use crate::output::escaped;

pub async fn run(admin: &Admin, chosen: &MirrorTopics) -> Result<(), Failure> {
    let (mirror, patterns) = (&chosen.name, Patterns::from_list(&chosen.select.patterns())?);
    let mut topics = admin.survey().await?;
    topics.retain(|topic| patterns.matches(topic));
    topics.sort();
    let ticket = Some(Ticket { mirror: mirror.clone(), ..Default::default() });
    let request = HandOverRequest { step: HandOverStep::Release, ticket, topics, reversal: None };
    let response = admin.call(&request).await?;
    response.error_code.into_result(response.error_message)?;
    let text = if response.released.is_empty() {
        format!("No such topic here is fenced by a mirror named {mirror}")
    } else {
        format!(
            "Lifted the fence of {}. Applications can write here.",
            escaped(&response.released.join(", "))
        )
    };
    admin.report(&serde_json::json!({ "mirror": mirror, "lifted": response.released }), &text)
}
