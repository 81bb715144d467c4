mod common;

use common::{assert_refused, properties};
use odraz_settings::{Properties, SettingsError, parse_assignment, read_properties};

fn read(bytes: impl AsRef<[u8]>) -> Result<Properties, SettingsError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    read_properties(&file)
}

#[test]
fn reads_javas_syntax() {
    let text = "# a\\\n! b\na=1\nb : 2\nc 3\nd\ne==x\nf\\ g\\:h=\\u00e9\\ud83d\\ude00\\tz\\\\\ni=1,\\\n  #2,\\\n\nj=1\nj=2\\";
    assert_eq!(read(text).unwrap(), properties("a=1;b=2;c=3;d=;e==x;f g:h=é😀\tz\\;i=1,#2,;j=2"));
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "broker.rack=Zürich\nlisteners=a,\\\n  b\n";
    let utf16 = |bom: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{bom}{clean}").encode_utf16().flat_map(bytes).collect()
    };
    let variants = [
        format!("\u{feff}{clean}").into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace('\n', " \t\n").into_bytes(),
        clean.replace('=', "\u{a0}=\u{a0}").replace('\n', "\u{a0}\n").into_bytes(),
        clean.replace("broker.rack", "Broker.RACK").into_bytes(),
        clean.chars().map(|character| character as u8).collect(),
        [b"# caf\xe9\n", clean.as_bytes()].concat(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        utf16("", u16::to_le_bytes),
        utf16("", u16::to_be_bytes),
    ];
    for variant in variants {
        assert_eq!(read(&variant).unwrap(), properties("broker.rack=Zürich;listeners=a,b"), "{variant:?}");
    }
}

#[test]
fn placeholders_are_resolved_once() {
    let secrets = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secrets, "Pass=${env:PATH}\npass=other").unwrap();
    let text =
        format!("a=<${{file:{}:Pass}}>\nb=${{env:CARGO_PKG_NAME}}\nc=p${{x:y}}${{", secrets.path().display());
    assert_eq!(read(text).unwrap(), properties("a=<${env:PATH}>;b=odraz-settings;c=p${x:y}${"));
    assert_eq!(parse_assignment("a=${env:PATH}").unwrap().1, "${env:PATH}");
}

#[test]
fn errors_name_the_line_and_never_the_value() {
    assert_refused(read("a=1\r\n\r\nssl.key.password=hunter2\\u12"), "line 3: \\u must");
    assert_refused(
        read("a=1\nb=hunter2${env:ODRAZ_UNSET}"),
        "line 2: b: the environment variable 'ODRAZ_UNSET'",
    );
    assert_refused(read("a=${env:hunter2"), "closing }");
    assert_refused(read("a=${file:hunter2}"), "${file:PATH:KEY}");
    assert_refused(read("config.providers=vault\na=${vault:hunter2}"), "'vault' is not supported");
    assert_refused(read("=hunter2"), "line 1: the line has no key");
    assert_refused(parse_assignment("password:hunter2"), "KEY=VALUE");
}

#[test]
fn what_is_not_a_properties_file_is_refused() {
    assert_refused(read(vec![b'#'; (1 << 20) + 1]), "larger than 1 MiB");
    assert_refused(read(b"\xfe\xed\xfe\xed\0\0\0\x02"), "not text");
    assert_refused(read(b"\xff\xfea"), "not text");
    assert_refused(read_properties(tempfile::tempdir().unwrap().path().join("gone")), "gone: No such file");
}
