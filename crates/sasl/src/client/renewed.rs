//! A credential that expires, and that the first login after a certain time replaces.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::LoginError;

/// The longest that a login waits for a new credential while the old one is still good.
const PATIENCE: Duration = Duration::from_secs(2);
/// Keeps a server's absurd figure from overflowing a clock.
const MAX_LIFE: Duration = Duration::from_secs(365 * 86_400);

pub(super) struct Fetched<T> {
    pub value: T,
    pub life: Duration,
    pub replace_after: Duration,
}

pub(super) struct Renewed<T> {
    state: Arc<Mutex<State<T>>>,
    backoff: Duration,
    max_backoff: Duration,
}

struct State<T> {
    /// With the time at which it expires.
    held: Option<(T, Instant)>,
    fetched_at: Instant,
    next_fetch: Instant,
    /// Closes when the fetch that is under way ends.
    fetching: Option<watch::Receiver<()>>,
    error: Option<LoginError>,
    failures: u32,
}

impl<T: Clone + Send + 'static> Renewed<T> {
    pub fn new(backoff: Duration, max_backoff: Duration) -> Self {
        let now = Instant::now();
        let state =
            State { held: None, fetched_at: now, next_fetch: now, fetching: None, error: None, failures: 0 };
        Self { state: Arc::new(state.into()), backoff, max_backoff: max_backoff.min(MAX_LIFE) }
    }

    /// Runs `fetch` only if a new credential is due and nobody else is fetching one.
    pub async fn get(
        &self,
        fetch: impl Future<Output = Result<Fetched<T>, LoginError>> + Send + 'static,
    ) -> Result<T, LoginError> {
        if let Some((mut fetching, patience)) = self.start_if_due(fetch) {
            let _ = timeout(patience, fetching.changed()).await;
        }
        let state = self.state.lock();
        match (&state.held, &state.error) {
            (Some((value, expiry)), _) if Instant::now() < *expiry => Ok(value.clone()),
            (_, Some(error)) => Err(error.clone()),
            _ => Err(LoginError::Unavailable("the credentials expired before they could be used".into())),
        }
    }

    /// A broker has refused the credential. It may have been revoked, so another is fetched soon.
    pub fn doubt(&self) {
        let mut state = self.state.lock();
        if state.error.is_none() {
            state.next_fetch = state.next_fetch.min(state.fetched_at + self.max_backoff);
        }
    }

    fn start_if_due(
        &self,
        fetch: impl Future<Output = Result<Fetched<T>, LoginError>> + Send + 'static,
    ) -> Option<(watch::Receiver<()>, Duration)> {
        let (mut state, now) = (self.state.lock(), Instant::now());
        if now < state.next_fetch {
            return None;
        }
        let patience = match &state.held {
            Some((_, expiry)) if now < *expiry => PATIENCE.min((*expiry - now) / 2),
            _ => Duration::MAX,
        };
        if let Some(fetching) = state.fetching.clone().filter(|fetching| fetching.has_changed().is_ok()) {
            return Some((fetching, patience));
        }
        let (done, fetching) = watch::channel(());
        let pause = self.backoff.saturating_mul(2u32.saturating_pow(state.failures)).min(self.max_backoff);
        let shared = self.state.clone();
        // A task of its own, so that it outlives a login that gives up.
        tokio::spawn(async move {
            let outcome = fetch.await;
            shared.lock().record(outcome, pause);
            drop(done);
        });
        Some((state.fetching.insert(fetching).clone(), patience))
    }
}

impl<T> State<T> {
    fn record(&mut self, outcome: Result<Fetched<T>, LoginError>, pause: Duration) {
        let now = Instant::now();
        match outcome {
            Ok(Fetched { value, life, replace_after }) => {
                let life = life.min(MAX_LIFE);
                self.held = Some((value, now + life));
                (self.fetched_at, self.next_fetch) = (now, now + replace_after.min(life));
                (self.error, self.failures) = (None, 0);
            }
            Err(error) => {
                if self.failures == 0 && self.held.as_ref().is_some_and(|(_, expiry)| now < *expiry) {
                    tracing::warn!("{error}; the present credentials serve until they expire");
                }
                self.next_fetch = now + pause;
                (self.error, self.failures) = (Some(error), self.failures.saturating_add(1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use futures_util::future::join_all;
    use tokio::time::{advance, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Hands out the number of each request, which lasts 100 seconds and is due after 80.
    struct Issuer {
        renewed: Renewed<u32>,
        requests: Arc<AtomicU32>,
    }

    impl Issuer {
        fn new() -> Self {
            Self { renewed: Renewed::new(SECOND, 4 * SECOND), requests: Arc::default() }
        }

        async fn get(&self, delay_seconds: u32, is_up: bool) -> Option<u32> {
            let requests = self.requests.clone();
            let fetch = async move {
                let value = requests.fetch_add(1, SeqCst) + 1;
                sleep(delay_seconds * SECOND).await;
                let fetched = Fetched { value, life: 100 * SECOND, replace_after: 80 * SECOND };
                is_up.then_some(fetched).ok_or(LoginError::Unavailable("down".into()))
            };
            self.renewed.get(fetch).await.ok()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn logins_share_one_fetch_until_the_next_is_due() {
        let issuer = Issuer::new();
        assert!(timeout(SECOND, issuer.get(5, true)).await.is_err());
        assert_eq!(join_all((0..3).map(|_| issuer.get(5, true))).await, [Some(1); 3]);
        advance(79 * SECOND).await;
        assert_eq!(issuer.get(0, true).await, Some(1));
        advance(SECOND).await;
        assert_eq!(issuer.get(1, true).await, Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_good_credential_outlasts_a_server_that_is_down() {
        let issuer = Issuer::new();
        issuer.get(0, true).await;
        advance(80 * SECOND).await;
        for _ in 80..100 {
            assert_eq!(issuer.get(0, false).await, Some(1));
            advance(SECOND).await;
        }
        // At 0, and at 80, 81, 83, 87, 91, 95 and 99 seconds.
        assert_eq!(issuer.requests.load(SeqCst), 8);
        assert_eq!(issuer.get(0, true).await, None);
        advance(3 * SECOND).await;
        assert_eq!(issuer.get(0, true).await, Some(9));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_does_not_hold_up_a_login() {
        let issuer = Issuer::new();
        issuer.get(0, true).await;
        advance(80 * SECOND).await;
        assert_eq!(issuer.get(10, true).await, Some(1));
        sleep(9 * SECOND).await;
        assert_eq!(issuer.get(0, false).await, Some(2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_credential_is_replaced_after_a_pause() {
        let issuer = Issuer::new();
        issuer.get(0, true).await;
        issuer.renewed.doubt();
        assert_eq!(issuer.get(0, true).await, Some(1));
        advance(4 * SECOND).await;
        assert_eq!(issuer.get(0, true).await, Some(2));
    }
}
