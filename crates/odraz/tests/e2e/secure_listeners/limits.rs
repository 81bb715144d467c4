//! What a connection may do before it has authenticated.

use odraz_wire::messages::ApiVersionsRequest;

use super::talk::*;
use super::*;

fn is_closed(connection: &mut RawConnection) -> bool {
    connection.receive_frame().unwrap().is_none()
}

#[test]
fn frames_are_small_until_the_login() {
    let node = Secured::start(&["listener.name.sasl_plaintext.sasl.server.max.receive.size=200"]);
    for (version, shakes_hands) in [(1, false), (1, true), (0, true)] {
        let mut talk = Talk::new(&node.sasl(), version);
        if shakes_hands {
            talk.shake_hands(PLAIN).unwrap();
        }
        talk.connection.send_bytes(&201u32.to_be_bytes()).unwrap();
        assert!(is_closed(&mut talk.connection));
    }
    assert_logs(&node, &["201 bytes, and sasl.server.max.receive.size is 200"]);
    RawConnection::connect_as(&node.sasl(), USER, PASSWORD).metadata(&[&"t".repeat(240)]).unwrap();
}

#[test]
fn time_is_limited_even_for_a_busy_connection() {
    let node = Secured::start(&["connection.authentication.timeout.ms=200"]);
    let mut plaintext = Talk::new(&node.bootstrap(), 1);
    let mut halfway = RawConnection::connect(&node.address("SSL"));
    halfway.send_bytes(&[0x16, 0x03, 0x01]).unwrap();
    let mut silent =
        ["SSL", "SASL_SSL", "SASL_PLAINTEXT"].map(|name| RawConnection::connect(&node.address(name)));
    let mut busy = RawConnection::connect(&node.sasl());
    assert_becomes(false, || busy.try_call(&ApiVersionsRequest::default(), 0).is_ok());
    assert!(is_closed(&mut halfway) && silent.iter_mut().all(is_closed));
    assert_logs(&node, &["to SSL: it did not authenticate", "to SASL_PLAINTEXT: it did not authenticate"]);
    assert!(plaintext.is_served());
}

#[test]
fn a_wrong_protocol_is_named_and_does_not_flood_the_log() {
    let node = Secured::start(&[]);
    for _ in 0..25 {
        assert!(!Talk::new(&node.sasl(), 1).is_served());
    }
    let trusting = [
        "security.protocol=SSL".to_owned(),
        format!("ssl.ca.location={}", text(&node.authority.certificate_file)),
    ];
    assert_fails(&cli_with(&node.address("SSL"), &[], &["user", "list"]), 1, &["TLS"]);
    assert_fails(&cli_with(&node.sasl(), &trusting, &["user", "list"]), 1, &["plaintext"]);
    assert_fails(
        &cli_with(&node.address("SASL_SSL"), &trusting, &["user", "list"]),
        1,
        &["SASL_SSL", SCRAM_512],
    );
    assert_logs(&node, &["to SSL: it speaks plaintext", "to SASL_PLAINTEXT: it speaks TLS"]);
    assert_eq!(
        node.stderr().matches("to SASL_PLAINTEXT: it sent API key 3 without a SASL login").count(),
        10
    );
}

#[test]
fn silent_connections_make_way_for_a_client_that_logs_in() {
    for listener in ["SSL", "SASL_PLAINTEXT"] {
        let node = Secured::start(&["max.connections=6", "connection.authentication.timeout.ms=600000"]);
        let (displacement, mut silent) =
            (format!("to {listener}: it was idle, and the node needed"), Vec::new());
        wait_until("a connection that makes way", || {
            silent.push(RawConnection::connect(&node.address(listener)));
            node.stderr().contains(&displacement).then_some(())
        });
        assert_becomes(true, || RawConnection::connect(&node.sasl()).log_in(USER, PASSWORD).is_ok());
    }
}
