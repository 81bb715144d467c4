const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");
const MARKER_END: &str = "--test reference -->\n\n";

#[test]
fn the_configuration_page_matches_the_key_tables() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(MARKER_END).unwrap();
    let fresh = format!("{prose}{MARKER_END}{}", odraz_settings::reference_tables());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(PAGE).unwrap() == fresh,
        "docs/configuration.md is stale; run UPDATE_DOCS=1 cargo test -p odraz-settings --test reference"
    );
}
