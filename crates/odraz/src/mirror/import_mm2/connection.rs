//! How a flow's consumer reaches the source.

use std::collections::BTreeMap;

use odraz_settings::security::{SecurityProtocol, is_access_key};

use super::flow::Flow;
use super::input::Setting;
use super::mirror::Mirror;
use super::reasons;

/// A consumer's keys, each with the mirror's key of the same meaning.
const TUNING: [(&str, &str); 8] = [
    ("client.id", "client.id"),
    ("fetch.max.bytes", "fetch.response.max.bytes"),
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("fetch.min.bytes", "fetch.min.bytes"),
    ("max.partition.fetch.bytes", "fetch.max.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("request.timeout.ms", "request.timeout.ms"),
    ("socket.connection.setup.timeout.ms", "socket.connection.setup.timeout.ms"),
];

pub fn translate(flow: &Flow, mirror: &mut Mirror) {
    let consumer = consumer_settings(flow);
    // A placeholder may stand for any protocol.
    let protocol =
        consumer.get("security.protocol").map_or(Ok(SecurityProtocol::Plaintext), |it| it.value.parse());
    let is_idle = |key: &str| {
        protocol.as_ref().is_ok_and(|protocol| {
            (key.starts_with("ssl.") && !protocol.uses_tls())
                || (key.starts_with("sasl.") && !protocol.uses_sasl())
        })
    };
    for (&key, setting) in &consumer {
        if is_idle(key) {
            setting.leave(reasons::IDLE_SECURITY);
        } else if ["security.protocol", "sasl.mechanism"].contains(&key) && !setting.value.contains("${") {
            mirror.set(key, &setting.carry().to_ascii_uppercase());
        } else if is_access_key(key) {
            mirror.set(key, setting.carry());
        } else if let Some((_, own)) = TUNING.iter().find(|(theirs, _)| *theirs == key) {
            mirror.set(own, setting.carry());
        } else {
            match (key, setting.value.to_ascii_lowercase().as_str()) {
                ("auto.offset.reset", start @ ("earliest" | "latest")) => mirror.set("start.from", start),
                ("isolation.level", "read_uncommitted") => {}
                _ => continue,
            }
            setting.carry();
        }
    }
    for (key, setting) in [flow.under("admin."), flow.under("source.admin.")].concat() {
        match consumer.get(key) {
            Some(own) if own.value == setting.value && own.why_left().is_none() => _ = setting.carry(),
            _ if is_access_key(key) => setting.leave(reasons::ONE_LOGIN),
            _ => {}
        }
    }
}

fn consumer_settings<'f>(flow: &'f Flow) -> BTreeMap<&'f str, &'f Setting> {
    // Of a cluster's keys, MirrorMaker 2 hands only the address, TLS and SASL to its clients.
    let shared = flow.under("source.cluster.").into_iter().filter(|(key, _)| is_access_key(key));
    let mut settings = BTreeMap::new();
    for (key, setting) in shared.chain(flow.under("consumer.")).chain(flow.under("source.consumer.")) {
        if let Some(weaker) = settings.insert(key, setting) {
            weaker.leave(reasons::OVERRIDDEN);
        }
    }
    settings
}
