//! Synchronous mirroring. A source's leader keeps [`Copies`] of each partition; a destination acknowledges its own.

mod acknowledger;
mod copies;
mod departures;
mod line;
mod obstacles;
mod standing;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use odraz_metadata::Image;

use crate::node::Node;
pub use copies::{Copies, Marks};
pub use obstacles::obstacles;
pub use standing::{Heard, describe_copy};

fn is_synchronous(image: &Image, mirror: &str) -> bool {
    let settings = image.mirrors.get(mirror).and_then(|mirror| mirror.settings.as_ref().ok());
    settings.is_some_and(|settings| settings.is_synchronous)
}

/// Keeps an acknowledger running for each synchronous mirror. One outlives its mirror until it has said goodbye.
pub async fn run(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let (mut names, mut running) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let image = views.borrow_and_update().image.clone();
        for name in image.mirrors.keys().filter(|name| is_synchronous(&image, name)) {
            if !names.contains(name)
                && let Ok(source) = node.sources.get(&node, name)
            {
                let name = name.clone();
                names.insert(name.clone());
                running.push(acknowledger::run(&node, source).map(|()| name));
            }
        }
        drop(image);
        tokio::select! {
            biased;
            Some(name) = running.next() => drop(names.remove(&name)),
            changed = views.changed() => if changed.is_err() { return },
        }
    }
}
