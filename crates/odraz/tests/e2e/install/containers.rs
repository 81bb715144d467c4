//! The settings of the compose file and of the StatefulSet, on loopback. No container engine is involved.

use std::fs;
use std::process::Command;

use super::repository;
use crate::support::*;

/// Starts three nodes from `deploy/FOLDER/server.properties`. `host` gives the names by which others reach a node.
fn form_a_cluster(folder: &str, ids: [usize; 3], client_port: u16, host: impl Fn(usize) -> [String; 2]) {
    let template = repository().join("deploy").join(folder).join("server.properties");
    let (template, dir) = (fs::read_to_string(template).unwrap(), temp_dir(folder));
    let mut nodes = ids.map(|_| OdrazNode::new(ODRAZ, &[]));
    let (controllers, published) = (ids.map(|_| Port::reserve()), ids.map(|_| Port::reserve()));
    for (index, node) in nodes.iter_mut().enumerate() {
        let [advertised, _] = host(ids[index]);
        let mut settings = template
            .replace("odraz-${env:NODE_ID}", &format!("odraz-{}", ids[index]))
            .replace(&format!("{advertised}:{client_port}"), &node.bootstrap())
            .replace(&format!("0.0.0.0:{client_port}"), &node.bootstrap())
            .replace("0.0.0.0:9092", &published[index].address())
            .replace("0.0.0.0:9093", &controllers[index].address())
            .replace("0.0.0.0:8092", &node.http_address())
            .replace("/var/lib/odraz", node.data_dir().to_str().unwrap());
        for (id, controller) in ids.iter().zip(&controllers) {
            settings = settings.replace(&format!("{}:9093", host(*id)[1]), &controller.address());
        }
        assert!(
            !settings.contains("0.0.0.0") && !settings.contains("@odraz") && !settings.contains("//odraz")
        );
        let file = dir.path().join(format!("{index}.properties"));
        fs::write(&file, settings).unwrap();
        let mut command = Command::new(ODRAZ);
        command.args(["serve", "--log-format", "json", "--config"]).arg(file);
        command
            .env("NODE_ID", ids[index].to_string())
            .env("HOST_PORT", published[index].number().to_string());
        command.env("ODRAZ_BOOTSTRAP_SERVER", node.bootstrap());
        node.launch(command);
    }
    nodes.iter_mut().for_each(OdrazNode::wait_until_ready);
    for node in &nodes {
        assert_becomes(200, || node.http_get("/readyz").status);
        assert_becomes(Some(3.0), || metric(node, "odraz_cluster_active_brokers", ""));
    }
}

#[test]
fn the_settings_for_compose_form_a_cluster() {
    form_a_cluster("compose", [1, 2, 3], 19092, |id| [format!("odraz-{id}"), format!("odraz-{id}")]);
}

#[test]
fn the_settings_for_kubernetes_form_a_cluster() {
    form_a_cluster("kubernetes", [0, 1, 2], 9092, |id| {
        [format!("odraz-{id}.odraz-nodes.${{env:NAMESPACE}}.svc"), format!("odraz-{id}.odraz-nodes")]
    });
}

#[test]
fn the_stateful_set_names_this_release() {
    let kustomization =
        fs::read_to_string(repository().join("deploy/kubernetes/kustomization.yaml")).unwrap();
    assert_mentions(&kustomization, &[concat!("newTag: ", env!("CARGO_PKG_VERSION"), "\n")]);
}
