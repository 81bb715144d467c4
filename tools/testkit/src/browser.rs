//! Headless Chromium, driven through WebDriver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{DEADLINE, Port, Process, temp_dir, wait_until};

const FLAGS: [&str; 11] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-proxy-server",
    // Whatever a page or the browser asks for, only loopback is reached.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const ELEMENT_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";

/// One tab of a browser that ends when this value is dropped. Selectors are those of CSS.
pub struct Browser {
    _driver: Process,
    port: Port,
    session: String,
    _dir: TempDir,
}

impl Browser {
    pub const ENTER: &str = "\u{e007}";
    pub const TAB: &str = "\u{e004}";
    pub const BACKSPACE: &str = "\u{e003}";
    pub const LEFT: &str = "\u{e012}";

    /// Runs `chromedriver` from the PATH, which finds its Chromium.
    pub fn start() -> Browser {
        let (port, dir) = (Port::reserve(), temp_dir("browser"));
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", port.number())).env("XDG_CONFIG_HOME", dir.path());
        let driver = Process::spawn(command.env("TMPDIR", dir.path()), &dir.path().join("chromedriver.log"));
        wait_until("chromedriver's port", || TcpStream::connect(port.address()).ok());
        let mut args = FLAGS.to_vec();
        // Chromium does not start as root with its sandbox.
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({ "capabilities": { "alwaysMatch": {
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" },
        }}});
        let created = post(&port, "/session", &wanted).expect("cannot start Chromium");
        let session = created["sessionId"].as_str().expect("the session has no ID").to_owned();
        Browser { _driver: driver, port, session, _dir: dir }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let reply = post(&self.port, &format!("/session/{}/{path}", self.session), &body);
        reply.unwrap_or_else(|error| panic!("the browser cannot do {path} with {body}: {error:#}"))
    }

    fn devtools(&self, command: &str, params: Value) -> Value {
        self.call("goog/cdp/execute", json!({ "cmd": command, "params": params }))
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({ "url": url }));
    }

    /// In CSS pixels. Below 600 of width it acts as a phone.
    pub fn resize(&self, width: u32, height: u32) {
        let screen =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600 });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Sets the system's colour scheme: `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("execute/sync", json!({ "script": format!("return ({expression})"), "args": [] }))
    }

    /// The text that can be seen in each match, with one space for each run of white space.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let visible =
            format!("[...document.querySelectorAll({})].filter(it => it.checkVisibility())", json!(selector));
        let texts = self.evaluate(&format!(r"{visible}.map(it => it.innerText.replace(/\s+/g, ' ').trim())"));
        serde_json::from_value(texts).expect("an element has no text")
    }

    /// Waits until one match shows all of the phrases, and returns its text. Changes are printed.
    #[track_caller]
    pub fn wait_for(&self, selector: &str, phrases: &[&str]) -> String {
        let mut last_seen = Vec::new();
        wait_until(&format!("{phrases:?} in {selector}"), || {
            let texts = self.texts(selector);
            if texts != last_seen {
                eprintln!("{selector}: {texts:?}");
                last_seen.clone_from(&texts);
            }
            texts.into_iter().find(|text| phrases.iter().all(|phrase| text.contains(phrase)))
        })
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        let found = self.call("element", json!({ "using": "css selector", "value": selector }));
        format!("element/{}", found[ELEMENT_KEY].as_str().expect("an element has no ID"))
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// Gives an element the focus, and types.
    #[track_caller]
    pub fn press(&self, selector: &str, keys: &str) {
        self.call(&format!("{}/value", self.element(selector)), json!({ "text": keys }));
    }

    /// What the window shows, as a PNG.
    pub fn screenshot(&self) -> Vec<u8> {
        let shot = self.devtools("Page.captureScreenshot", json!({}));
        let encoded = shot["data"].as_str().expect("the screenshot is empty");
        base64::engine::general_purpose::STANDARD.decode(encoded).expect("the screenshot is not Base64")
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.call("se/log", json!({ "type": kind }))).expect("a log is no list")
    }

    /// What pages have asked for since the last call.
    pub fn requested_urls(&self) -> Vec<String> {
        let url = |entry: &Value| {
            let event: Value = serde_json::from_str(entry["message"].as_str()?).ok()?;
            let event = Some(&event["message"]).filter(|it| it["method"] == "Network.requestWillBeSent")?;
            Some(event["params"]["request"]["url"].as_str()?.to_owned())
        };
        self.log("performance").iter().filter_map(url).collect()
    }

    /// The console's errors since the last call: exceptions, breaches of a security policy and failed requests.
    pub fn errors(&self) -> Vec<String> {
        let severe = self.log("browser").into_iter().filter(|entry| entry["level"] == "SEVERE");
        severe.map(|entry| entry["message"].to_string()).collect()
    }
}

/// chromedriver takes only HTTP/1.1, and keeps the connection open.
fn post(port: &Port, path: &str, body: &Value) -> Result<Value> {
    let (mut stream, body) = (TcpStream::connect(port.address())?, body.to_string());
    stream.set_read_timeout(Some(DEADLINE))?;
    let head = format!("POST {path} HTTP/1.1\r\nHost: {}\r\nContent-Length: {}", port.address(), body.len());
    stream.write_all(format!("{head}\r\nContent-Type: application/json\r\n\r\n{body}").as_bytes())?;
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = lines.collect::<Result<Vec<_>, _>>()?;
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut reply: Value = serde_json::from_reader(reader.take(length.context("the reply has no length")?))?;
    ensure!(head[0].contains(" 200 "), "{}: {}", head[0], reply["value"]["message"]);
    Ok(reply["value"].take())
}
