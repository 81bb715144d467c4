//! Keeps the ticket in a cache alive with `kinit -R`, as Kafka's clients do.

use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::Weak;
use std::time::Duration;

use odraz_settings::security::sasl::{KerberosLogin, Tickets};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::{TicketSource, blocking};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// While the cache holds no good ticket.
const IDLE_PAUSE: Duration = Duration::from_secs(60);

/// Ends once the credentials are dropped.
pub(super) async fn keep_renewed(source: Weak<Mutex<TicketSource>>) {
    let mut is_due = false;
    while let Some(source) = source.upgrade() {
        let mut source = source.lock_owned().await;
        let left = blocking(move || {
            if is_due && let Err(problem) = renew(&source.login) {
                tracing::warn!(
                    "cannot renew the Kerberos ticket: {problem}; run kinit before it expires, or use a keytab"
                );
            }
            source.credential().ok()?.lifetime().ok()
        });
        let left = left.await.ok().flatten();
        is_due = left.is_some();
        sleep(left.map_or(IDLE_PAUSE, |left| SHORTEST_PAUSE.max(left / 2))).await;
    }
}

/// The program is never taken from the settings, which may come from a remote caller.
fn renew(login: &KerberosLogin) -> Result<(), String> {
    let mut kinit = Command::new("kinit");
    kinit.arg("-R").stdin(Stdio::null());
    if let Tickets::Cache(Some(path)) = &login.tickets {
        kinit.arg("-c").arg(OsString::from_iter(["FILE:".as_ref(), path.as_os_str()]));
    }
    if let Some(principal) = &login.principal {
        kinit.args(["--", principal]);
    }
    let output = kinit.output().map_err(|error| format!("cannot run kinit: {error}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr).trim().replace(char::is_control, " ");
    if output.status.success() { Ok(()) } else { Err(complaint) }
}
