//! A principal's tickets, from a keytab or a cache of its own.
//!
//! `libgssapi` can only use the keytab and the cache of the whole process, which would give all mirrors one
//! principal. So this file calls `gss_acquire_cred_from` itself.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use libgssapi::credential::Cred;
use libgssapi::error::{Error, MajorFlags};
use libgssapi_sys as sys;
use odraz_settings::security::sasl::{KerberosLogin, Tickets};

use super::failure;
use crate::client::LoginError;

pub(super) struct TicketSource {
    pub login: KerberosLogin,
    /// Tells a keytab's caches apart.
    generation: u32,
}

impl TicketSource {
    pub fn new(login: KerberosLogin) -> Self {
        Self { login, generation: 0 }
    }

    /// With a keytab, the library asks the KDC again once half of a ticket's life is over. It blocks.
    pub fn credential(&mut self) -> Result<Cred, LoginError> {
        let is_valid = |credential: &Cred| credential.lifetime().is_ok_and(|left| !left.is_zero());
        let mut credential = acquire(&self.login, self.generation)?;
        // Over an expired ticket the library hides why it got no new one, and tries only every 30 seconds.
        if !is_valid(&credential) && matches!(self.login.tickets, Tickets::Keytab(_)) {
            self.generation += 1;
            credential = acquire(&self.login, self.generation)?;
        }
        let expired =
            || LoginError::Refused("the Kerberos ticket has expired; run kinit, or check the clock".into());
        Some(credential).filter(is_valid).ok_or_else(expired)
    }
}

fn acquire(login: &KerberosLogin, generation: u32) -> Result<Cred, LoginError> {
    let (Tickets::Keytab(path) | Tickets::Cache(path)) = &login.tickets;
    if let Some(path) = path {
        check_readable(path)
            .map_err(|error| LoginError::Refused(format!("cannot read {path:?}: {error}")))?;
    }
    let text = |bytes: &[u8]| {
        CString::new(bytes).map_err(|_| LoginError::Refused("a path holds a zero byte".into()))
    };
    // The prefix keeps a path from naming another kind of store, such as the machine's key ring.
    let file = |path: &Path| text(&[b"FILE:", path.as_os_str().as_bytes()].concat());
    let (store, advice) = match &login.tickets {
        Tickets::Keytab(path) => {
            let cache = text(format!("MEMORY:odraz {:?}", (&login.principal, path, generation)).as_bytes())?;
            let keytab = path.as_deref().map(file).transpose()?.map(|keytab| (c"client_keytab", keytab));
            let store = keytab.into_iter().chain([(c"ccache", cache)]).collect();
            (store, "check that the keytab holds this principal's current key, as with kinit -k -t")
        }
        Tickets::Cache(path) => {
            // An empty keytab, or the library would fill the cache from the machine's.
            let own = |cache| vec![(c"ccache", cache), (c"client_keytab", c"MEMORY:odraz empty".into())];
            (
                path.as_deref().map(file).transpose()?.map(own).unwrap_or_default(),
                "run kinit, or use a keytab",
            )
        }
    };
    acquire_from(login.principal.as_deref(), &store).map_err(|error| {
        let whose = login.principal.as_ref().map(|name| format!(" for {name:?}")).unwrap_or_default();
        failure(&format!("no Kerberos credentials{whose}"), error, advice)
    })
}

/// The library reports a missing file as a missing key, and would wait for ever on a pipe.
fn check_readable(path: &Path) -> std::io::Result<()> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    std::fs::File::open(path).map(drop)
}

#[expect(unsafe_code, reason = "no crate wraps this function")]
fn acquire_from(principal: Option<&str>, store: &[(&CStr, CString)]) -> Result<Cred, Error> {
    let checked = |major, minor| match major {
        sys::GSS_S_COMPLETE => Ok(()),
        _ => Err(Error { major: MajorFlags::from_bits_retain(major), minor }),
    };
    let element = |(key, value): &(&CStr, CString)| sys::gss_key_value_element_desc {
        key: key.as_ptr(),
        value: value.as_ptr(),
    };
    let mut elements: Vec<_> = store.iter().map(element).collect();
    let set = sys::gss_key_value_set_desc { count: elements.len() as u32, elements: elements.as_mut_ptr() };
    // 1.2.840.113554.1.2.2, so that no other mechanism stands in when Kerberos fails.
    let mut oid = *b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
    let mut kerberos = sys::gss_OID_desc { length: oid.len() as u32, elements: oid.as_mut_ptr().cast() };
    let mut mechanisms = sys::gss_OID_set_desc { count: 1, elements: &raw mut kerberos };
    let (mut minor, mut name, mut credential) = (0, null_mut(), null_mut());
    if let Some(principal) = principal {
        let mut buffer =
            sys::gss_buffer_desc { length: principal.len(), value: principal.as_ptr().cast_mut().cast() };
        // SAFETY: The buffer describes `principal`, which the call only reads. The library never changes the static.
        let major =
            unsafe { sys::gss_import_name(&mut minor, &mut buffer, sys::GSS_C_NT_USER_NAME, &mut name) };
        checked(major, minor)?;
    }
    // SAFETY: Each pointer is null where the interface allows it, or points to a local or into `store`, which
    // outlive the call. The name is released once, and `Cred` becomes the only owner of the new handle.
    unsafe {
        let major = sys::gss_acquire_cred_from(
            &mut minor,
            name,
            sys::_GSS_C_INDEFINITE,
            &mut mechanisms,
            sys::GSS_C_INITIATE.cast_signed(),
            if store.is_empty() { std::ptr::null() } else { &set },
            &mut credential,
            null_mut(),
            null_mut(),
        );
        if !name.is_null() {
            sys::gss_release_name(&mut 0, &mut name);
        }
        checked(major, minor).map(|()| Cred::from_c(credential))
    }
}
