//! The rights that each API needs. A request type without a [`Guard`] cannot be put in the table of APIs.
//!
//! A guard takes what is denied out of a request before its handler sees it, and puts the denials into the reply. What
//! only reads may instead be answered in full, and have its reply cut down. Guards run only for callers whom ACLs bind.

mod cluster;
mod groups;
mod mirrors;
mod offsets;
mod reads;
mod switchover;
mod synchrony;
mod topics;
mod transactions;

use odraz_wire::{ApiError, Request};

use super::{Answer, Call};
use crate::access::Access;

pub trait Guard: Request {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response>;
}

pub enum Verdict<T> {
    Pass,
    Refuse(T),
    /// The handler answers what is left of the request, and this changes its reply.
    Amend(Amendment<T>),
}

type Amendment<T> = Box<dyn FnOnce(&mut T, &Access) + Send>;

impl<T> Verdict<T> {
    fn amend(change: impl FnOnce(&mut T, &Access) + Send + 'static) -> Self {
        Self::Amend(Box::new(change))
    }

    /// For a request that is allowed or denied as a whole.
    fn unless(checked: Result<(), ApiError>, refusal: impl FnOnce(ApiError) -> T) -> Self {
        checked.map_or_else(|error| Self::Refuse(refusal(error)), |()| Self::Pass)
    }
}

/// Runs the handler on what the caller may ask of it.
pub async fn guarded<R: Guard, A: Into<Answer<R::Response>>, F: Future<Output = A>>(
    call: &Call<'_>,
    mut request: R,
    handle: impl FnOnce(R) -> F,
) -> Answer<R::Response>
where
    R::Response: Send + 'static,
{
    let amendment = match if call.access.is_unlimited() { Verdict::Pass } else { request.screen(call) } {
        Verdict::Pass => None,
        Verdict::Amend(amendment) => Some(amendment),
        Verdict::Refuse(response) => return response.into(),
    };
    let answer = handle(request).await.into();
    match amendment {
        Some(amendment) => amended(answer, amendment, call.access.clone()),
        None => answer,
    }
}

fn amended<T: Send + 'static>(answer: Answer<T>, amendment: Amendment<T>, access: Access) -> Answer<T> {
    match answer {
        Answer::Now(mut response, stored) => {
            amendment(&mut response, &access);
            Answer::Now(response, stored)
        }
        Answer::Later(pending) => {
            Answer::Later(Box::pin(async move { amended(pending.await, amendment, access) }))
        }
        other => other,
    }
}

/// Removes the items that fail the check, and returns what `refusal` makes of each.
fn take_denied<I, D>(
    items: &mut Vec<I>,
    check: impl Fn(&I) -> Result<(), ApiError>,
    refusal: impl Fn(I, ApiError) -> D,
) -> Vec<D> {
    let mut denied = Vec::new();
    for item in std::mem::take(items) {
        match check(&item) {
            Ok(()) => items.push(item),
            Err(error) => denied.push(refusal(item, error)),
        }
    }
    denied
}

/// A reply that has only an error, with its message if the reply has a field for that.
macro_rules! refusal {
    ($response:ty, $error:ident $(, $message:ident)?) => {{
        type Refusal = $response;
        #[allow(clippy::needless_update)]
        let reply = Refusal { error_code: $error.code, $($message: Some($error.message).filter(|text| !text.is_empty()),)? ..Default::default() };
        reply
    }};
}

/// Guards that ask one right for the whole request.
macro_rules! whole {
    ($($type:ty: $operation:ident on |$request:pat_param| $resource:expr $(, with $message:ident)?;)*) => {$(
        impl $crate::api::guard::Guard for $type {
            fn screen(&mut self, call: &$crate::api::Call<'_>) -> $crate::api::guard::Verdict<Self::Response> {
                let $request = &*self;
                let checked = call.access.require(odraz_wire::acl::Operation::$operation, $resource);
                $crate::api::guard::Verdict::unless(checked, |error| {
                    $crate::api::guard::refusal!(<$type as odraz_wire::Request>::Response, error $(, $message)?)
                })
            }
        }
    )*};
}

/// Guards that have nothing to check.
macro_rules! passes {
    ($($type:ty),*) => {$(
        impl $crate::api::guard::Guard for $type {
            fn screen(&mut self, _: &$crate::api::Call<'_>) -> $crate::api::guard::Verdict<Self::Response> {
                $crate::api::guard::Verdict::Pass
            }
        }
    )*};
}

use {passes, refusal, whole};

/// What each file of guards needs.
mod prelude {
    pub(super) use odraz_wire::acl::Operation;
    pub(super) use odraz_wire::{ApiError, ErrorCode};

    pub(super) use super::{Guard, Verdict, take_denied, whole};
    pub(super) use crate::access::Resource;
    pub(super) use crate::api::Call;
}
