use odraz_settings::{Properties, parse_assignment};

/// Properties from `KEY=VALUE` assignments separated by `;`.
pub fn properties(text: &str) -> Properties {
    text.split_terminator(';').map(|assignment| parse_assignment(assignment).unwrap()).collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T, odraz_settings::SettingsError>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
    assert!(!message.contains("hunter2"), "{message:?} shows a secret");
}
