//! Keeps the table of APIs in the manual equal to what is served.

use super::{FIRST_INTERNAL_KEY, SERVED};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/apis.md");
const MARKER_END: &str = "api::reference -->\n\n";

#[test]
fn the_page_of_apis_matches_the_table() {
    let mut apis = Vec::from_iter(SERVED.iter().filter(|api| api.key < FIRST_INTERNAL_KEY));
    apis.sort_by_key(|api| api.key);
    let rows = String::from_iter(apis.iter().map(|api| match (api.min_version, api.max_version) {
        (min, max) if min == max => format!("| {} | {} | {min} |\n", api.key, api.name),
        (min, max) => format!("| {} | {} | {min} to {max} |\n", api.key, api.name),
    }));
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER_END).unwrap();
    let fresh = format!("{prose}{MARKER_END}| Key | API | Versions |\n| --- | --- | --- |\n{rows}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == fresh,
        "docs/apis.md is stale; run UPDATE_DOCS=1 cargo test -p odraz-server api::reference"
    );
}
