//! Whom a certificate stands for, and the renewal of stores.

use std::fs;

use super::*;

fn client_lines(trusted: &Authority, own: Option<&Identity>) -> Vec<String> {
    let trust = format!("ssl.truststore.location={}", text(&trusted.certificate_file));
    let own = own.map(|identity| format!("ssl.keystore.location={}", text(&identity.pem_file)));
    ["security.protocol=SSL".to_owned(), trust].into_iter().chain(own).collect()
}

#[test]
fn a_certificate_names_its_principal_by_the_rules() {
    let node = Secured::start(&[
        "listener.name.mutual.ssl.principal.mapping.rules=RULE:^CN=(.*?),OU=Apps.*$/$1/L",
        "listener.name.ssl.ssl.client.auth=requested",
    ]);
    let app = node.authority.issue("CN=Billing,OU=Apps,O=Example", &[]);
    let passwords = tempfile::NamedTempFile::new().unwrap();
    fs::write(&passwords, "ann=any").unwrap();
    let password = format!("${{file:{}:ann}}", text(passwords.path()));
    // The log names who changed a user.
    let change = |listener, own| {
        let add = ["user", "add", "ann", "--mechanism", SCRAM_256, "--password", &password];
        cli_with(&node.address(listener), &client_lines(&node.authority, own), &add)
    };
    for (listener, own, principal) in [
        ("MUTUAL", Some(&app), "for \"User:billing\""),
        ("SSL", Some(&app), "for \"User:CN=Billing,OU=Apps,O=Example\""),
        ("SSL", None, "for \"User:ANONYMOUS\""),
    ] {
        change(listener, own).success();
        assert_logs(&node, &[principal]);
    }
    let (unmapped, expired) = (node.authority.client("visitor"), node.authority.expired());
    let foreign = Authority::new("Another authority").issue("CN=Billing,OU=Apps", &[]);
    for (own, reason) in [
        (None, "it sent no certificate"),
        (Some(&unmapped), "no rule of ssl.principal.mapping.rules matches \"CN=visitor\""),
        (Some(&expired), "its certificate expired"),
        (Some(&foreign), "its TLS handshake failed"),
    ] {
        assert_eq!(change("MUTUAL", own).code(), 1);
        assert_logs(&node, &[reason]);
    }
}

#[test]
fn renewed_stores_count_without_a_restart_and_a_broken_one_does_not() -> Outcome {
    let node = Secured::start(&[]);
    let (old, new) = (Authority::new("A copy of the old authority"), Authority::new("The new authority"));
    fs::copy(&node.authority.certificate_file, &old.certificate_file)?;
    let (old_client, new_client) = (node.authority.client("app"), new.client("app"));
    let connects = |trusted, own| {
        cli_with(&node.address("MUTUAL"), &client_lines(trusted, Some(own)), &["user", "list"]).code() == 0
    };
    assert!(connects(&old, &old_client) && !connects(&new, &old_client) && !connects(&old, &new_client));

    fs::write(&node.identity.pem_file, &node.identity.key_pem[..80])?;
    assert_logs(&node, &["listener MUTUAL keeps its old certificates"]);
    assert!(connects(&old, &old_client));

    // The key store is swapped as Kubernetes does it, and the trust store is written in place.
    fs::remove_file(&node.identity.pem_file)?;
    std::os::unix::fs::symlink(new.server().pem_file, &node.identity.pem_file)?;
    fs::copy(&new.certificate_file, &node.authority.certificate_file)?;
    assert_becomes(true, || connects(&new, &new_client));
    assert!(!connects(&new, &old_client));
    assert!(!node.stderr().contains(&node.identity.key_pem[30..70]));
    Ok(())
}

#[test]
fn a_node_does_not_start_without_its_key() {
    let node = OdrazNode::with_listeners(ODRAZ, &["SSL"], &["ssl.keystore.location=missing.p12"]);
    assert_fails(&run(&mut node.serve_command()), 1, &["listener SSL", "missing.p12"]);
}
