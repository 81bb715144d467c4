//! Every properties file that a user types gives the same result, however an editor saved it.

use std::collections::BTreeMap;
use std::path::Path;

use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;

use super::odraz;
use crate::support::*;

const BROKER_RESOURCE_TYPE: i8 = 4;
const PASSWORD: &str = "pä:ss = #word!";

type Lines = Vec<(String, String)>;

fn lines(text: &str) -> Lines {
    text.lines()
        .map(|line| line.split_once('=').unwrap())
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// The same settings in each way of saving them, the clean one first.
fn forms(lines: &Lines, dir: &Path) -> Vec<(&'static str, Vec<u8>)> {
    let each = |write: &dyn Fn(&str, &str) -> String| -> String {
        lines.iter().map(|(key, value)| write(key, value)).collect()
    };
    let clean = each(&|key, value| format!("{key}={value}\n"));
    let recased = |key: &str, value: &str| match key.rsplit('.').next() {
        Some("protocol" | "mechanism" | "mechanisms") => value.to_lowercase(),
        Some("enabled" | "enable" | "from") => value.to_uppercase(),
        _ => value.to_owned(),
    };
    let in_escapes =
        |value: &str| value.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>();
    let values = dir.join("values");
    std::fs::write(&values, &clean).unwrap();
    let texts = [
        ("clean", clean.clone()),
        ("bom", format!("\u{feff}{clean}")),
        ("crlf", clean.replace('\n', "\r\n")),
        ("no-last-newline", clean.trim_end().to_owned()),
        ("spaces", each(&|key, value| format!("  {key} = {value} \t\n\n"))),
        ("colons", each(&|key, value| format!("{key}: {value}\n"))),
        ("no-sign", each(&|key, value| format!("{key} {value}\n"))),
        ("comments", each(&|key, value| format!("{key}={value}\n#{key}=x\\\n ! {key}=y\n"))),
        ("continued", each(&|key, value| format!("{key}=\\ \r\n  {}\r\n", value.replace(',', ",\\\r\n\t")))),
        ("escapes", each(&|key, value| format!("{key}={}\n", in_escapes(value)))),
        ("other-case", each(&|key, value| format!("{key}={}\n", recased(key, value)))),
        ("from-a-file", each(&|key, _| format!("{key}=${{file:{}:{key}}}\n", values.display()))),
    ];
    let mut forms = Vec::from(texts.map(|(name, text)| (name, text.into_bytes())));
    forms.push(("latin-1", clean.chars().map(|character| character as u8).collect()));
    forms.push(("utf-16", format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect()));
    forms
}

fn configs(node: &OdrazNode, resource_type: i8, name: &str) -> BTreeMap<String, Option<String>> {
    let resource =
        DescribeConfigsResource { resource_type, resource_name: name.into(), configuration_keys: None };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let result = RawConnection::connect(&node.bootstrap()).call(&request, 4).results.remove(0);
    assert_eq!(result.error_code, ErrorCode::NONE, "{name}: {:?}", result.error_message);
    result.configs.into_iter().map(|config| (config.name, config.value)).collect()
}

fn login() -> String {
    let jaas = secured::jaas("PLAIN", "ann", PASSWORD);
    format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.jaas.config={jaas}\n")
}

#[test]
fn files_of_nodes_mirrors_and_clients() -> Outcome {
    let mut settings = plain_settings("SASL_PLAINTEXT", &[("ann", PASSWORD)]);
    settings.push("node.id=1".to_owned());
    let source = OdrazNode::start_with_listeners(ODRAZ, &["SASL_PLAINTEXT"], &settings);
    let (address, dir) = (source.address("SASL_PLAINTEXT"), temp_dir("saved"));
    let files = [
        ("server", "node.id=7\nbroker.rack=Zürich\nlog.cleanup.policy=compact,delete\nauto.create.topics.enable=false".into()),
        ("mirror", format!("bootstrap.servers={address}\n{}topics.include=a,b-.*\nstart.from=latest", login())),
        ("client", login()),
    ];
    let saved = files.each_ref().map(|(name, text): &(_, String)| {
        let dir = dir.path().join(name);
        std::fs::create_dir(&dir).unwrap();
        forms(&lines(text), &dir)
    });
    let [server, mirror, client] =
        files.map(|(name, _)| format!("{}/{name}.properties", dir.path().display()));
    let mut clean = None;
    for (index, (form, _)) in saved[0].iter().enumerate() {
        eprintln!("saved as: {form}");
        for (path, forms) in [&server, &mirror, &client].into_iter().zip(&saved) {
            std::fs::write(path, &forms[index].1)?;
        }
        let node =
            OdrazNode::start(ODRAZ, &["--config", &server, "--mirror", &address, "--mirror-config", &mirror]);
        // Both log in to the source before they save the mirror.
        node.cli(&["mirror", "create", "own", "--config", &mirror]).success();
        node.cli(&["cluster-mirrors", "--create", "--mirror", "kip", "--mirror-config", &mirror]).success();
        node.cli(&["mirror", "alter", "kip", "--config", &mirror]).success();
        for command in [["mirror", "list"], ["cluster-mirrors", "--list"]] {
            let listed = odraz(&[&command[..], &["-b", &address, "--command-config", &client]].concat());
            assert_eq!(listed.success(), "No mirrors found\n");
        }
        let source_id = "the source's ID in all three mirrors";
        wait_until(source_id, || {
            (!node.cli(&["mirror", "list", "--json"]).success().contains("null")).then_some(())
        });

        let of_node = configs(&node, BROKER_RESOURCE_TYPE, "7");
        let of_node = ["broker.rack", "log.cleanup.policy", "auto.create.topics.enable"]
            .map(|key| of_node[key].clone());
        assert_eq!(of_node.map(Option::unwrap), ["Zürich", "compact,delete", "false"]);
        for name in ["default", "own", "kip"] {
            let mut found = configs(&node, MIRROR_RESOURCE_TYPE, name);
            assert!(found.remove("start.from").flatten().is_some_and(|it| it.eq_ignore_ascii_case("latest")));
            assert_eq!(found["topics.include"].as_deref(), Some("a,b-.*"));
            assert_eq!(*clean.get_or_insert_with(|| found.clone()), found);
        }
    }
    Ok(())
}

#[test]
fn an_empty_file_is_pointed_out() -> Outcome {
    let (dir, nobody) = (temp_dir("empty"), Port::reserve());
    let file = dir.path().join("client.properties");
    std::fs::write(&file, "# Nothing yet\n")?;
    let listed =
        odraz(&["mirror", "list", "-b", &nobody.address(), "--command-config", file.to_str().unwrap()]);
    assert_fails(&listed, 1, &["client.properties\" holds no settings"]);
    Ok(())
}

#[test]
fn files_of_mirror_maker() -> Outcome {
    let (dir, login) = (temp_dir("saved"), login());
    let dedicated = format!(
        "clusters=A,B\nA.bootstrap.servers=a:1,b:1\n{login}A->B.enabled=true\nA->B.topics=x,y.*\nname=mm"
    );
    let connector = format!(
        "connector.class=MirrorSourceConnector\nsource.cluster.alias=A\ntarget.cluster.alias=B\ntopics=x,y.*\n\
         source.cluster.bootstrap.servers=a:1,b:1\nname=mm\n{}",
        login.lines().map(|line| format!("source.cluster.{line}\n")).collect::<String>()
    );
    let (file, mut clean) = (dir.path().join("mm2.properties"), None);
    let forms = [dedicated, connector].into_iter().flat_map(|text| forms(&lines(&text), dir.path()));
    // An import leaves placeholders as they are.
    for (form, bytes) in forms.filter(|(form, _)| *form != "from-a-file") {
        std::fs::write(&file, bytes)?;
        let shown = odraz(&["mirror", "import-mm2", file.to_str().unwrap()]).success();
        // The folder is the same each time, and a file with other content would be refused.
        let folder = dir.path().join("mirrors");
        odraz(&["mirror", "import-mm2", file.to_str().unwrap(), "--output", folder.to_str().unwrap()])
            .success();
        assert_eq!(*clean.get_or_insert_with(|| shown.clone()), shown, "{form}");
        let written = odraz_settings::read_properties(folder.join("A-to-B.properties"))?;
        assert!(written["sasl.jaas.config"].contains(PASSWORD), "{form}");
    }
    Ok(())
}
