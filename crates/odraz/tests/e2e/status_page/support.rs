//! What the tests of the page share.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

pub use serde_json::{Value, json};

pub use crate::support::*;

pub const VERDICT: &str = "#overview h1";
/// The verdict must not depend on how full the machine's disk is.
pub const ANY_DISK: &str = "check.min.disk.free.percent=0";
pub const MIRROR_CLIENTS: &str = "odraz-mirror";

pub fn url(node: &OdrazNode) -> String {
    format!("http://{}/", node.http_address())
}

/// Waits until what the page would be told meets `condition`.
#[track_caller]
pub fn status(node: &OdrazNode, query: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_until("the awaited status.json", || {
        let reply = node.http_get(&format!("/page/status.json?{query}"));
        serde_json::from_str(&reply.body).ok().filter(&condition)
    })
}

pub fn rows(paged: &Value) -> &[Value] {
    paged["rows"].as_array().map_or(&[], Vec::as_slice)
}

/// Leaves a backlog that lasts for minutes, if the mirror fetches one batch at a time.
pub fn fall_behind(kafka: &KafkaCluster, topic: &str, partition: i32) -> Outcome {
    kafka.proxy(1).delay_callers(MIRROR_CLIENTS, Duration::from_millis(200));
    let producer = java().producer(&kafka.direct_bootstrap(), &[("batch.size", "1")]);
    producer.send(topic, &Record::generate(partition, 0..1500, 100))?;
    Ok(())
}

#[track_caller]
pub fn assert_fits_a_phone(browser: &Browser) {
    browser.resize(360, 740);
    // A card hides what overflows it, so each is asked too.
    let is_wider = "it => it.scrollWidth > Math.min(it.clientWidth, 360)";
    let wider =
        format!("[...document.querySelectorAll('html, .card')].filter({is_wider}).map(it => it.outerHTML)");
    assert_eq!(browser.evaluate(&wider), json!([]));
    assert_labels_are_whole(browser);
    browser.resize(1400, 700);
    assert_labels_are_whole(browser);
}

/// Long names may break anywhere, which a wide font must not do to a label of one word.
#[track_caller]
fn assert_labels_are_whole(browser: &Browser) {
    let broken = "[...document.querySelectorAll('.card .badge')].map(it => it.lastChild).filter(word => {
        const range = new Range();
        range.selectNode(word);
        return /^[A-Za-z]+$/.test(word.textContent) && range.getClientRects().length > 1;
    }).map(word => word.textContent)";
    assert_eq!(browser.evaluate(broken), json!([]));
}

/// Serves a node's page under the returned URL's path, as a reverse proxy does, for as long as the tests run.
pub fn behind_a_path(node: &OdrazNode) -> Outcome<String> {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0")?, node.http_address());
    let url = format!("http://{}/standby/", listener.local_addr()?);
    let forward = |mut client: TcpStream, target: String| {
        let head: Vec<_> = BufReader::new(&client)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let path = head.first()?.strip_prefix("GET /standby")?.split(' ').next()?;
        let Ok(mut node) = TcpStream::connect(target) else {
            return client.write_all(b"HTTP/1.0 502 Bad Gateway\r\n\r\n").ok();
        };
        node.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
        std::io::copy(&mut node, &mut client).ok().map(drop)
    };
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let target = target.clone();
            std::thread::spawn(move || forward(client, target));
        }
    });
    Ok(url)
}
