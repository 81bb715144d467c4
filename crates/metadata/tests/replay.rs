use odraz_metadata::{Draft, Image, Record, ScramRecord};

/// Each of these takes many times more memory than bytes.
#[test]
fn a_command_of_many_small_records_can_be_replayed() {
    let mut draft = Draft::new(&Image::default());
    for number in 0..2000 {
        draft.put(Record::Scram(ScramRecord { user: format!("u{number}"), credentials: Vec::new() }));
    }
    Image::default().replay(1, &draft.into_command()).unwrap();
}
