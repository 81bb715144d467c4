//! The files in `examples/secured`.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;

#[test]
fn the_example_node_starts_and_serves_its_admin() -> Outcome {
    let (examples, dir) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/secured"), temp_dir("example"));
    let authority = Authority::new("The nodes' authority");
    fs::copy(&authority.certificate_file, dir.path().join("authority.pem"))?;
    fs::copy(authority.issue("CN=node", &["127.0.0.1"]).pem_file, dir.path().join("node.pem"))?;
    let (mut node, controller, nodes) = (OdrazNode::new(ODRAZ, &[]), Port::reserve(), Port::reserve());
    let settings = fs::read_to_string(examples.join("node.properties"))?
        .replace("127.0.0.1:9092", &node.bootstrap())
        .replace("127.0.0.1:9093", &controller.address())
        .replace("127.0.0.1:9094", &nodes.address());
    fs::write(dir.path().join("node.properties"), settings)?;
    let odraz = |args: &[&str]| {
        let mut command = Command::new(ODRAZ);
        command.args(args).current_dir(&dir).env("ODRAZ_ADMIN_PASSWORD", "admin-secret");
        command
    };
    node.launch(odraz(&["serve", "--config", "node.properties", "--http", "off"]));
    node.wait_until_ready();
    let admin = examples.join("admin.properties");
    let removal = ["user", "remove", "admin", "-b", &node.bootstrap(), "--command-config", text(&admin)];
    assert_fails(&run(&mut odraz(&removal)), 2, &["locked out", "--yes"]);
    let users = run(&mut odraz(&["user", "list", "-b", &node.bootstrap(), "--command-config", text(&admin)]));
    assert_mentions(&users.success(), &["admin"]);
    let log = node.stderr();
    assert!(
        ["settings", "unknown keys", "lets anyone in"].iter().all(|notice| !log.contains(notice)),
        "{log}"
    );
    Ok(())
}
