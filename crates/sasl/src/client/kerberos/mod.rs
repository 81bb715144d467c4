//! GSSAPI (RFC 4752) through the system's Kerberos library. Like Kafka, it adds no security layer.

mod acquire;
mod renewal;

use std::sync::{Arc, Once};

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::Cred;
use libgssapi::error::Error;
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};
use odraz_settings::security::sasl::{KerberosLogin, Tickets};
use tokio::sync::Mutex;

use self::acquire::TicketSource;
use super::LoginError;

/// The bit of the offer, and of the choice, that stands for no security layer.
const NO_LAYER: u8 = 1;
/// `KRB5_KDC_UNREACH`, `KRB5_REALM_CANT_RESOLVE` and `KRB5KRB_AP_ERR_TKT_EXPIRED`.
const NO_KDC: [i32; 3] = [-1_765_328_228, -1_765_328_164, -1_765_328_352];

pub(super) struct Principal {
    /// Locked during each call that may wait for the KDC, so that a silent one takes up only one thread.
    source: Arc<Mutex<TicketSource>>,
    renewal: Once,
}

impl Principal {
    pub fn new(login: KerberosLogin) -> Self {
        Self { source: Arc::new(TicketSource::new(login).into()), renewal: Once::new() }
    }

    pub async fn start(&self, host: &str) -> Result<(Context, Vec<u8>), LoginError> {
        let mut source = self.source.clone().lock_owned().await;
        if let Tickets::Cache(_) = source.login.tickets {
            self.renewal
                .call_once(|| drop(tokio::spawn(renewal::keep_renewed(Arc::downgrade(&self.source)))));
        }
        let host = host.to_owned();
        blocking(move || first_token(source.credential()?, &source.login, &host)).await?
    }
}

fn first_token(
    credential: Cred,
    login: &KerberosLogin,
    host: &str,
) -> Result<(Context, Vec<u8>), LoginError> {
    let no_ticket = |error| {
        let advice = "check sasl.kerberos.service.name, and that the broker's principal has this host name";
        failure(&format!("no Kerberos ticket for {:?}", format!("{}/{host}", login.service)), error, advice)
    };
    let target = format!("{}@{host}", login.service);
    let target = Name::new(target.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)).map_err(no_ticket)?;
    let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_SEQUENCE_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
    let mut context = ClientCtx::new(Some(credential), target, flags, Some(GSS_MECH_KRB5));
    let token = context.step(None, None).map_err(no_ticket)?.map(|token| token.to_vec());
    Ok((Context(context), token.unwrap_or_default()))
}

pub(super) struct Context(ClientCtx);

impl Context {
    /// The next message, and the context unless that message is the last.
    pub async fn answer(self, reply: &[u8]) -> Result<(Option<Self>, Vec<u8>), LoginError> {
        let (Self(mut context), reply) = (self, reply.to_vec());
        let unproven =
            |error| LoginError::Broker(format!("the broker's Kerberos reply is not valid: {error}"));
        blocking(move || {
            if !context.is_complete() {
                let token = context.step(Some(&reply), None).map_err(unproven)?.map(|token| token.to_vec());
                return Ok((Some(Self(context)), token.unwrap_or_default()));
            }
            match *context.unwrap(&reply).map_err(unproven)? {
                [layers, _, _, _] if layers & NO_LAYER != 0 => {
                    Ok((None, context.wrap(false, &[NO_LAYER, 0, 0, 0]).map_err(unproven)?.to_vec()))
                }
                _ => {
                    Err(LoginError::Broker("the broker insists on Kerberos's own encryption; use TLS".into()))
                }
            }
        })
        .await?
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, LoginError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| LoginError::Unavailable(error.to_string()))
}

/// Call it on the thread that got the error, where the library keeps the details.
fn failure(what: &str, error: Error, advice: &str) -> LoginError {
    // The library's general text comes first, and says nothing.
    let text = error.to_string();
    let detail = text.split_once(" (").and_then(|(_, detail)| detail.strip_suffix(')')).unwrap_or(&text);
    let detail = detail.replace(char::is_control, " ");
    if NO_KDC.contains(&error.minor.cast_signed()) {
        return LoginError::Unavailable(format!(
            "{what}: {detail}; check the KDC, and its address in krb5.conf"
        ));
    }
    LoginError::Refused(format!("{what}: {detail}; {advice}"))
}
